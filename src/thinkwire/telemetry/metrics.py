"""Gather a worker's finished requests into batches for Prometheus."""

import asyncio
from collections.abc import Callable
from functools import cached_property
from typing import Protocol

from thinkwire.core.record import Record
from thinkwire.telemetry.series import Batch, Series

_BATCH_SECONDS = 0.25


class Counts(Protocol):
    """Where a worker's batches are added up."""

    def count(self, batch: Batch) -> None: ...

    async def page(self) -> bytes: ...


class Metrics:
    """Batches this worker's records. With several workers, `counts` is replaced by a link to the parent."""

    def __init__(self) -> None:
        self.counts: Counts = _OwnCounts()
        self.replicas: Callable[[], dict[tuple[str, str], bool]] = dict
        self._running: set[str] = set()
        self._finished: list[Record] = []
        self._timer: asyncio.TimerHandle | None = None

    def begin(self, record: Record) -> None:
        self._running.add(record.id)
        self.flush_soon()

    def observe(self, record: Record) -> None:
        self._running.discard(record.id)
        self._finished.append(record)
        self.flush_soon()

    async def page(self) -> bytes:
        """This worker's figures are current. Another's are at most one batch old."""
        self._flush()
        return await self.counts.page()

    def flush_soon(self) -> None:
        if self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_BATCH_SECONDS, self._flush)

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()
            self._timer = None

    def _flush(self) -> None:
        self.close()
        finished, self._finished = self._finished, []
        self.counts.count(Batch(finished, len(self._running), self.replicas()))


class _OwnCounts:
    def count(self, batch: Batch) -> None:
        self._series.add(batch)

    async def page(self) -> bytes:
        return await asyncio.to_thread(self._series.page)

    @cached_property
    def _series(self) -> Series:
        return Series()
