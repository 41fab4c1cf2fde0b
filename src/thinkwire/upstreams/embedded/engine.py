"""Runs the embedded engine in a child process for as long as the gateway needs it."""

import os
import re
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.home import home
from thinkwire.upstreams.embedded import child
from thinkwire.upstreams.embedded.children import Children
from thinkwire.upstreams.embedded.progress import Display
from thinkwire.upstreams.embedded.weights import find_sources, find_weights

# llama.cpp starts a line with the time and a letter for its level, then names the function that wrote it.
_ERROR_LINE = re.compile(r"^(?:[\d.]+ )?E (?:\w+ +)?(?:\w+: )?(.+)", re.MULTILINE)


class Engine(msgspec.Struct, frozen=True):
    url: str
    api_key: str
    name: str
    two_phase: bool  # The model was not trained to reason, and has to be led through a block.
    pid: int
    log: Path


@contextmanager
def run_engine(model: str | None, *, context: int, threads: int | None) -> Iterator[Engine]:
    """Serve `model`, or the default one. The log outlives the block only if the engine failed."""
    weights = find_weights(find_sources(model), Children(), Display().show)
    launch = child.Launch(
        path=str(weights.path),
        name=weights.name,
        api_key=secrets.token_urlsafe(32),
        context=context,
        threads=threads or _default_threads(),
    )
    process, log = _spawn()
    with process:
        try:
            address = _start(process, launch)
            if not address:
                cause = _cause(log, process.wait())
                raise ThinkwireError(f"The engine could not load {weights.path}: {cause} (see {log}).")
            yield Engine(f"{address}/v1", launch.api_key, weights.name, weights.two_phase, process.pid, log)
        finally:
            healthy = process.poll() is None
            process.kill()  # It has nothing to save.
            process.wait()
            if healthy:
                log.unlink(missing_ok=True)


def _default_threads() -> int:
    """Half of the cores: llama.cpp's threads wait for each other, so one that shares a core slows all."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, min(cores // 2, 8))


def _spawn() -> tuple[subprocess.Popen[bytes], Path]:
    logs = home() / "logs"
    try:
        logs.mkdir(parents=True, exist_ok=True)
        descriptor, log = tempfile.mkstemp(".log", "engine-", logs)
    except OSError as error:
        raise ThinkwireError(f"Cannot write to {logs}: {error.strerror}. Set THINKWIRE_HOME.") from error
    with os.fdopen(descriptor, "wb") as stderr:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", child.__name__],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=stderr,
            # Out of reach of Ctrl-C (on POSIX, on Windows), so that the gateway can finish its replies.
            start_new_session=True,
            creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
        )
    return process, Path(log)


def _start(process: subprocess.Popen[bytes], launch: child.Launch) -> str:
    """The engine's address once the model is loaded, or nothing if the process ended first."""
    assert process.stdin and process.stdout
    with suppress(BrokenPipeError):
        process.stdin.write(msgspec.json.encode(launch) + b"\n")
    return process.stdout.readline().decode().strip()


def _cause(log: Path, status: int) -> str:
    """llama.cpp's first error, since later ones only repeat that loading failed; else Python's last line."""
    text = log.read_text("utf-8", "replace").strip()
    if error := _ERROR_LINE.search(text):
        return error[1].strip()
    if status < 0:
        return f"it was ended by signal {-status}"
    return text.rpartition("\n")[2] or f"it ended with status {status}"
