"""Cache the results of upstream lookups for a limited time."""

import asyncio
import time
from collections.abc import Callable, Coroutine, Hashable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

T = TypeVar("T")

# A lookup that keeps failing must not delay every request. After the first of these times, each retry waits
# as long as the lookup has been failing, up to the second.
_BACKOFF_AFTER_SECONDS = 1
_MAX_BACKOFF_SECONDS = 30


@dataclass
class _Entry(Generic[T]):
    task: asyncio.Task[T] | None = None
    expires: float = 0
    last_known: T | None = None
    failing_since: float | None = None


class Memo(Generic[T]):
    """A bounded TTL cache.

    Concurrent callers share one lookup, and exceptions are not cached. A value for which `is_known` is false
    comes from a failed lookup: the last known value, if any, is returned instead, and the lookup is retried.
    """

    def __init__(
        self, seconds: float, size: int = 256, is_known: Callable[[T], bool] = lambda value: True
    ) -> None:
        self._seconds, self._size, self._is_known = seconds, size, is_known
        self._entries: dict[Hashable, _Entry[T]] = {}

    async def get(self, key: Hashable, make: Callable[[], Coroutine[Any, Any, T]]) -> T:
        entry = self._entries.get(key) or _Entry()
        task = entry.task
        if task is None or (task.done() and time.monotonic() >= entry.expires):
            self._entries.pop(key, None)
            if len(self._entries) >= self._size:
                del self._entries[next(iter(self._entries))]
            self._entries[key] = entry
            task = entry.task = asyncio.create_task(self._refresh(entry, make))
            task.add_done_callback(lambda done: self._forget_failure(key, done))
        # Shielded, so that one cancelled caller does not cancel the lookup for the others.
        return task.result() if task.done() else await asyncio.shield(task)

    async def _refresh(self, entry: _Entry[T], make: Callable[[], Coroutine[Any, Any, T]]) -> T:
        began = time.monotonic()
        value = await make()
        now = time.monotonic()
        if self._is_known(value):
            entry.last_known, entry.failing_since, entry.expires = value, None, now + self._seconds
            return value
        entry.failing_since = entry.failing_since or began
        if (failing_for := now - entry.failing_since) > _BACKOFF_AFTER_SECONDS:
            entry.expires = now + min(failing_for, _MAX_BACKOFF_SECONDS)
        return value if entry.last_known is None else entry.last_known

    def _forget_failure(self, key: Hashable, task: asyncio.Task[T]) -> None:
        if task.cancelled() or task.exception():
            self._entries.pop(key, None)
