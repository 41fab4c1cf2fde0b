"""Turn signals into orders to reload or to stop."""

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
# A launcher such as `uv run` passes a signal on, so one that is sent to the whole group arrives twice.
# It does not pass on a terminal's Ctrl-C, and any other SIGINT after 0.2 s.
_ECHO_SECONDS, _SIGINT_ECHO_SECONDS = 2, 0.4
# These need a restart.
_FIXED = (
    *("host", "port", "workers", "embedded", "log", "otlp_endpoint"),
    *("database_url", "valkey_url", "carry", "responses", "ledger", "secret"),
)
_FIXED_LIMITS = (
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
        self._first, self._reread = settings, reread
        self._stops = {signal.SIGINT, signal.SIGTERM}
        self._stopped_at: float | None = None
        # Unlike most, it may be used from a signal's handler.
        self._caught = SimpleQueue[int]()
        for number in HANGUP:
            if reread:
                signal.signal(number, signal.SIG_IGN)  # It must not end a process that is still starting.
            elif signal.getsignal(number) != signal.SIG_IGN:  # As by `nohup`.
                self._stops.add(number)

    def direct(self, gateway: Gateway, engine: Supervisor | None) -> None:
        for number in (signal.SIGINT, signal.SIGTERM, *HANGUP):
            signal.signal(number, self._catch)
        if engine:
            engine.on_failure(lambda: self._caught.put(signal.SIGTERM))
        threading.Thread(target=self._obey, args=(gateway, engine), daemon=True).start()

    def _catch(self, number: int, frame: object) -> None:
        if number in self._stops:
            echo = _ECHO_SECONDS if number != signal.SIGINT else 0 if os.isatty(0) else _SIGINT_ECHO_SECONDS
            if self._stopped_at is None:
                self._stopped_at = time.monotonic()
            elif time.monotonic() - self._stopped_at >= echo:
                _end_at_once(number, self._first.workers)
        self._caught.put(number)

    def _obey(self, gateway: Gateway, engine: Supervisor | None) -> None:
        while self._caught.get() not in self._stops:
            try:
                if self._reread:
                    gateway.reload(self._checked(self._reread()))
            except Exception as error:  # Were this thread to end, no signal would stop the gateway.
                log.error(
                    "The config was not reloaded. %s", error, exc_info=not isinstance(error, ThinkwireError)
                )
        gateway.stop()
        if engine:
            engine.drain()

    def _checked(self, new: Settings) -> Settings:
        if self._first.upstreams and not new.upstreams:
            raise ConfigError("It names no upstream. To do without any, restart the gateway.")
        resolve_upstreams(new, DialectTable(new.dialects))
        changed = [key for key in _FIXED if getattr(new, key) != getattr(self._first, key)]
        changed += (
            f"limits.{key}"
            for key in _FIXED_LIMITS
            if getattr(new.limits, key) != getattr(self._first.limits, key)
        )
        if changed:
            log.warning("These settings keep their old values until a restart: %s.", ", ".join(changed))
        limits = replace(new.limits, **{key: getattr(self._first.limits, key) for key in _FIXED_LIMITS})
        return replace(new, limits=limits, **{key: getattr(self._first, key) for key in _FIXED})


def _end_at_once(number: int, workers: int) -> None:
    for worker in multiprocessing.active_children():
        worker.kill()
    if workers == 1:
        signal.signal(number, signal.SIG_DFL)
        signal.raise_signal(number)
