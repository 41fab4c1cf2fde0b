"""A database as one private SQLite file, shared by the workers and used from a thread."""

import asyncio
import sqlite3
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from thinkwire.store.database.base import Database, DatabaseError, DuplicateError, Row, Step
from thinkwire.store.database.schema import Schema
from thinkwire.store.database.sqlite_file import connect, migrated

T = TypeVar("T")

_DUPLICATE = (sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE)


class SqliteDatabase(Database):
    """The file is made at the first write. If it is `durable`, each commit waits for the disk."""

    def __init__(self, path: Path, schema: Schema, *, durable: bool = False) -> None:
        self._path = path
        self._schema = schema
        self._durable = durable
        self._thread = ThreadPoolExecutor(1)
        self._connection: sqlite3.Connection | None = None
        # Reads go to this one, in memory, while the file does not exist.
        self._empty: sqlite3.Connection | None = None

    async def fetch(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        return await self._run(lambda db: db.execute(sql, params).fetchall(), writes=False)

    async def transact(self, steps: Sequence[Step]) -> None:
        await self._run(lambda db: [db.executemany(sql, rows).rowcount for sql, rows in steps])

    async def checkpoint(self) -> None:
        await self._run(lambda db: db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall())

    async def close(self) -> None:
        self._thread.shutdown()
        for connection in filter(None, (self._connection, self._empty)):
            connection.close()

    def _open_empty(self) -> sqlite3.Connection:
        self._empty = migrated(sqlite3.connect(":memory:", check_same_thread=False), self._schema)
        self._empty.execute("PRAGMA query_only = ON")
        return self._empty

    async def _run(self, work: Callable[[sqlite3.Connection], T], *, writes: bool = True) -> T:
        def transaction() -> T:
            if self._connection is None:
                if not (writes or self._path.exists()):
                    return work(self._empty or self._open_empty())
                self._connection = migrated(connect(self._path), self._schema)
                if self._durable:
                    self._connection.execute("PRAGMA synchronous = FULL")
            with self._connection:
                return work(self._connection)

        try:
            try:
                working = asyncio.get_running_loop().run_in_executor(self._thread, transaction)
            except RuntimeError:  # Python is exiting, and executors take no more work.
                return transaction()
            return await working
        except (OSError, sqlite3.Error, UnicodeEncodeError, OverflowError) as error:
            kind = DuplicateError if getattr(error, "sqlite_errorcode", 0) in _DUPLICATE else DatabaseError
            raise kind(f"Cannot use {self._path}: {error}.") from None
