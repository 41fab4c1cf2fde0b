"""Start, watch, replace and stop several workers that share one socket."""

import multiprocessing
import signal
import socket
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from functools import partial
from itertools import count
from multiprocessing.connection import Connection
from typing import Any

from msgspec import json

from thinkwire.config.settings import Settings
from thinkwire.core.errors import ThinkwireError
from thinkwire.core.record import Record
from thinkwire.embedded.state import EngineHandle
from thinkwire.server.http import log
from thinkwire.server.lifespan import open_services
from thinkwire.server.process.link import Link, Siblings
from thinkwire.server.process.server import Server, own_process
from thinkwire.server.process.signals import HANGUP
from thinkwire.server.services import Services
from thinkwire.telemetry.series import Series
from thinkwire.upstreams.tokenizer_files import load_vocabularies

_CHECK_SECONDS = 0.5
# A worker that does not answer a ping in this time is replaced. It includes Python's startup.
_PING_TIMEOUT_SECONDS = 10
_COULD_NOT_START = 3


class Workers:
    """The parent process, with a link to each worker and their metrics. It is safe to call from threads."""

    def __init__(self, settings: Settings, engine: EngineHandle | None, listener: socket.socket) -> None:
        self._settings, self._engine, self._listener = settings, engine, listener
        # Workers are numbered in the order in which they were started.
        self._numbers = count()
        self._processes: dict[int, _Process] = {}
        self._links: dict[int, Link] = {}
        self._series = Series()
        self._lock = threading.Lock()
        self._stopping = threading.Event()

    def run(self) -> None:
        try:
            for _ in range(self._settings.workers):
                self._start()
            while not self._stopping.wait(_CHECK_SECONDS):
                for number, process in list(self._processes.items()):
                    if not process.is_responsive() and not self._stopping.is_set():
                        self._replace(number)
        finally:
            self._listener.close()  # Otherwise it would accept connections that nobody serves.
            self._broadcast("stop")
            for process in self._processes.values():
                process.join()

    def reload(self, settings: Settings) -> None:
        load_vocabularies(settings)  # A later worker has to be able to start with these settings.
        self._settings = settings
        self._broadcast("reload", settings)

    def stop(self) -> None:
        self._stopping.set()

    def _start(self) -> None:
        number, (parent_end, child_end) = next(self._numbers), multiprocessing.Pipe()
        with self._lock, child_end:
            self._processes[number] = _Process(self._settings, self._engine, self._listener, child_end)
            self._links[number] = Link(parent_end, partial(self._handle, number))

    def _replace(self, number: int) -> None:
        process = self._processes.pop(number)
        process.kill()
        if (status := process.join()) != _COULD_NOT_START:
            log.error("Worker %d has ended, with status %s. Another takes its place.", process.pid, status)
        elif number < self._settings.workers:
            # Only an initial worker's failure is fatal. A replacement is retried while the others serve.
            raise ThinkwireError("A worker could not start, so the gateway stops. The log has the cause.")
        self._start()

    def _broadcast(self, *message: Any) -> None:
        with self._lock:
            for link in self._links.values():
                link.send(*message)

    def _handle(self, number: int, message: tuple[Any, ...]) -> None:
        with self._lock:
            match message:
                case "count", finished, batch:
                    try:
                        self._series.add(
                            batch._replace(finished=json.decode(finished, type=list[Record])), number
                        )
                    except Exception:  # If this thread ended, its worker's messages would be lost.
                        log.exception("A batch of the metrics is lost")
                case "page", request_id:
                    self._links[number].send("answer", request_id, self._series.page())
                case "ask", request_id, question:
                    for link in self._links.values():
                        link.send("ask", number, request_id, question)
                case "answer", asker, request_id, answer if asker in self._links:
                    self._links[asker].send("answer", request_id, answer)
                case ("closed",):
                    del self._links[number]
                    if not self._stopping.is_set():
                        self._series.forget(number)


class _Process:
    """A worker's process, with a separate pipe for liveness pings."""

    def __init__(self, *arguments: Any) -> None:
        self._pings, child_end = multiprocessing.Pipe()
        self._process = multiprocessing.get_context("spawn").Process(
            target=_work, args=(*arguments, child_end)
        )
        with child_end:
            self._process.start()
        self.pid, self.kill = self._process.pid, self._process.kill

    def is_responsive(self) -> bool:
        with suppress(EOFError, OSError):
            self._pings.send(True)
            return self._pings.poll(_PING_TIMEOUT_SECONDS) and self._pings.recv()
        self._process.join(_PING_TIMEOUT_SECONDS)  # It is already exiting, and a kill would hide its status.
        return False

    def join(self) -> int | None:
        self._process.join()
        return self._process.exitcode


def _work(
    settings: Settings,
    engine: EngineHandle | None,
    listener: socket.socket,
    pipe: Connection,
    pings: Connection,
) -> None:
    # A terminal signals the whole process group, but only the parent should react.
    for number in (signal.SIGINT, *HANGUP):
        signal.signal(number, signal.SIG_IGN)
    threading.Thread(target=_echo, args=(pings,), daemon=True).start()

    @asynccontextmanager
    async def opened() -> AsyncIterator[Services]:
        async with open_services(settings, engine, load_vocabularies(settings), lines) as services:
            services.telemetry.metrics.counts = siblings = Siblings(pipe, services, server.stop)
            await services.running.share(siblings)
            yield services

    server = Server(settings, opened)
    with own_process(settings) as lines:
        signal.signal(signal.SIGTERM, lambda *_: server.stop())
        try:
            server.run_on(listener, lambda: None)
        except Exception as error:
            if server.started:
                raise
            log.error("A worker could not start. %s", error, exc_info=not isinstance(error, ThinkwireError))
            sys.exit(_COULD_NOT_START)


def _echo(pings: Connection) -> None:
    with suppress(EOFError, OSError):
        while True:
            pings.send(pings.recv())
