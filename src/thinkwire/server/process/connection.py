"""Enforce a connection's deadlines, and choose which of uvicorn's two HTTP implementations serves it.
httptools is faster, but it sends chunked encoding to HTTP/1.0 clients, and loses the body of a request that
offers an upgrade, as Java's client does. h11 gets both right.
"""

import asyncio
import re
from contextlib import suppress
from functools import cache
from typing import Any, Literal, cast

import httptools
import uvicorn

from thinkwire.server.process.deadlines import Deadline, Deadlines, current_deadline

# The limit on a request's headers. h11 enforces it, but httptools has none.
HEAD_BYTES = 2**16
_NEEDS_H11 = re.compile(rb" HTTP/1\.0(\r|$)|\nupgrade:", re.IGNORECASE)


@cache
def websocket_class() -> type[asyncio.Protocol]:
    """uvicorn's protocol for the websockets library, which takes a connection over after its upgrade."""
    config = uvicorn.Config(object, factory=True, ws="websockets-sansio", log_config=None)
    config.load()

    class Upgraded(config.ws_protocol_class):  # type: ignore[name-defined, misc]
        def connection_made(self, transport: asyncio.BaseTransport) -> None:
            self._deadline = current_deadline.get()
            self._deadline.wait_for(None)
            super().connection_made(transport)

        def connection_lost(self, exc: Exception | None) -> None:
            self._deadline.end()
            super().connection_lost(exc)

        def shutdown(self) -> None:
            """uvicorn would close at once, in mid-reply. The app closes once its replies have ended."""

    return Upgraded


@cache
def _protocol_class(name: Literal["httptools", "h11"]) -> type[asyncio.Protocol]:
    """uvicorn does not export its protocols, but a loaded config has the one that was named."""
    config = uvicorn.Config(object, factory=True, http=name, ws="none", log_config=None)
    config.load()
    return config.http_protocol_class


class Connection(asyncio.Protocol):
    """Wraps one of uvicorn's protocols. `serving` holds the arguments that uvicorn passes to one."""

    def __init__(self, deadlines: Deadlines, **serving: Any) -> None:
        self._deadline, self._serving = Deadline(deadlines), serving
        self._http = _protocol_class("httptools")(**serving)
        self._is_new = True
        self._head = _HeadSize()
        self._head_parser: httptools.HttpRequestParser | None = httptools.HttpRequestParser(self._head)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._http.connection_made(transport)
        self._deadline.begin(self._transport)

    def data_received(self, data: bytes) -> None:
        if self._is_new:
            self._is_new, end = False, data.find(b"\r\n\r\n", 0, HEAD_BYTES)
            if end < 0 or _NEEDS_H11.search(data, 0, end):
                self._use_h11()
        self._deadline.received(len(data))
        current_deadline.set(self._deadline)
        self._http.data_received(data)
        if self._head_parser:
            self._head.size += len(data)
            with suppress(httptools.HttpParserError, httptools.HttpParserUpgrade):  # uvicorn answers these.
                self._head_parser.feed_data(data)
            if self._head.size > HEAD_BYTES:
                self._transport.abort()

    def pause_writing(self) -> None:
        self._http.pause_writing()

    def resume_writing(self) -> None:
        self._http.resume_writing()

    def connection_lost(self, exc: Exception | None) -> None:
        self._deadline.end()
        self._http.connection_lost(exc)

    def _use_h11(self) -> None:
        # Without an error, it would close the transport.
        self._http.connection_lost(ConnectionAbortedError())
        self._http, self._head_parser = _protocol_class("h11")(**self._serving), None
        self._http.connection_made(self._transport)


class _HeadSize:
    """Callbacks for httptools. `size` counts the bytes since the last body byte."""

    size = 0

    def on_body(self, body: bytes) -> None:
        self.size = 0

    def on_message_complete(self) -> None:
        self.size = 0
