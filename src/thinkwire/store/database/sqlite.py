"""The database as one private SQLite file, shared by the workers and used from a thread."""

import asyncio
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

from thinkwire.store.database.base import Database, DatabaseError, DuplicateError, Row, Step
from thinkwire.store.database.schema import VERSION_QUERY, upgrade_script
from thinkwire.store.database.sqlite_file import connect

T = TypeVar("T")

_DUPLICATE = (sqlite3.SQLITE_CONSTRAINT_PRIMARYKEY, sqlite3.SQLITE_CONSTRAINT_UNIQUE)


class SqliteDatabase(Database):
    """The file is made at the first write."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._thread = ThreadPoolExecutor(1)
        self._connection: sqlite3.Connection | None = None

    async def fetch(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        return await self._run(lambda db: db.execute(sql, params).fetchall(), writes=False)

    async def execute(self, sql: str, params: Sequence[Any] = ()) -> None:
        await self._run(lambda db: db.execute(sql, params).close())

    async def transact(self, steps: Sequence[Step]) -> None:
        await self._run(lambda db: [db.executemany(sql, rows).rowcount for sql, rows in steps])

    async def close(self) -> None:
        self._thread.shutdown()
        if self._connection:
            self._connection.close()

    async def _run(self, work: Callable[[sqlite3.Connection], T], *, writes: bool = True) -> T:
        def transaction() -> T:
            if self._connection is None:
                if not (writes or self._path.exists()):
                    with closing(_migrated(sqlite3.connect(":memory:"))) as empty:
                        empty.execute("PRAGMA query_only = ON")
                        return work(empty)
                self._connection = _migrated(connect(self._path))
                # A power cut must not undo a revocation, or lose a batch whose backlog file is already gone.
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


def _migrated(db: sqlite3.Connection) -> sqlite3.Connection:
    try:
        if upgrade_script("sqlite", _version(db)):
            with db:
                # Of workers that start together, the later ones find nothing to do.
                db.execute("BEGIN IMMEDIATE")
                for statement in _statements(upgrade_script("sqlite", _version(db))):
                    db.execute(statement)
    except BaseException:
        db.close()
        raise
    return db


def _statements(script: str) -> Iterator[str]:
    """`executescript` would commit first, and so give up the lock."""
    statement = ""
    for piece in script.split(";"):
        statement += f"{piece};"
        if sqlite3.complete_statement(statement):
            yield statement
            statement = ""


def _version(db: sqlite3.Connection) -> str | None:
    if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'alembic_version'").fetchall():
        return str(db.execute(VERSION_QUERY).fetchall()[0][0])
    return None
