"""Limit the requests that are open at one upstream."""

import asyncio
from collections import OrderedDict

from thinkwire.core.errors import ApiError


class Slots:
    """A semaphore with a FIFO queue. A request waits for a slot for at most `seconds`."""

    def __init__(self, upstream: str, limit: int | None = None, seconds: float = 0) -> None:
        self._upstream, self._limit, self._seconds = upstream, limit, seconds
        self._held = 0
        self._waiting: OrderedDict[asyncio.Future[None], None] = OrderedDict()

    def resized(self, other: "Slots") -> "Slots":
        """Take new limits on a config reload, while still counting the open requests."""
        self._limit, self._seconds = other._limit, other._seconds
        self._wake_waiters()
        return self

    async def __aenter__(self) -> None:
        if self._has_free:
            self._held += 1
            return
        waiter = asyncio.get_running_loop().create_future()
        self._waiting[waiter] = None
        try:
            async with asyncio.timeout(self._seconds):
                await waiter
        except BaseException as failure:
            self._waiting.pop(waiter, None)
            if waiter.done() and not waiter.cancelled():  # A slot was granted just as the wait ended.
                self._release()
            if isinstance(failure, TimeoutError):
                raise self._busy() from None
            raise

    async def __aexit__(self, *failure: object) -> None:
        self._release()

    @property
    def _has_free(self) -> bool:
        return self._limit is None or self._held < self._limit

    def _release(self) -> None:
        self._held -= 1
        self._wake_waiters()

    def _wake_waiters(self) -> None:
        while self._waiting and self._has_free:
            if not (waiter := self._waiting.popitem(last=False)[0]).done():
                self._held += 1
                waiter.set_result(None)

    def _busy(self) -> ApiError:
        problem = f"has had its `max_requests` open for {self._seconds:g} seconds (`queue_seconds`)"
        message = f"The upstream {self._upstream!r} is busy: it {problem}."
        return ApiError(503, message, code="upstream_busy", headers={"Retry-After": "1"})
