"""The database on a PostgreSQL server, shared by several gateways."""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import lru_cache
from itertools import count
from typing import Any
from urllib.parse import parse_qsl

import asyncpg

from thinkwire.core.errors import ConfigError
from thinkwire.store.database.base import Database, DatabaseError, DuplicateError, Row, Step
from thinkwire.store.database.schema import MAIN, VERSION_QUERY

_CONNECT_SECONDS = 2
_STATEMENT_SECONDS = 5
_CANCEL_SECONDS = 1
# After a timeout, calls fail at once for this long, so that requests do not pile up on a hung server.
_COOLDOWN_SECONDS = 2
_MIGRATION_LOCK = int.from_bytes(b"thinkwir")
# The server's own timeouts hold when a gateway is frozen. They are LOCAL, since a pooler shares sessions.
_BEGIN = """
    BEGIN; SET LOCAL application_name = 'thinkwire write'; SET LOCAL lock_timeout = '3s';
    SET LOCAL idle_in_transaction_session_timeout = '2s'; SET LOCAL statement_timeout = '4s'
"""
# None of those timeouts runs between the messages of one statement. So a gateway that has waited for a lock
# terminates any writer that is frozen there.
_END_FROZEN = """
    ROLLBACK; SELECT pg_terminate_backend(pid) FROM pg_stat_activity
    WHERE application_name = 'thinkwire write' AND usename = current_user AND datname = current_database()
    AND wait_event = 'ClientRead' AND state_change < now() - interval '2s'
"""
_HAS_VERSION = """
    SELECT true FROM pg_tables WHERE tablename = 'alembic_version'
    AND schemaname = ANY(current_schemas(false))
"""
# Behind a pooler such as PgBouncer, a named statement would be left on another client's connection.
_OPTIONS = {"timeout": _CONNECT_SECONDS, "statement_cache_size": 0}
# asyncpg implements neither safeguard. As in libpq, the variable applies if the URL lacks the parameter.
_SAFEGUARDS = {"channel_binding": "PGCHANNELBINDING", "gssencmode": "PGGSSENCMODE"}
# These are for libpq or Prisma. asyncpg would send them to the server as settings, which it refuses.
_NOT_SETTINGS = re.compile(
    r"(channel_binding|connect_timeout|gssencmode|keepalives\w*|pgbouncer|connection_limit|pool_timeout)="
)


class PostgresDatabase(Database):
    """A small pool of connections. No statement waits long for a server that is down or unresponsive."""

    def __init__(self, url: str, connections: int) -> None:
        self._url, self._connections = _for_asyncpg(url), connections
        self._dropping: set[asyncio.Task[None]] = set()
        self._pool: Any = None
        self._opening = asyncio.Lock()
        self._cooldown_until = 0.0

    async def fetch(self, sql: str, params: Sequence[Any] = ()) -> list[Row]:
        async with self._connection() as connection:
            return [tuple(row) for row in await connection.fetch(_numbered(sql), *params)]

    async def transact(self, steps: Sequence[Step]) -> None:
        async with self._connection() as connection:
            # Not `connection.transaction()`, whose ROLLBACK would wait for an unresponsive server.
            await connection.execute(_BEGIN)
            try:
                for sql, rows in steps:
                    if rows:
                        await connection.executemany(_numbered(sql), rows)
            except asyncpg.LockNotAvailableError:
                await connection.execute(_END_FROZEN)
                raise
            await connection.execute("COMMIT")

    async def checkpoint(self) -> None:
        """The server manages its own log, and reclaims deleted rows when it vacuums."""

    async def close(self) -> None:
        if self._dropping:
            await asyncio.wait(self._dropping)
        if self._pool:
            self._pool.terminate()

    @asynccontextmanager
    async def _connection(self) -> AsyncIterator[Any]:
        """A connection that saw any failure is dropped, which also rolls its transaction back."""
        timed_out = DatabaseError("PostgreSQL (`database_url`) did not answer in time.")
        if time.monotonic() < self._cooldown_until:
            raise timed_out
        try:
            pool = self._pool or await self._open()
            async with asyncio.timeout(_STATEMENT_SECONDS):
                connection = await pool.acquire()
                try:
                    yield connection
                except BaseException:
                    self._dropping.add(dropping := asyncio.create_task(_drop(pool, connection)))
                    dropping.add_done_callback(self._dropping.discard)
                    raise
                await pool.release(connection)
        except TimeoutError:
            self._cooldown_until = time.monotonic() + _COOLDOWN_SECONDS
            raise timed_out from None
        except (OSError, asyncpg.PostgresError, asyncpg.InterfaceError, asyncpg.InternalClientError) as error:
            kind = DuplicateError if isinstance(error, asyncpg.UniqueViolationError) else DatabaseError
            raise kind(f"Cannot use PostgreSQL (`database_url`): {_cause(error)}.") from None

    async def _open(self) -> Any:
        async with self._opening:
            if self._pool is None:
                try:
                    connection = await asyncpg.connect(self._url, **_OPTIONS)
                except (ValueError, OverflowError, IndexError):
                    # The driver's message may quote a part of the password.
                    raise DatabaseError(
                        "`database_url` is not a valid URL. Percent-encode any @, /, ? or # in its password."
                    ) from None
                try:
                    await _migrate(connection)
                finally:
                    connection.terminate()
                self._pool = await asyncpg.create_pool(
                    self._url, min_size=0, max_size=self._connections, reset=_keep_as_is, **_OPTIONS
                )
        return self._pool


async def _drop(pool: Any, connection: Any) -> None:
    """A graceful close cancels the statement. One that waits for a lock would outlive a mere disconnect."""
    with suppress(Exception):  # The driver then aborts the connection, or has lost it already.
        await connection.close(timeout=_CANCEL_SECONDS)
    await pool.release(connection)


async def _migrate(connection: Any) -> None:
    if MAIN.upgrade_script("postgresql", await _version(connection)):
        # Of gateways that start together, the later ones find nothing to do.
        await connection.execute(
            "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '10s';"
            f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK});"
            # It may take any time. But while it waits for a table, so does everyone else.
            "SET LOCAL lock_timeout = '10s'"
        )
        await connection.execute(MAIN.upgrade_script("postgresql", await _version(connection)) + "\n;COMMIT")


async def _version(connection: Any) -> int:
    """The table is looked for first, since an error would end the transaction."""
    if not await connection.fetchval(_HAS_VERSION, timeout=_STATEMENT_SECONDS):
        return 0
    return int(await connection.fetchval(VERSION_QUERY, timeout=_STATEMENT_SECONDS))


def _for_asyncpg(url: str) -> str:
    place, mark, query = url.partition("?")
    given = dict(parse_qsl(query))
    for name, variable in _SAFEGUARDS.items():
        if given.get(name, os.environ.get(variable, "prefer")) not in ("prefer", "disable"):
            raise ConfigError(
                f"The PostgreSQL driver cannot enforce `{name}`. Remove it from `database_url` or "
                f"{variable}, and use `sslmode=verify-full` to verify the server."
            )
    return place + mark + "&".join(pair for pair in query.split("&") if not _NOT_SETTINGS.match(pair))


async def _keep_as_is(connection: Any) -> None:
    """No statement changes a connection's settings, so the pool's round trip to reset them is saved."""


def _cause(error: Exception) -> str:
    """The server's further lines may quote a row."""
    return str(error).partition("\n")[0].rstrip(".") or type(error).__name__


@lru_cache
def _numbered(sql: str) -> str:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", sql)
