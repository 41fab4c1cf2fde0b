"""A cache in SQLite or PostgreSQL whose entries are encrypted, expire, and share a size limit fairly."""

import asyncio
import time
from collections.abc import Sequence
from pathlib import Path

from thinkwire.core.errors import ThinkwireError
from thinkwire.store.cache.base import CONFLICT
from thinkwire.store.database.base import Database, Row
from thinkwire.store.database.schema import Schema
from thinkwire.store.encryption import Cipher

FILE_SCHEMA = Schema(Path(__file__).parent / "migrations")

# A read updates `used` only after this share of the lifetime, so that most reads write nothing.
_RENEW_AFTER = 0.01
# Adding up the sizes reads the whole index, so it is done each time this share of the limit was written.
_CHECK_AFTER = 0.01
# Eviction sorts every row, so it frees more than is needed and runs seldom.
_EVICT_TO = 0.95
# About what a row and its index entries take beside the value.
_ROW_BYTES = 200
# This is below SQLite's limit on a statement's parameters.
_BATCH = 500
# A plain row can have megabytes, and a transaction in PostgreSQL has only seconds.
_PLAIN_BATCH = 32

_INSERT = "INSERT INTO cache_entries AS old (id, cache, owner, used, size, value) VALUES (?, ?, ?, ?, ?, ?)"
# Equal values have equal ciphertexts, so the database can detect a conflict between workers atomically.
_PUT = f"""
{_INSERT} ON CONFLICT (id) DO UPDATE SET used = excluded.used, size = excluded.size,
value = CASE WHEN old.value = excluded.value OR old.used <= ? THEN excluded.value ELSE ? END
"""
_SIZES = "SELECT CAST(SUM(size) AS BIGINT) FROM cache_entries WHERE cache = ? GROUP BY owner"
_EXPIRED = "SELECT id FROM cache_entries WHERE cache = ? AND used <= ?"
# An entry's depth is the size of its owner's entries that were used since. Evicting the deepest first takes
# from the owner who holds the most, and from that owner the least recently used.
_OVER_LIMIT = """
SELECT id FROM (
    SELECT id, SUM(size) OVER (ORDER BY depth, used DESC, id) AS filled FROM (
        SELECT id, used, size, SUM(size) OVER (PARTITION BY owner ORDER BY used DESC, id) AS depth
        FROM cache_entries WHERE cache = ?
    ) AS by_owner
) AS ranked WHERE filled > CAST(? AS BIGINT)
"""


class EncryptedCache:
    """Keys are never stored. To find or decrypt an entry takes both its key and the gateway's secret."""

    def __init__(
        self, database: Database, name: str, cipher: Cipher, *, max_bytes: int, max_seconds: float
    ) -> None:
        self._database = database
        self._name = name
        self._cipher = cipher
        self._max_bytes = max_bytes
        self._max_seconds = max_seconds
        self._unchecked_bytes = 0
        self._upgraded, self._upgrading = False, asyncio.Lock()

    async def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        if not self._upgraded:
            await self._upgrade()
        by_id, now = {self._cipher.digest(key): key for key in keys}, time.time()
        ids, rows = list(by_id), list[Row]()
        for start in range(0, len(ids), _BATCH):
            batch = ids[start : start + _BATCH]
            marks = ", ".join("?" * len(batch))
            query = f"SELECT id, used, value FROM cache_entries WHERE used > ? AND id IN ({marks})"
            rows += await self._database.fetch(query, (now - self._max_seconds, *batch))
        if stale := [(now, id) for id, used, _ in rows if now - used > self._max_seconds * _RENEW_AFTER]:
            await self._write("UPDATE cache_entries SET used = ? WHERE id = ?", stale)
        return {by_id[id]: value and self._cipher.decrypt(by_id[id], value) for id, _, value in rows}

    async def put(self, owner: bytes, keys: Sequence[bytes], value: bytes) -> None:
        now, size = time.time(), (len(value) + _ROW_BYTES) * len(keys)
        self._unchecked_bytes += size
        must_evict = self._unchecked_bytes > self._max_bytes * _CHECK_AFTER and await self._overflows(size)
        rows = [_row(self._cipher, self._name, owner, key, now, value) for key in keys]
        await self._write(_PUT, [(*row, now - self._max_seconds, CONFLICT) for row in rows])
        if must_evict:
            await self.prune()

    async def delete(self, keys: Sequence[bytes]) -> None:
        await self._erase([(self._cipher.digest(key),) for key in keys])

    async def prune(self) -> None:
        """Remove what has expired, and what does not fit."""
        database = self._database
        await self._upgrade()
        await self._erase(await database.fetch(_EXPIRED, (self._name, time.time() - self._max_seconds)))
        if sum(await self._sizes()) > self._max_bytes:
            await self._erase(
                await database.fetch(_OVER_LIMIT, (self._name, int(self._max_bytes * _EVICT_TO)))
            )

    async def _overflows(self, size: int) -> bool:
        """Whether `size` more bytes exceed the limit. It raises if they would themselves be evicted."""
        self._unchecked_bytes = 0
        held = await self._sizes()
        if sum(held) + size <= self._max_bytes:
            return False
        # Eviction leaves each owner as much as the new entry takes before it keeps that entry. Small
        # entries are always admitted, since among very many owners it is then the oldest that go.
        kept = size + sum(min(one, size) for one in held)
        if size > self._max_bytes * _CHECK_AFTER and kept > self._max_bytes * _EVICT_TO:
            raise ThinkwireError(f"Its {size:,} bytes exceed one key's share of `max_megabytes`.")
        return True

    async def _sizes(self) -> list[int]:
        return [size for (size,) in await self._database.fetch(_SIZES, (self._name,))]

    async def _erase(self, ids: list[Row]) -> None:
        if ids:
            await self._write("DELETE FROM cache_entries WHERE id = ?", ids)
            await self._database.checkpoint()

    async def _write(self, sql: str, rows: list[Row]) -> None:
        """Every gateway locks rows in the same order, so that none can deadlock."""
        rows.sort()
        for start in range(0, len(rows), _BATCH):
            await self._database.transact([(sql, rows[start : start + _BATCH])])

    async def _upgrade(self) -> None:
        async with self._upgrading:
            await encrypt_plain_rows(self._database, self._name, self._cipher)
            self._upgraded = True


async def encrypt_plain_rows(database: Database, name: str, cipher: Cipher) -> None:
    """Move what releases before 0.2.0 stored in the clear. Its owners are unknown, and count as one."""
    query = f"SELECT shelf, key, used, value FROM shelves WHERE shelf IN (?, '') LIMIT {_PLAIN_BATCH}"
    moved = False
    while rows := await database.fetch(query, (name,)):
        encrypted = sorted(_row(cipher, name, b"", key, used, value) for _, key, used, value in rows)
        await database.transact(
            [
                (f"{_INSERT} ON CONFLICT DO NOTHING", encrypted),
                ("DELETE FROM shelves WHERE shelf = ? AND key = ?", sorted(row[:2] for row in rows)),
            ]
        )
        moved = True
    if moved:
        await database.checkpoint()


def _row(cipher: Cipher, name: str, owner: bytes, key: bytes, used: float, value: bytes) -> Row:
    size = len(value) + _ROW_BYTES
    return cipher.digest(key), name, cipher.digest(owner)[:8], used, size, cipher.encrypt(key, value)
