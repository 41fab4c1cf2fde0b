"""Read a response's body, and give up on an upstream that has gone silent."""

import asyncio

import aiohttp

from thinkwire.upstreams.http.content import taken_over

# The silence is measured in this many steps, so it is noticed at most one step late.
_STEPS = 8


class TooLarge(aiohttp.ClientError):
    """Its argument is the limit."""


class Body:
    """aiohttp's own read timeout sets a timer for every chunk. This one only looks now and then."""

    def __init__(self, response: aiohttp.ClientResponse, silence_seconds: float) -> None:
        self._response = response
        self._content = content = taken_over(response)
        self.arrival, self.take, self.is_complete = content.arrival, content.take, content.is_eof
        self._step = silence_seconds / _STEPS
        self._progress = content.progress()
        self._silent_steps = 0
        self._timer = None if content.is_eof() else self._later()

    async def read(self) -> bytes:
        await self.arrival()
        return self.take()

    async def read_all(self, limit: int) -> bytes:
        pieces, size = [], 0
        while piece := await self.read():
            pieces.append(piece)
            if (size := size + len(piece)) > limit:
                raise TooLarge(limit)
        return b"".join(pieces)

    def close(self) -> None:
        """Keep the connection if the body is complete. Otherwise drop it, which cancels the generation."""
        if self._timer:
            self._timer.cancel()
        if self.is_complete():
            self._response.release()
        else:
            self._response.close()

    def _later(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self._step, self._check)

    def _check(self) -> None:
        # While bytes wait for a slow client, the upstream is held back, not silent.
        before, self._progress = self._progress, self._content.progress()
        self._silent_steps = self._silent_steps + 1 if before is not None and before == self._progress else 0
        if self._silent_steps < _STEPS:
            self._timer = self._later()
        else:
            self._content.set_exception(TimeoutError())
