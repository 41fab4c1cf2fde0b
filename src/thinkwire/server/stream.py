"""Write an event stream to a client."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import web

from thinkwire.core.errors import ApiError
from thinkwire.server.context import CONTEXT
from thinkwire.server.http import as_api_error

# The last stops nginx from collecting the stream.
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class Stream:
    """It begins at its first write, so that an earlier failure still has a status."""

    def __init__(self, http: web.Request) -> None:
        self.headers: dict[str, str] = {}
        self.response: web.StreamResponse | None = None
        self._http = http
        self._protocol = http.protocol
        self._chunked = False
        self._timer: asyncio.TimerHandle | None = None
        self._ping: asyncio.Task[None] | None = None
        self._idle = False

    def write(self, data: bytes) -> Awaitable[None] | None:
        """`data` is not empty. Awaiting the result waits while the client is behind."""
        self._idle = False
        transport = self._protocol.transport
        if not self._chunked or self._protocol.writing_paused or transport is None or transport.is_closing():
            return self._write_and_wait(data)
        # What `response.write` comes to here, without its four calls and two coroutines.
        transport.write(b"%x\r\n%b\r\n" % (len(data), data))
        return None

    def ping(self, data: bytes, seconds: float) -> None:
        """Once the stream has begun, write `data` whenever nothing else was written for about that long."""
        self._timer = asyncio.get_running_loop().call_later(seconds / 2, self._check_idle, data, seconds)

    def stop_pinging(self) -> None:
        if self._timer:
            self._timer.cancel()
        if self._ping:
            self._ping.cancel()

    async def end(self, data: bytes) -> web.StreamResponse:
        self.stop_pinging()
        if self.response is None:
            return web.Response(body=data, headers=_HEADERS | self.headers)
        await self.response.write_eof(data)
        return self.response

    async def fail(self, failure: Exception, last_event: Callable[[ApiError], bytes]) -> web.StreamResponse:
        if self.response is None or isinstance(failure, ConnectionError):
            raise failure
        self._http[CONTEXT].failed(error := as_api_error(failure))
        return await self.end(last_event(error))

    async def _write_and_wait(self, data: bytes) -> None:
        if self.response is None:
            request_id = {"x-request-id": self._http[CONTEXT].record.id}
            self.response = web.StreamResponse(headers=_HEADERS | self.headers | request_id)
            await self.response.prepare(self._http)
            self._chunked = self.response.headers.get("Transfer-Encoding") == "chunked"  # Not in HTTP/1.0.
        await self.response.write(data)

    def _check_idle(self, data: bytes, seconds: float) -> None:
        async def write() -> None:
            with suppress(ConnectionError):
                await self._write_and_wait(data)

        if self._idle and self.response is not None and (self._ping is None or self._ping.done()):
            self._ping = asyncio.create_task(write())
        self._idle = True
        self.ping(data, seconds)
