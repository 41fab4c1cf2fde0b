"""Put a worker's parts together. They are closed in reverse, after the last reply has drained."""

import asyncio
from collections.abc import Sequence
from contextlib import AsyncExitStack

from thinkwire.core.home import home
from thinkwire.gateway.access import guard
from thinkwire.gateway.answer_now import RunningReplies
from thinkwire.gateway.router import Router
from thinkwire.gateway.services import Services
from thinkwire.gateway.settings import Settings, ShelfSettings
from thinkwire.gateway.telemetry.attach import attach_telemetry
from thinkwire.store.connect import open_database_for
from thinkwire.store.file_shelf import FileShelf
from thinkwire.store.ledger import Ledger
from thinkwire.store.seal import Seal
from thinkwire.store.shared_shelf import SharedShelf
from thinkwire.store.shelf import Shelf
from thinkwire.store.sql import Database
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
    def shelf(name: str, limits: ShelfSettings) -> Shelf | None:
        if not limits.store:
            return None
        size, age = limits.max_megabytes * 2**20, limits.max_days * 86400
        if settings.database_url:
            return SharedShelf(database, name, max_bytes=size, max_seconds=age)
        return FileShelf(home() / f"{name}.sqlite3", max_bytes=size, max_seconds=age)

    secret = settings.secret
    if settings.database_url:
        await database.fetch("SELECT 1")  # It migrates, and a wrong URL stops the start.
        secret = secret or await shared_secret(database)
    seal = Seal(secret, home() / "secret")
    return Stores(shelf("thinking", settings.carry), shelf("responses", settings.responses), seal, database)
