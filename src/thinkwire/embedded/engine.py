"""Supervise the embedded engine from a thread: get its model, start it, and restart it."""

import logging
import os
import secrets
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.home import home
from thinkwire.embedded.child import Launch
from thinkwire.embedded.children import Children, Stopped
from thinkwire.embedded.heartbeat import hangs
from thinkwire.embedded.process import describe_exit, loaded
from thinkwire.embedded.progress import Display, Progress, to_stderr
from thinkwire.embedded.state import EngineHandle, State
from thinkwire.embedded.weights.find import Weights, find_sources, find_weights

_MIN_BACKOFF, _MAX_BACKOFF = 0.5, 30.0
# A run this long resets the backoff.
_STEADY_SECONDS = 60
# For a download or a conversion to remove its half-written file.
_CLEANUP_SECONDS = 5

log = logging.getLogger("thinkwire")


class Supervisor:
    """Owns the engine, in the gateway's first process.

    Workers follow it through `handle`. Invalid settings raise before `start`. If the model cannot be fetched
    or loaded the first time, the `with` block raises the cause on exit. The log file is kept only if the
    engine failed. `context` gives the context window for a model's name, or None to fit it to the memory.
    """

    def __init__(
        self, model: str | None, *, context: Callable[[str], int | None], threads: int | None
    ) -> None:
        if find_spec("xllamacpp") is None:
            raise ThinkwireError(
                "The embedded engine needs the package xllamacpp, which is not installed, as it has no wheel "
                "for some platforms. Give an upstream, as in `--upstream ollama`, or compile the package "
                "by installing thinkwire with its extra `embedded`."
            )
        self._sources = find_sources(model)
        self._context = context
        self._threads = threads or _default_threads()
        self._children = Children()
        self._thread: threading.Thread | None = None
        self._first: Future[None] = Future()
        self._failure: Future[Exception] = Future()
        self._keep_log = False
        self._state = State(Progress("starting"), api_key=secrets.token_urlsafe(32))

    def __enter__(self) -> Self:
        self._log = _private_file("logs", ".log")
        names = tuple(source.name for source in self._sources)
        self.handle = EngineHandle(str(_private_file("run", ".json")), names)
        self._publish()
        return self

    def __exit__(self, *_: object) -> None:
        self._children.stop()
        if self._thread:
            self._thread.join(_CLEANUP_SECONDS)
            self._children.stop(force=True)
            self._thread.join()
        Path(self.handle.file).unlink(missing_ok=True)
        if not self._keep_log:
            self._log.unlink(missing_ok=True)
        if self._failure.done():
            raise self._failure.result()

    def start(self, on_progress: Callable[[str], None] = to_stderr) -> None:
        """Start in the background. `on_progress` gets the lines of progress."""
        self._display = Display(on_progress)
        self._thread = threading.Thread(target=self._run, name="thinkwire-engine", daemon=True)
        self._thread.start()

    def wait(self) -> None:
        """Wait until the engine is ready for the first time."""
        self._first.result()

    def on_failure(self, stop: Callable[[], object]) -> None:
        """`stop` is called from any thread when the gateway should end, or now if it already should."""
        self._failure.add_done_callback(lambda _: stop())

    def drain(self) -> None:
        """Stop starting or restarting, so that no request is left waiting. A ready engine keeps serving."""
        self._children.stopping.set()
        if not self._state.ready:
            self._children.stop()

    def _run(self) -> None:
        try:
            try:
                self._keep_running(find_weights(self._sources, self._children, self._show))
            finally:
                self._publish(progress=Progress("stopped"))
        except Exception as error:
            if isinstance(error, OSError):
                error = ThinkwireError(f"The embedded engine cannot run: {error}.")
            if not isinstance(error, Stopped):
                self._failure.set_result(error)
            if not self._first.done():
                self._first.set_exception(error)

    def _keep_running(self, weights: Weights) -> None:
        self._show(weights.name, Progress("loading"))
        backoff = _MIN_BACKOFF
        while True:
            began = time.monotonic()
            # A restart keeps the window that clients have been told.
            context = self._state.context or self._context(weights.name)
            launch = Launch(str(weights.path), weights.name, self._state.api_key, context, self._threads)
            try:
                cause = f"The embedded engine stopped: {self._serve(launch)} (see {self._log})."
            except ThinkwireError as error:
                if not self._first.done():
                    self._keep_log = True
                    raise
                cause = str(error)
            self._keep_log = True
            if time.monotonic() - began > _STEADY_SECONDS:
                backoff = _MIN_BACKOFF
            log.error("%s It starts again in %g s.", cause, backoff)
            self._children.stopping.wait(backoff)
            self._children.check()
            self._display.show(weights.name, Progress("restarting"))
            backoff = min(2 * backoff, _MAX_BACKOFF)

    def _serve(self, launch: Launch) -> str:
        """Run one process, and say how it ended."""
        with loaded(launch, self._log, self._children) as (process, engine):
            ready = Progress("ready")
            self._publish(
                progress=ready, name=launch.name, url=f"{engine.address}/v1", context=engine.context
            )
            self._display.show(launch.name, ready, engine.summary)
            if not self._first.done():
                self._first.set_result(None)
            status = None if hangs(process) else process.wait()
        self._children.check()
        self._publish(progress=Progress("restarting"), ended=time.time())
        return "it hung, and was ended" if status is None else describe_exit(status)

    def _show(self, model: str, progress: Progress) -> None:
        self._publish(progress=progress)
        self._display.show(model, progress)

    def _publish(self, **changes: Any) -> None:
        self._state = replace(self._state, **changes)
        self.handle.write(self._state)


def _default_threads() -> int:
    """Half of the cores, since a thread that shares a core slows all. But one thread alone is too slow."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(max(cores // 2, 2), cores, 8)


def _private_file(folder_name: str, suffix: str) -> Path:
    folder = home() / folder_name
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor, path = tempfile.mkstemp(suffix, "engine-", folder)
    except OSError as error:
        raise ThinkwireError(f"Cannot write to {folder}: {error.strerror}. Set THINKWIRE_HOME.") from error
    os.close(descriptor)
    return Path(path)
