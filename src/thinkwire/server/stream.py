"""Write an event stream to a client, and keep it alive while there is nothing to write."""

import asyncio
import types
from collections.abc import Awaitable, Callable, Coroutine, Generator
from contextlib import closing, suppress
from typing import Any, Self

from thinkwire.apis.api import KeepAlive, Unopened
from thinkwire.core.errors import ApiError
from thinkwire.server.http import Http, Response

EVENT_STREAM = "text/event-stream"
# The ping interval. A request that fails sooner than this still gets its own HTTP status.
PING_SECONDS: float = 5
# `x-accel-buffering` stops nginx from buffering the stream.
_HEADERS = {"cache-control": "no-cache", "x-accel-buffering": "no"}


class Stream:
    """A reply that starts at its first write or ping. If `streams`, it pings inside its `async with`."""

    def __init__(
        self, http: Http, api: KeepAlive | Unopened, media_type: str = EVENT_STREAM, *, streams: bool
    ) -> None:
        self.sent_headers: dict[str, str] = {}
        self._http, self._api, self._media_type, self._streams = http, api, media_type, streams
        self._streamed_failures = api.streamed_failures if streams and isinstance(api, Unopened) else ()
        self._headers: Callable[[], dict[str, str]] = dict
        self._timer: asyncio.TimerHandle | None = None
        self._ping: asyncio.Task[None] | None = None
        self._seconds, self._idle = PING_SECONDS, True

    async def __aenter__(self) -> Self:
        if self._streams:
            self._schedule()
        return self

    async def __aexit__(self, kind: object, failure: BaseException | None, traceback: object) -> None:
        self.stop_pinging()
        if isinstance(failure, ApiError) and failure.failure.kind in self._streamed_failures:
            self._ping = self._ping or asyncio.create_task(self._write_ping(b""))
        if failure and self.has_started:
            self._http.error_event = self._api.fail
        try:
            if self._ping and not isinstance(failure, asyncio.CancelledError):
                await self._ping
        finally:
            if self._ping:
                self._ping.cancel()
            # What was attached refers to this stream, and the cycle would keep the request in memory.
            del self._api, self._headers

    @property
    def has_started(self) -> bool:
        return self._http.started or self._ping is not None

    def attach(self, api: KeepAlive, headers: Callable[[], dict[str, str]], seconds: float | None) -> None:
        """Take pings, errors and headers from these from now on. `seconds` shortens the ping interval."""
        self._api, self._headers = api, headers
        if seconds and self._timer:
            self._seconds = min(seconds, self._seconds)
            self._schedule()

    def write(self, data: bytes) -> Awaitable[None] | None:
        """Write non-empty `data`. If the client is slow, the result must be awaited before writing more."""
        self._idle, http = False, self._http
        if self._ping and not self._ping.done():
            return self._write_after(self._ping, data)
        if not http.own_server:
            return http.write(self.end(data), more=True)
        sending: Any = (
            http.send({"type": "http.response.body", "body": data, "more_body": True})
            if http.started
            else http.write(self.end(data), more=True)
        )
        # Step the coroutine by hand, so that a chunk wakes no task unless the client is slow.
        try:
            awaited = sending.send(None)
        except StopIteration:
            return None
        return _resumed(sending, awaited)

    def stop_pinging(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def end(self, data: bytes) -> Response:
        if self._http.started:
            return Response(data, _HEADERS)
        # A WebSocket has no headers for a reply, so all of them go in its last event.
        self.sent_headers = {} if self._http.lane else self._headers()
        return Response(data, {"content-type": self._media_type} | _HEADERS | self.sent_headers)

    def _schedule(self) -> None:
        """The timer runs at twice the rate of pings, so that a write only has to clear a flag."""
        self.stop_pinging()
        self._timer = asyncio.get_running_loop().call_later(self._seconds / 2, self._check_idle)

    def _check_idle(self) -> None:
        may_begin = self._http.started or self._http.context.elapsed() >= PING_SECONDS
        due = self._idle and may_begin and (self._ping is None or self._ping.done())
        if due:
            self._ping = asyncio.create_task(self._write_ping(self._api.ping()))
        self._idle = not due
        self._schedule()

    async def _write_ping(self, data: bytes) -> None:
        with suppress(ConnectionError):
            await self._http.write(self.end(data), more=True)

    async def _write_after(self, ping: asyncio.Task[None], data: bytes) -> None:
        """Write after the ping, which may start the reply or carry a sequence number."""
        await asyncio.wait([ping])
        await self._http.write(self.end(data), more=True)


@types.coroutine
def _resumed(started: Coroutine[Any, Any, None], awaited: object) -> Generator[object, None, None]:
    """The rest of a coroutine that has stopped to wait for `awaited`."""
    with closing(started), suppress(StopIteration):
        while True:
            yield awaited
            awaited = started.send(None)
