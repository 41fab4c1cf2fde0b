"""Set uvicorn up, and run it in this process."""

import asyncio
import gc
import logging
import socket
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import partial
from typing import cast

import uvicorn

from thinkwire.config.settings import Settings
from thinkwire.server.app import App
from thinkwire.server.process.connection import HEAD_BYTES, Connection, websocket_class
from thinkwire.server.process.deadlines import Deadlines
from thinkwire.server.services import Services
from thinkwire.telemetry.logs import Log, logging_to_stderr

BACKLOG = 4096
# Replacements for uvicorn's log messages, by prefix. An empty replacement drops the message.
_REWORDED = {
    "Invalid HTTP request": "A client sent a request that is not valid HTTP.",
    "Cancel %s running": "Draining is over. Requests that are cut: %s.",
    "Unsupported upgrade": "",
}


def _config(settings: Settings, app: App) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        interface="asgi3",
        lifespan="on",
        workers=settings.workers,
        # libcurl cannot use the loop that Windows has by default.
        loop="asyncio:SelectorEventLoop" if sys.platform == "win32" else "uvloop",
        http=cast(type[Connection], partial(Connection, Deadlines(settings.limits))),
        reset_contextvars=False,  # A request finds its connection's deadline in a context variable.
        h11_max_incomplete_event_size=HEAD_BYTES,
        ws=websocket_class(),
        ws_max_size=settings.limits.body_bytes,
        # A client that is busy with a tool may answer no ping. `stall_seconds` finds one that has gone.
        ws_ping_timeout=None,
        # Events are small, and compressing each would cost more than writing it.
        ws_per_message_deflate=False,
        log_config=None,
        # A gateway without keys trusts the client's address, so no header may override it.
        proxy_headers=False,
        server_header=False,
        backlog=BACKLOG,
        timeout_keep_alive=cast(int, settings.limits.idle_seconds),
        timeout_graceful_shutdown=cast(int, settings.limits.drain_seconds),
    )


class Server(uvicorn.Server):
    """One worker. It leaves the signals alone, and its methods may be called from any thread."""

    def __init__(
        self, settings: Settings, open_services: Callable[[], AbstractAsyncContextManager[Services]]
    ):
        self._app = app = App(open_services, own_server=True)
        super().__init__(_config(settings, app))

    def run_on(self, listener: socket.socket, ready: Callable[[], object]) -> None:
        async def serve() -> None:
            # Started here so that a startup error reaches the caller. uvicorn would only log it.
            self._services, self._loop = await self._app.start(), asyncio.get_running_loop()
            ready()
            await self.serve([listener])

        with asyncio.Runner(loop_factory=self.config.get_loop_factory()) as runner:
            runner.run(serve())

    def reload(self, settings: Settings) -> None:
        asyncio.run_coroutine_threadsafe(self._services.reload(settings), self._loop)

    def stop(self) -> None:
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._app.drain()
        await super().shutdown(sockets)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield


@contextmanager
def own_process(settings: Settings) -> Iterator[Log]:
    """Set up garbage collection and logging for a dedicated gateway process."""
    # A request leaves no cycles, so most collections would find nothing.
    gc.freeze()
    gc.set_threshold(10_000, 2, 5)
    # glibc keeps free memory up to twice the largest block it has seen freed: see mallopt(3). Without this,
    # the pages of each long history go back to the kernel, and the next request faults them in again.
    bytes(8 * 2**20)
    logging.getLogger("uvicorn.access").propagate = False
    logging.getLogger("uvicorn.error").setLevel(logging.WARNING)
    logging.getLogger("uvicorn.error").addFilter(_reword)
    with logging_to_stderr(settings.log) as lines:
        yield lines


def _reword(record: logging.LogRecord) -> bool:
    for start, ours in _REWORDED.items():
        if record.msg.startswith(start):
            record.msg, record.levelno, record.levelname = ours, logging.WARNING, "WARNING"
    # A CancelledError here is a request that a shutdown cancelled twice, as its client was not reading.
    return bool(record.msg) and not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)
