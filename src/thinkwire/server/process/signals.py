"""Handle the signals that reload or stop the gateway."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Protocol

from msgspec.structs import replace

from thinkwire.config.settings import Settings
from thinkwire.config.validate import resolve_upstreams
from thinkwire.core.errors import ConfigError, ThinkwireError
from thinkwire.embedded.engine import Supervisor
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.server.http import log

HANGUP = () if sys.platform == "win32" else (signal.SIGHUP,)
# A launcher such as `uv run` forwards signals, so one sent to the process group arrives twice, and the repeat
# is ignored for this long. uv forwards SIGINT after 0.2 s, and never a terminal's Ctrl-C.
_ECHO_SECONDS, _SIGINT_ECHO_SECONDS = 2, 0.4
# Settings that a reload cannot change.
_NEEDS_RESTART = (
    *("host", "port", "workers", "embedded", "log", "otlp_endpoint"),
    *("database_url", "valkey_url", "carry", "responses", "ledger", "secret"),
)
_LIMITS_NEEDING_RESTART = (
    "body_bytes",
    "header_seconds",
    "body_seconds",
    "idle_seconds",
    "stall_seconds",
    "drain_seconds",
)


class Gateway(Protocol):
    """One worker or several. It is called from another thread."""

    def reload(self, settings: Settings) -> None: ...

    def stop(self) -> None: ...


class Signals:
    """With `reread`, SIGHUP reloads. The first signal to stop drains, and a second ends at once."""

    def __init__(self, settings: Settings, reread: Callable[[], Settings] | None) -> None:
        self._initial, self._reread = settings, reread
        self._stops = {signal.SIGINT, signal.SIGTERM}
        self._stopped_at: float | None = None
        # SimpleQueue is reentrant, so a signal handler may use it.
        self._caught = SimpleQueue[int]()
        for number in HANGUP:
            if reread:
                signal.signal(number, signal.SIG_IGN)  # It must not end a process that is still starting.
            elif signal.getsignal(number) != signal.SIG_IGN:  # As by `nohup`.
                self._stops.add(number)

    def install(self, gateway: Gateway, engine: Supervisor | None) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, *HANGUP):
            signal.signal(number, self._catch)
        if engine:
            engine.on_failure(lambda: self._caught.put(signal.SIGTERM))
        threading.Thread(target=self._handle_signals, args=(gateway, engine), daemon=True).start()

    def _catch(self, number: int, frame: object) -> None:
        if number in self._stops:
            echo = _ECHO_SECONDS if number != signal.SIGINT else 0 if os.isatty(0) else _SIGINT_ECHO_SECONDS
            if self._stopped_at is None:
                self._stopped_at = time.monotonic()
            elif time.monotonic() - self._stopped_at >= echo:
                _force_exit(number, self._initial.workers)
        self._caught.put(number)

    def _handle_signals(self, gateway: Gateway, engine: Supervisor | None) -> None:
        while self._caught.get() not in self._stops:
            try:
                if self._reread:
                    gateway.reload(self._checked(self._reread()))
            except Exception as error:  # If this thread ended, no signal would stop the gateway.
                log.error(
                    "The config was not reloaded. %s", error, exc_info=not isinstance(error, ThinkwireError)
                )
        gateway.stop()
        if engine:
            engine.drain()

    def _checked(self, new: Settings) -> Settings:
        if self._initial.upstreams and not new.upstreams:
            raise ConfigError("It names no upstream. To do without any, restart the gateway.")
        resolve_upstreams(new, DialectTable(new.dialects))
        changed = [key for key in _NEEDS_RESTART if getattr(new, key) != getattr(self._initial, key)]
        changed += (
            f"limits.{key}"
            for key in _LIMITS_NEEDING_RESTART
            if getattr(new.limits, key) != getattr(self._initial.limits, key)
        )
        if changed:
            log.warning("These settings keep their old values until a restart: %s.", ", ".join(changed))
        limits = replace(
            new.limits, **{key: getattr(self._initial.limits, key) for key in _LIMITS_NEEDING_RESTART}
        )
        return replace(new, limits=limits, **{key: getattr(self._initial, key) for key in _NEEDS_RESTART})


def _force_exit(number: int, workers: int) -> None:
    for worker in multiprocessing.active_children():
        worker.kill()
    if workers == 1:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
