"""Accept records without blocking, and write each to the database or the disk within a second."""

import asyncio
import logging
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from thinkwire.core.record import Record
from thinkwire.store.backlog import Backlog
from thinkwire.store.batch import unauthenticated_group, write_batch, write_unauthenticated
from thinkwire.store.database.base import Database, DatabaseError
from thinkwire.store.encryption import Cipher
from thinkwire.store.private import encrypted
from thinkwire.store.storable import storable

log = logging.getLogger("thinkwire")

# At worst a record waits for the previous write, the batching interval and its own write: 0.8 s.
_BATCH_SECONDS = 0.2
_WRITE_SECONDS = 0.3
_RETRY_SECONDS = 1
_CLOSE_SECONDS = 3
_MAX_BATCH = 1000


class Ledger:
    """It works in the background from when it is made until `close`."""

    def __init__(
        self, database: Database, backlog_folder: Path, cipher: Cipher, *, keeps_messages: bool = True
    ) -> None:
        self._database = database
        self._encrypted = partial(encrypted, cipher=cipher, keeps_message=keeps_messages)
        self._backlog = Backlog(backlog_folder)
        self._pending: list[Record] = []
        self._unauthenticated = Counter[tuple[Any, ...]]()
        # While the database is unavailable, batches go straight to the backlog.
        self._unavailable = False
        self._arrived, self._closing, self._flushing = asyncio.Event(), asyncio.Event(), asyncio.Lock()
        self._writing = asyncio.create_task(self._keep_writing())
        self._replaying = asyncio.create_task(self._keep_replaying())

    def add(self, record: Record) -> None:
        self._pending.append(record)
        self._arrived.set()

    def count(self, record: Record) -> None:
        """A request without a valid key is only counted, so that it cannot fill the ledger."""
        if record.outcome == "error":
            self._unauthenticated[unauthenticated_group(record)] += 1
            self._arrived.set()

    async def flush(self) -> None:
        """Write what has been added, without waiting for a larger batch."""
        async with self._flushing:
            records, self._pending = self._pending, []
            for start in range(0, len(records), _MAX_BATCH):
                try:
                    await self._write_or_backlog(
                        [self._encrypted(storable(one)) for one in records[start : start + _MAX_BATCH]]
                    )
                except Exception:  # Otherwise one fault would end the ledger, and memory would fill.
                    log.exception("A batch of the ledger is lost")
            unauthenticated, self._unauthenticated = self._unauthenticated, Counter()
            if unauthenticated and not self._unavailable:
                with suppress(DatabaseError, TimeoutError):
                    async with asyncio.timeout(_WRITE_SECONDS):
                        await write_unauthenticated(self._database, unauthenticated)

    async def close(self) -> None:
        self._closing.set()
        self._arrived.set()
        await asyncio.wait([self._writing])
        await self.flush()  # An event loop that is shutting down may have cancelled that task.
        self._replaying.cancel()
        await asyncio.wait([self._replaying])
        try:
            async with asyncio.timeout(_CLOSE_SECONDS):
                await self._backlog.replay(self._write)
        except (DatabaseError, OSError):
            log.warning("The ledger has a backlog. The next gateway to start in this home writes it.")
        self._backlog.close()

    async def _keep_writing(self) -> None:
        while self._pending or self._unauthenticated or not self._closing.is_set():
            await self._arrived.wait()
            with suppress(TimeoutError):
                await asyncio.wait_for(self._closing.wait(), _BATCH_SECONDS)
            if not self._closing.is_set():
                self._arrived.clear()
            await self.flush()

    async def _write_or_backlog(self, batch: Sequence[Record]) -> None:
        if not self._unavailable:
            with suppress(DatabaseError, TimeoutError):
                async with asyncio.timeout(_WRITE_SECONDS):
                    return await self._write(batch)
        await self._backlog.add(batch)
        self._unavailable = True
        return None

    async def _keep_replaying(self) -> None:
        warned = False
        while True:
            try:
                await self._backlog.replay(self._write)
                self._unavailable = warned = False
            except (DatabaseError, OSError) as error:
                if not warned:
                    log.warning("The ledger's records are kept until they can be written. %s", error)
                warned = True
            await asyncio.sleep(_RETRY_SECONDS)

    async def _write(self, batch: Sequence[Record]) -> None:
        await write_batch(self._database, batch)
        self._unavailable = False
