"""One request to an upstream, read as deltas whatever the wire protocol."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any, Protocol

import aiohttp
from msgspec import Struct

from thinkwire.core.at_once import AT_ONCE
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, Summary
from thinkwire.core.jsontext import decode_json
from thinkwire.upstreams.http.body import Body
from thinkwire.upstreams.http.client import TRANSPORT_ERRORS, Client
from thinkwire.upstreams.http.errors import broken, unexpected_body
from thinkwire.upstreams.http.sse import SseDecoder

# What reading JSON of the wrong shape raises.
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class Call(Protocol):
    """A reply that is being generated. Closing it early cancels the generation."""

    # Whether the whole reply comes in one read.
    whole: bool

    def arrival(self) -> Awaitable[None]:
        """Await it before each `take`."""
        ...

    def take(self) -> list[Delta] | None:
        """The deltas of one socket read, or None once the reply has ended cleanly."""
        ...

    def summary(self) -> Summary: ...

    def close(self) -> None: ...


class Decoder(Protocol):
    """Reads one wire protocol."""

    # The protocol's own end was seen.
    done: bool

    def events(self, events: list[bytes], out: list[Delta]) -> None: ...

    def whole(self, reply: Any, out: list[Delta]) -> None: ...

    def end(self, out: list[Delta]) -> bool:
        """Called at the end of the bytes. False if the reply was cut short."""
        ...

    def summary(self) -> Summary: ...


class Outgoing(Struct):
    path: str
    body: Json
    decoder: Decoder
    stream: bool
    # The fields that the client did not send, and that the reply can do without.
    optional: set[str]


class HttpCall:
    def __init__(
        self, client: Client, response: aiohttp.ClientResponse, decoder: Decoder, *, stream: bool
    ) -> None:
        self._client = client
        self._status = response.status
        self._decoder = decoder
        self.summary = decoder.summary
        # Servers do not always answer in the way they were asked, or label a stream as one.
        kind = response.content_type
        self.whole = kind != "text/event-stream" and (not stream or kind in ("application/json", "text/html"))
        self._events = SseDecoder(client.bounds.event_bytes)
        self._body = Body(response, client.bounds.silence_seconds)
        self._first: list[Delta] | None = None
        self._reply = b""
        self._ended = False
        self._error: ApiError | None = None

    async def await_first(self) -> None:
        """Raise an error that comes before any delta. vLLM refuses some fields only after its 200."""
        first: list[Delta] | None = []
        try:
            while first == []:
                await self.arrival()
                first = self.take()
        except BaseException:
            self.close()
            raise
        self._first = first

    def arrival(self) -> Awaitable[None]:
        if self._first or self._error:
            return AT_ONCE
        if self._ended:
            return AT_ONCE if self._body.is_complete() else self._drain()
        return self._read_whole() if self.whole else self._body.arrival()

    def take(self) -> list[Delta] | None:
        if self._first:
            first, self._first = self._first, None
            return first
        if self._error:
            raise self._error
        if self._ended:
            return None
        out: list[Delta] = []
        decoder = self._decoder
        try:
            if self.whole:
                decoder.whole(self._decoded_reply(), out)
            elif data := self._body.take():
                decoder.events(self._events.feed(data), out)
                if not decoder.done:
                    return out
            self._ended = True
            if not decoder.end(out):
                raise broken(
                    self._client.name, "ended its reply before the model had finished", "upstream_cut"
                )
        # What came before a fault is still delivered: the error waits for the next read.
        except ApiError as error:
            self._error = self._client.redaction.of_error(error)
        except TRANSPORT_ERRORS as error:
            self._ended, error.__traceback__ = True, None  # The body keeps the error, and so its frames.
            self._error = None if decoder.end(out) else self._client.failure(error)
        except _WRONG_SHAPE as error:
            self._error = broken(self._client.name, f"sent a reply that cannot be read: {error}")
        return out

    def close(self) -> None:
        self._body.close()

    async def _read_whole(self) -> None:
        try:
            self._reply = await self._body.read_all(self._client.bounds.reply_bytes)
        except TRANSPORT_ERRORS as error:
            self._error = self._client.failure(error)

    def _decoded_reply(self) -> Any:
        reply, self._reply = self._reply, b""
        try:
            return decode_json(reply)
        except ValueError:
            text = self._client.redaction.of_bytes(reply)
            raise unexpected_body(self._client.name, self._status, text) from None

    async def _drain(self) -> None:
        """Wait a moment for the end of the HTTP body, so that the connection can be used again."""
        with suppress(TimeoutError):
            async with asyncio.timeout(0.1):
                await self._body.arrival()
