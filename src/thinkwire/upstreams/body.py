"""Read a response's body, and give up on an upstream that has gone silent."""

import asyncio
from collections.abc import Awaitable

import aiohttp

# The silence is measured in this many steps, so it is noticed at most one step late.
_STEPS = 8
# aiohttp reads ahead up to twice this: little until `Body` has taken over, and then its usual amount.
FIRST_READ_BYTES = 2**13
_READ_BYTES = 2**18


class _Content(aiohttp.StreamReader):
    """aiohttp's reader, less its record of where each HTTP chunk ends.

    Engines send a chunk for each token. For each, aiohttp would note its end, take it out alone and
    restart its parser, which costs as much as all of the pipeline. It has no option against that, so this
    uses its protected attributes, and `pyproject.toml` allows only the minor version that is tested.
    """

    __slots__ = ()

    def begin_http_chunk_receiving(self) -> None:
        pass

    def end_http_chunk_receiving(self) -> None:
        pass

    async def readany(self) -> bytes:
        """What arrived before a fault is still given."""
        while not self._buffer:
            if self._exception:
                raise self._exception
            if self._eof:
                return b""
            if self._protocol.transport is None:
                raise aiohttp.ServerDisconnectedError
            self._waiter = self._loop.create_future()
            await self._waiter
        data = b"".join(self._buffer)
        self._buffer.clear()
        self._size = 0
        # Once the body is complete, the connection may be another request's.
        if self._protocol._reading_paused and not self._eof:
            self._protocol.resume_reading()
        return data


class Body:
    """aiohttp's own read timeout sets a timer for every chunk. This one only counts reads."""

    def __init__(self, response: aiohttp.ClientResponse, silence_seconds: float) -> None:
        self._response = response
        self._content = response.content
        if type(self._content) is aiohttp.StreamReader:  # A reply without a body has a shared, empty one.
            self._content.__class__ = _Content
            self._content.set_read_chunk_size(_READ_BYTES)
        self._step = silence_seconds / _STEPS
        self._silent_steps = 0
        self._timer = None if self._content.is_eof() else self._later()

    def read(self) -> Awaitable[bytes]:
        """All that has arrived, or b"" at the end. Raises TimeoutError after the silence."""
        self._silent_steps = 0
        return self._content.readany()

    def close(self) -> None:
        """Keep the connection if the body is complete. Otherwise drop it, which cancels the generation."""
        if self._timer:
            self._timer.cancel()
        if self._content.is_eof():
            self._response.release()
        else:
            self._response.close()

    def _later(self) -> asyncio.TimerHandle:
        return asyncio.get_running_loop().call_later(self._step, self._check)

    def _check(self) -> None:
        self._silent_steps += 1
        if self._silent_steps > _STEPS:
            self._content.set_exception(TimeoutError())
        else:
            self._timer = self._later()
