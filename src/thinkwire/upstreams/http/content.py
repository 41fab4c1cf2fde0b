"""aiohttp's reader of a response's body, less its record of where each HTTP chunk ends.

Engines send a chunk for each token. For each, aiohttp would note its end, take it out alone and restart its
parser, which costs as much as all of the pipeline. It has no option against that. So this module, and no
other, uses its protected attributes, and `pyproject.toml` allows only the minor version that is tested.
"""

import asyncio
from collections.abc import Awaitable
from itertools import repeat, starmap
from typing import cast

import aiohttp
from aiohttp.base_protocol import BaseProtocol

from thinkwire.core.at_once import AT_ONCE

# For the session: so much that aiohttp does not pause in the one turn of the loop before `taken_over`.
FIRST_READ_BYTES = 2**22
# After that, the upstream is held back once this much is waiting.
_WAITING_BYTES = 2**19
# About the most in one pass of the pipeline. More would keep other streams waiting, and outgrow the cache.
_BATCH_BYTES = 48 * 2**10


class Content(aiohttp.StreamReader):
    __slots__ = ()

    # The parser calls these for every chunk. `tuple` does nothing, and costs less than a method would.
    begin_http_chunk_receiving = end_http_chunk_receiving = tuple  # type: ignore[assignment]

    def feed_data(self, data: bytes, size: int = 0) -> bool:
        if data:
            self._buffer.append(data)
            self._size += len(data)
            if self._waiter:
                self._wake()
            if self._size > _WAITING_BYTES:
                self._hold_back()
        return False

    def set_exception(self, exc: BaseException, exc_cause: BaseException | None = None) -> None:
        """The fault is for `take` to raise, so whoever waits is only woken."""
        self._wake()
        super().set_exception(exc)

    def progress(self) -> int | None:
        """The bytes taken so far, or None while some wait to be."""
        return None if self._buffer else self._cursor

    def arrival(self) -> Awaitable[None]:
        """Wait for bytes, the end or a fault. It never raises."""
        if self._buffer:
            # Other streams get a turn between the batches of a backlog.
            return asyncio.sleep(0) if self._cursor else AT_ONCE
        if self._eof or self._exception or self._protocol.transport is None:
            return AT_ONCE
        self._waiter = self._loop.create_future()
        return self._waiter

    def take(self) -> bytes:
        """What has arrived, or b"" at the end. A fault is raised only after what came before it."""
        if not self._buffer:
            if self._eof:
                return b""
            raise self._exception or aiohttp.ServerDisconnectedError()
        if self._size > _BATCH_BYTES and self.total_compressed_bytes is None:
            pieces = len(self._buffer) * _BATCH_BYTES // self._size + 1
            data = b"".join(starmap(self._buffer.popleft, repeat((), pieces)))
        else:
            data = b"".join(self._buffer)
            self._buffer.clear()
        self._size -= len(data)
        self._cursor += len(data)
        # Once the body is complete, the connection may be another request's.
        if self._protocol._reading_paused and not (self._eof or self._buffer):
            self._protocol.resume_reading()
        return data

    def _hold_back(self) -> None:
        """aiohttp's own pause also stops its parser, and what that holds is lost if TLS closes meanwhile."""
        protocol = self._protocol
        if self.total_compressed_bytes is not None:
            protocol.pause_reading()  # One read could unpack to any size.
        elif protocol.transport and not protocol._reading_paused:
            protocol._reading_paused = True
            protocol.transport.pause_reading()

    def _wake(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter and not waiter.done():
            waiter.set_result(None)


def taken_over(response: aiohttp.ClientResponse) -> Content:
    content = response.content
    if content is aiohttp.EMPTY_PAYLOAD:  # All replies that have no body share it.
        loop = asyncio.get_running_loop()
        content = Content(BaseProtocol(loop), FIRST_READ_BYTES, loop=loop)
        content._eof = True
    content.__class__ = Content
    return cast(Content, content)
