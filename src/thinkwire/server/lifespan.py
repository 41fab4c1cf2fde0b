"""Put a worker's parts together. They are closed in reverse, after the last reply has drained."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack

from thinkwire.config.settings import CacheSettings, Settings
from thinkwire.core.home import home
from thinkwire.pipeline.router import Router
from thinkwire.server.answer_now import RunningReplies
from thinkwire.server.auth.access import guard
from thinkwire.server.services import Services
from thinkwire.server.telemetry import attach_telemetry
from thinkwire.store.cache.base import Cache
from thinkwire.store.cache.file import FileCache
from thinkwire.store.cache.shared import SharedCache
from thinkwire.store.database.base import Database
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.encryption import Cipher
from thinkwire.store.ledger import Ledger
from thinkwire.store.stores import Stores, shared_secret


async def assemble(
    stack: AsyncExitStack, settings: Settings, router: Router, sibling_ports: Sequence[int]
) -> Services:
    database = open_database_for(settings.database_url)
    stack.push_async_callback(database.close)
    stores = await _open_stores(settings, database)
    stack.callback(stores.close)
    ledger = Ledger(database, home() / "backlog")
    stack.push_async_callback(ledger.close)
    stack.callback(asyncio.create_task(stores.keep_pruned()).cancel)
    services = Services(settings, router, stores, RunningReplies(sibling_ports))
    stack.push_async_callback(lambda: services.router.close())
    services.observers.append(ledger.add)
    attach_telemetry(stack, services)
    await guard(stack, services)
    return services


async def _open_stores(settings: Settings, database: Database) -> Stores:
    def cache(name: str, limits: CacheSettings) -> Cache | None:
        if not limits.store:
            return None
        size, age = limits.max_megabytes * 2**20, limits.max_days * 86400
        if settings.database_url:
            return SharedCache(database, name, max_bytes=size, max_seconds=age)
        return FileCache(home() / f"{name}.sqlite3", max_bytes=size, max_seconds=age)

    secret = settings.secret
    if settings.database_url:
        await database.fetch("SELECT 1")  # It migrates, and a wrong URL stops the start.
        secret = secret or await shared_secret(database)
    seal = Cipher(secret, home() / "secret")
    return Stores(cache("thinking", settings.carry), cache("responses", settings.responses), seal, database)
