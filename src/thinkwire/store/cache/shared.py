"""A cache in PostgreSQL, where every gateway finds what any of them put."""

import time
from collections.abc import Sequence

from thinkwire.store.cache.base import STALE
from thinkwire.store.database.base import Database

# To add up the sizes reads every row, so it is done after this share of the limit was written.
_SLACK = 0.01
# About what a row and its index entry take beside the value.
_ROW_BYTES = 160
_PRUNE = f"""
    DELETE FROM shelves WHERE (shelf, key) IN (
        SELECT shelf, key FROM shelves WHERE shelf = ? AND (used <= ? OR key IN (
            SELECT key FROM (
                SELECT key, SUM(octet_length(value) + {_ROW_BYTES}) OVER (ORDER BY used DESC, key) AS filled
                FROM shelves WHERE shelf = ?
            ) AS newest WHERE filled > ?
        )) FOR UPDATE SKIP LOCKED
    )"""


class SharedCache:
    """One named cache among those in the table `shelves`, each with its own size and lifetime."""

    def __init__(self, database: Database, name: str, *, max_bytes: int, max_seconds: float) -> None:
        self._database = database
        self._name = name
        self._max_bytes = max_bytes
        self._max_seconds = max_seconds
        self._written = 0

    async def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        now = time.time()
        rows = await self._database.fetch(
            "SELECT key, used, value FROM shelves WHERE shelf = ? AND used > ? AND key = ANY(?)",
            (self._name, now - self._max_seconds, list(keys)),
        )
        if stale := [key for key, used, _ in rows if now - used > self._max_seconds * STALE]:
            await self._database.execute(
                "UPDATE shelves SET used = ? WHERE shelf = ? AND key = ANY(?)", (now, self._name, stale)
            )
        return {key: value for key, _, value in rows}

    async def put(self, key: bytes, value: bytes) -> None:
        if (size := len(value) + _ROW_BYTES) > self._max_bytes:
            return
        await self._database.execute(
            "INSERT INTO shelves (shelf, key, used, value) VALUES (?, ?, ?, ?)"
            " ON CONFLICT (shelf, key) DO UPDATE SET used = excluded.used, value = excluded.value",
            (self._name, key, time.time(), value),
        )
        self._written += size
        if self._written > self._max_bytes * _SLACK:
            await self.prune()

    async def delete(self, key: bytes) -> None:
        await self._database.execute("DELETE FROM shelves WHERE shelf = ? AND key = ?", (self._name, key))

    async def prune(self) -> None:
        self._written = 0
        oldest = time.time() - self._max_seconds
        await self._database.execute(_PRUNE, (self._name, oldest, self._name, self._max_bytes))

    def close(self) -> None:
        """The database is not its own."""
