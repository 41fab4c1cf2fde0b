"""Tell workers to reload or to stop: by signals for a lone worker, and through pipes for several."""

import asyncio
import multiprocessing
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, wait

from thinkwire.config.settings import Settings
from thinkwire.config.validate import resolve_upstreams
from thinkwire.core.errors import ThinkwireError
from thinkwire.embedded.engine import Supervisor
from thinkwire.embedded.state import EngineHandle
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.server.http import log
from thinkwire.server.worker import load_vocabularies, tune_memory, work
from thinkwire.telemetry.logs import logging_to_stderr
from thinkwire.telemetry.metrics import shared_through

Reread = Callable[[], Settings]

_HANGUP = () if sys.platform == "win32" else (signal.SIGHUP,)


def _stop_signals() -> tuple[signal.Signals, ...]:
    """SIGHUP is one, unless it is ignored: by `nohup`, or by `hold_hangup`."""
    hangup = (number for number in _HANGUP if signal.getsignal(number) != signal.SIG_IGN)
    return signal.SIGINT, signal.SIGTERM, *hangup


def hold_hangup() -> None:
    """Where SIGHUP is to reload, it must not end a process that is still starting."""
    for number in _HANGUP:
        signal.signal(number, signal.SIG_IGN)


def _checked(reread: Reread) -> Settings | None:
    try:
        settings = reread()
        resolve_upstreams(settings, DialectTable(settings.dialects))
    except ThinkwireError as error:
        log.error("The config was not reloaded. %s", error)
        return None
    return settings


async def by_signals(reread: Reread | None, supervisor: Supervisor | None) -> AsyncIterator[Settings]:
    """With `reread`, SIGHUP reloads. The first stop signal drains, and a second ends the process at once."""
    loop, numbers, stops = asyncio.get_running_loop(), asyncio.Queue[int](), _stop_signals()

    def handle(number: int, frame: object) -> None:
        if number in stops:
            signal.signal(number, signal.SIG_DFL)
        loop.call_soon_threadsafe(numbers.put_nowait, number)

    for number in (*stops, *(_HANGUP if reread else ())):
        signal.signal(number, handle)
    if supervisor:
        supervisor.on_failure(partial(loop.call_soon_threadsafe, numbers.put_nowait, signal.SIGTERM))
    while await numbers.get() not in stops:
        if reread and (settings := _checked(reread)):
            yield settings
    if supervisor:
        supervisor.drain()


def supervise(
    settings: Settings, supervisor: Supervisor | None, listener: socket.socket, reread: Reread | None
) -> None:
    context = multiprocessing.get_context("spawn")
    # A worker stops when its pipe closes, which it also does if this process is killed.
    pipes = [context.Pipe(duplex=False) for _ in range(settings.workers)]
    # Each also has a loopback port of its own, where the others can reach the replies that it runs.
    own = [socket.create_server(("127.0.0.1", 0)) for _ in pipes]
    ports = {one: one.getsockname()[1] for one in own}
    metrics = tempfile.TemporaryDirectory(prefix="thinkwire-metrics-")
    workers = [
        context.Process(
            target=_worker,
            args=(
                settings,
                supervisor.handle if supervisor else None,
                [listener, one],
                pipe,
                [ports[other] for other in own if other is not one],
                metrics.name,
            ),
        )
        for one, (pipe, _) in zip(own, pipes, strict=True)
    ]

    failed, failure = context.Pipe(duplex=False)
    if supervisor:
        supervisor.on_failure(failure.close)

    def reload(number: int, frame: object) -> None:
        if reread and (new := _checked(reread)):
            for _, held in pipes:
                held.send(new)

    for number in _stop_signals():
        signal.signal(number, signal.default_int_handler)
    for number in _HANGUP if reread else ():
        signal.signal(number, reload)
    with metrics, suppress(KeyboardInterrupt):
        try:
            for worker in workers:
                worker.start()
            for one in (listener, *own):
                one.close()
            if failed not in wait([failed, *(worker.sentinel for worker in workers)]):
                raise ThinkwireError("A worker process ended unexpectedly, so the gateway stops.")
        finally:
            if supervisor:
                supervisor.drain()
            for _, held in pipes:
                held.close()
            try:
                for child in multiprocessing.active_children():
                    child.join()
            finally:
                for child in multiprocessing.active_children():
                    child.kill()


def _worker(
    settings: Settings,
    engine: EngineHandle | None,
    listeners: list[socket.socket],
    pipe: Connection,
    sibling_ports: list[int],
    metrics_folder: str,
) -> None:
    # A terminal or a service manager signals the whole group. The parent decides for all.
    for number in (signal.SIGINT, signal.SIGTERM, *_HANGUP):
        signal.signal(number, signal.SIG_IGN)
    tune_memory()
    with shared_through(metrics_folder), logging_to_stderr(settings.log):
        work(settings, engine, load_vocabularies(settings), listeners, partial(_by_pipe, pipe), sibling_ports)


async def _by_pipe(pipe: Connection) -> AsyncIterator[Settings]:
    loop, orders = asyncio.get_running_loop(), asyncio.Queue[Settings | None]()

    def listen() -> None:
        with suppress(EOFError):
            while True:
                loop.call_soon_threadsafe(orders.put_nowait, pipe.recv())
        loop.call_soon_threadsafe(orders.put_nowait, None)

    threading.Thread(target=listen, daemon=True).start()
    while settings := await orders.get():
        yield settings
