"""Start and stop a whole gateway: its socket, its embedded engine and its workers."""

import asyncio
import os
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from functools import partial

from thinkwire.config.settings import Settings
from thinkwire.config.validate import resolve_upstreams
from thinkwire.core.errors import ConfigError
from thinkwire.embedded.configured import embedded_engine, engine_supervisor
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.server.auth.keyless import check_address
from thinkwire.server.http import log
from thinkwire.server.signals import Reread, by_signals, hold_hangup, supervise
from thinkwire.server.worker import BACKLOG, load_vocabularies, tune_memory, work
from thinkwire.telemetry.logs import logging_to_stderr
from thinkwire.telemetry.metrics import FOLDER_VARIABLE


def serve(settings: Settings, reread: Reread | None = None) -> None:
    """Serve until SIGINT, SIGTERM or SIGHUP. With `reread`, SIGHUP gets the settings from it instead."""
    if reread:
        hold_hangup()
    _raise_file_limit()
    os.environ.pop(FOLDER_VARIABLE, None)  # It would bring in another run's metrics.
    vocabularies = load_vocabularies(settings)
    with (
        _bound(settings) as listener,
        logging_to_stderr(settings.log),
        engine_supervisor(settings) as supervisor,
    ):
        listener.listen(BACKLOG)
        print(f"thinkwire is listening on {_address(listener)}", file=sys.stderr, flush=True)
        if supervisor:
            supervisor.start(log.info)
        if settings.workers == 1:
            tune_memory()
            engine = supervisor.handle if supervisor else None
            work(settings, engine, vocabularies, [listener], partial(by_signals, reread, supervisor))
        else:
            del vocabularies  # Loaded only to be checked. Each worker has its own.
            supervise(settings, supervisor, listener, reread)


@contextmanager
def background(settings: Settings) -> Iterator[str]:
    """Serve from a thread of this process, and yield the gateway's address once its engine is ready."""
    vocabularies = load_vocabularies(settings)
    ready: Future[None] = Future()
    stop: Future[tuple[Settings, ...]] = Future()

    async def until() -> AsyncIterator[Settings]:
        ready.set_result(None)
        for new in await asyncio.wrap_future(stop):
            yield new

    with _bound(settings) as listener, embedded_engine(settings) as engine, ThreadPoolExecutor(1) as thread:
        listener.listen(BACKLOG)
        address = _address(listener)
        working = thread.submit(work, settings, engine, vocabularies, [listener], until)
        try:
            if working in wait([ready, working], return_when=FIRST_COMPLETED).done:
                working.result()
            yield address
        finally:
            stop.set_result(())


def _bound(settings: Settings) -> socket.socket:
    """It does not listen yet, so that no client reaches a gateway whose engine is wrongly set."""
    resolve_upstreams(settings, DialectTable(settings.dialects))
    check_address(settings)
    host, port = settings.host, settings.port
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
    try:
        if sys.platform != "win32":
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise ConfigError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Change --host or --port."
        ) from None
    if sys.platform == "linux":
        # The kernel drops a client that takes no data for this long. Its sockets inherit the option.
        listener.setsockopt(
            socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(settings.limits.stall_seconds * 1000)
        )
    return listener


def _address(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


def _raise_file_limit() -> None:
    """Each stream takes two sockets, and the usual soft limit is 1,024 or less."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with suppress(ValueError, OSError):
            wanted = 65536 if hard == resource.RLIM_INFINITY else hard
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, wanted), hard))
