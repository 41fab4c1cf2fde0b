"""Put a worker's parts together. They are closed in reverse, after the last reply has drained."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from thinkwire.config.settings import CacheSettings, Settings
from thinkwire.core.home import home
from thinkwire.embedded.state import EngineHandle
from thinkwire.pipeline.router import Router
from thinkwire.reasoning.count.vocabulary import Vocabulary
from thinkwire.server.auth.access import guard
from thinkwire.server.services import Services
from thinkwire.store.cache.base import Cache
from thinkwire.store.cache.file import FileCache
from thinkwire.store.cache.shared import SharedCache
from thinkwire.store.database.base import Database, DatabaseError, NewerSchemaError
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.encryption import Cipher
from thinkwire.store.ledger import Ledger
from thinkwire.store.retention import keep_pruned
from thinkwire.store.stores import Stores, shared_secret
from thinkwire.telemetry.logs import Log
from thinkwire.telemetry.observer import Telemetry

# One each to write, to replay or prune, and to report.
_LEDGER_CONNECTIONS = 3


@asynccontextmanager
async def open_services(
    settings: Settings,
    engine: EngineHandle | None,
    vocabularies: Mapping[str, Vocabulary],
    lines: Log | None = None,
    *,
    hosted: bool = False,
) -> AsyncIterator[Services]:
    """`lines` is given only by a process that does nothing but serve.

    With `hosted`, another program's server runs the app, in any number of workers.
    """
    async with AsyncExitStack() as stack:
        database = open_database_for(settings.database_url)
        stack.push_async_callback(database.close)
        for_ledger = open_database_for(settings.database_url, _LEDGER_CONNECTIONS)
        stack.push_async_callback(for_ledger.close)
        stores = await _open_stores(settings, database, for_ledger)
        stack.callback(stores.close)
        ledger = Ledger(for_ledger, home() / "backlog")
        stack.push_async_callback(ledger.close)
        stack.callback(asyncio.create_task(stores.keep_pruned()).cancel)
        if settings.ledger.max_days:
            stack.callback(asyncio.create_task(keep_pruned(for_ledger, settings.ledger.max_days)).cancel)
        telemetry = Telemetry(settings.otlp_endpoint, lines)
        stack.push_async_callback(telemetry.close)
        router = Router(settings, engine, vocabularies)
        services = Services(settings, router, stores, ledger, telemetry, [ledger.add, *telemetry.observers])
        stack.push_async_callback(lambda: services.router.close())
        await guard(stack, services, hosted=hosted)
        stack.callback(asyncio.create_task(services.warn_of_config()).cancel)
        yield services


async def _open_stores(settings: Settings, database: Database, ledger: Database) -> Stores:
    def cache(name: str, limits: CacheSettings) -> Cache | None:
        if not limits.store:
            return None
        size, age = limits.max_megabytes * 2**20, limits.max_days * 86400
        if settings.database_url:
            return SharedCache(database, name, max_bytes=size, max_seconds=age)
        return FileCache(home() / f"{name}.sqlite3", max_bytes=size, max_seconds=age)

    try:
        await database.fetch("SELECT 1")  # It migrates.
    except DatabaseError as error:
        # A file that is locked or unreadable may mend. Until then, nobody is served.
        if settings.database_url or isinstance(error, NewerSchemaError):
            raise
    secret = settings.secret or (await shared_secret(database) if settings.database_url else None)
    seal = Cipher(secret, home() / "secret")
    return Stores(
        cache("thinking", settings.carry), cache("responses", settings.responses), seal, database, ledger
    )
