"""Write an event stream to a client."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from aiohttp import web
from aiohttp.abc import AbstractStreamWriter

from thinkwire.core.errors import ApiError
from thinkwire.gateway.http import as_api_error
from thinkwire.gateway.visit import VISIT

# The last stops nginx from collecting the stream.
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}


class Stream:
    """It begins at its first write, so that an earlier failure still has a status."""

    def __init__(self, http: web.Request) -> None:
        self.headers: dict[str, str] = {}
        self.response: web.StreamResponse | None = None
        self._http = http
        self._writer: AbstractStreamWriter | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._ping: asyncio.Task[None] | None = None
        self._idle = False

    def write(self, data: bytes) -> Awaitable[None]:
        """Waits while the client is behind."""
        self._idle = False
        return self._writer.write(data) if self._writer else self._begin(data)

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
        self._http[VISIT].failed(error := as_api_error(failure))
        return await self.end(last_event(error))

    async def _begin(self, data: bytes) -> None:
        if self.response is None:
            request_id = {"x-request-id": self._http[VISIT].record.id}
            self.response = web.StreamResponse(headers=_HEADERS | self.headers | request_id)
            self._writer = await self.response.prepare(self._http)
        await self.response.write(data)

    def _check_idle(self, data: bytes, seconds: float) -> None:
        async def write() -> None:
            with suppress(ConnectionError):
                await self.write(data)

        if self._idle and self._writer and (self._ping is None or self._ping.done()):
            self._ping = asyncio.create_task(write())
        self._idle = True
        self.ping(data, seconds)
