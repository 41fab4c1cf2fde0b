"""Open a worker's services. They are closed in reverse order, after the last reply has drained."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager

from thinkwire.config.settings import Settings
from thinkwire.core.home import home
from thinkwire.embedded.state import EngineHandle
from thinkwire.pipeline.router import Router
from thinkwire.reasoning.count.vocabulary import Vocabulary
from thinkwire.server.auth.access import set_up_auth
from thinkwire.server.services import Services
from thinkwire.store.ledger import Ledger
from thinkwire.store.retention import keep_pruned
from thinkwire.store.stores import open_stores
from thinkwire.telemetry.logs import Log
from thinkwire.telemetry.observer import Telemetry


@asynccontextmanager
async def open_services(
    settings: Settings,
    engine: EngineHandle | None,
    vocabularies: Mapping[str, Vocabulary],
    lines: Log | None = None,
    *,
    hosted: bool = False,
) -> AsyncIterator[Services]:
    """Open the services.

    `lines` is the request log, which only a dedicated gateway process has. With `hosted`, another program's
    server runs the app, in any number of workers.
    """
    async with AsyncExitStack() as stack:
        stores = await stack.enter_async_context(open_stores(settings))
        ledger = Ledger(
            stores.ledger, home() / "backlog", stores.seal, keeps_messages=settings.responses.store
        )
        stack.push_async_callback(ledger.close)
        pruning = keep_pruned(stores.ledger, settings.ledger.max_days, settings.responses.max_days)
        stack.callback(asyncio.create_task(pruning).cancel)
        telemetry = Telemetry(settings.otlp_endpoint, lines)
        stack.push_async_callback(telemetry.close)
        router = Router(settings, engine, vocabularies)
        services = Services(settings, router, stores, ledger, telemetry, [ledger.add, *telemetry.observers])
        stack.push_async_callback(lambda: services.router.close())
        await set_up_auth(stack, services, hosted=hosted)
        stack.callback(asyncio.create_task(services.warn_of_config()).cancel)
        yield services
