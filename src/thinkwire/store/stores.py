"""The stores of one worker, opened and closed together."""

import asyncio
import logging
import secrets
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from thinkwire.config.settings import CacheSettings, Settings
from thinkwire.core.errors import ThinkwireError
from thinkwire.core.home import home
from thinkwire.store.cache.base import Cache
from thinkwire.store.cache.encrypted import FILE_SCHEMA, EncryptedCache
from thinkwire.store.database.base import Database, DatabaseError, NewerSchemaError
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.database.sqlite import SqliteDatabase
from thinkwire.store.encryption import Cipher

_PRUNE_SECONDS = 3600
# One each to write, to replay or prune, and to report.
_LEDGER_CONNECTIONS = 3


@dataclass
class Stores:
    """A cache is None where the user has turned it off."""

    thinking: Cache | None
    responses: Cache | None
    seal: Cipher
    database: Database
    # The same database on connections of its own, so that a locked or slow ledger holds up nothing else.
    ledger: Database


@asynccontextmanager
async def open_stores(settings: Settings) -> AsyncIterator[Stores]:
    async with AsyncExitStack() as stack:
        database = open_database_for(settings.database_url)
        stack.push_async_callback(database.close)
        ledger = open_database_for(settings.database_url, _LEDGER_CONNECTIONS)
        stack.push_async_callback(ledger.close)
        try:
            await database.fetch("SELECT 1")  # The first statement runs the migrations.
        except DatabaseError as error:
            # A file that is locked or unreadable may recover. Until then, nobody is served.
            if settings.database_url or isinstance(error, NewerSchemaError):
                raise
        cipher = await cipher_for(settings, database)

        def open_cache(name: str, limits: CacheSettings) -> Cache | None:
            place = database
            if not settings.database_url:
                place = SqliteDatabase(home() / f"{name}.sqlite3", FILE_SCHEMA)
                stack.push_async_callback(place.close)
            size, age = limits.max_megabytes * 2**20, limits.max_days * 86400
            cache = EncryptedCache(place, name, cipher, max_bytes=size, max_seconds=age)
            stack.callback(asyncio.create_task(_keep_pruned(cache)).cancel)
            return cache if limits.store else None

        thinking = open_cache("thinking", settings.carry)
        yield Stores(thinking, open_cache("responses", settings.responses), cipher, database, ledger)


async def cipher_for(settings: Settings, database: Database) -> Cipher:
    secret = settings.secret or (await shared_secret(database) if settings.database_url else None)
    return Cipher(secret, home() / "secret")


async def shared_secret(database: Database, proposed: str | None = None) -> str:
    """Return the secret that gateways share through PostgreSQL. The first one to ask sets it."""
    # It reads first, since a command may have a role that cannot write.
    while not (rows := await database.fetch("SELECT value FROM secrets WHERE name = 'seal'")):
        await database.execute(
            "INSERT INTO secrets (name, value) VALUES ('seal', ?) ON CONFLICT DO NOTHING",
            (proposed or secrets.token_hex(32),),
        )
    return str(rows[0][0])


async def _keep_pruned(cache: EncryptedCache) -> None:
    """Entries must also expire on a gateway that is idle, and in a cache that has been turned off."""
    while True:
        try:
            await cache.prune()
        except ThinkwireError as error:
            logging.getLogger("thinkwire").warning("%s", error)
        await asyncio.sleep(_PRUNE_SECONDS)
