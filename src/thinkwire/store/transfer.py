"""Copy what a home's SQLite files hold into PostgreSQL. The files stay, and the copy can be run again."""

from collections.abc import AsyncIterator

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.home import home
from thinkwire.store.cache.encrypted import FILE_SCHEMA, encrypt_plain_rows
from thinkwire.store.database.base import Database, Row, Step
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.database.sqlite import SqliteDatabase
from thinkwire.store.encryption import Cipher
from thinkwire.store.keys import list_keys
from thinkwire.store.stores import shared_secret

_SUMS = ("usage", "endings", "lengths", "outcomes", "early_stops", "replies", "repairs")
_LEDGER = ("ledger", *(f"daily_{name}" for name in _SUMS))
# A row can have megabytes, and a transaction in PostgreSQL has only seconds.
_BATCH = 200


async def copy_home(target: Database, secret: str | None) -> int:
    """Return the number of keys. They arrive last and with their spending, so that no limit is lifted."""
    async with open_database_for(None) as source:
        if not (keys := await list_keys(source)):
            raise ThinkwireError(f"There are no keys in {home()}. Set THINKWIRE_HOME to the gateway's home.")
        present = {key.name: key.owner for key in await list_keys(target)}
        if taken := [key.name for key in keys if present.get(key.name, key.owner) != key.owner]:
            raise ThinkwireError(f"Nothing was copied: PostgreSQL has other keys named {', '.join(taken)}.")
        for table in _LEDGER:
            await _copy(source, table, target)
        for name in ("thinking", "responses"):
            async with SqliteDatabase(home() / f"{name}.sqlite3", FILE_SCHEMA) as cache:
                await encrypt_plain_rows(cache, name, Cipher(secret, home() / "secret"))
                await _copy(cache, "cache_entries", target)
        await target.transact(
            [step for table in ("keys", "spending") async for step in _inserts(source, table)]
        )
    return len(keys)


async def copy_secret(target: Database) -> bool:
    """Return False if gateways on PostgreSQL already use another secret than this home."""
    file = home() / "secret"
    secret = file.read_text().strip() if file.exists() else None
    return secret is None or await shared_secret(target, secret) == secret


async def _copy(source: Database, table: str, target: Database) -> None:
    async for step in _inserts(source, table):
        await target.transact([step])


async def _inserts(source: Database, table: str) -> AsyncIterator[Step]:
    """Yield the table's rows in batches, in the order of its primary key."""
    columns = await source.fetch("SELECT name, type, pk FROM pragma_table_info(?)", (table,))
    names, marks = ", ".join(name for name, _, _ in columns), ", ".join("?" * len(columns))
    places = sorted((at for at, column in enumerate(columns) if column[2]), key=lambda at: columns[at][2])
    key = ", ".join(columns[at][0] for at in places)
    insert = f"INSERT INTO {table} ({names}) VALUES ({marks}) ON CONFLICT DO NOTHING"

    def with_booleans(row: Row) -> list[object]:
        """SQLite returns a boolean as a number, which PostgreSQL refuses."""
        values = zip(columns, row, strict=True)
        return [bool(one) if kind == "BOOLEAN" and one is not None else one for (_, kind, _), one in values]

    where, last = "", list[object]()
    while rows := await source.fetch(
        f"SELECT {names} FROM {table} {where} ORDER BY {key} LIMIT {_BATCH}", last
    ):
        yield insert, list(map(with_booleans, rows))
        where, last = f"WHERE ({key}) > ({', '.join('?' * len(places))})", [rows[-1][at] for at in places]
