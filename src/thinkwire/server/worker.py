"""Serve requests on a socket, in this process, until told to stop."""

import asyncio
import gc
import socket
import sys
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AsyncExitStack

from aiohttp import web

from thinkwire.config.settings import Settings
from thinkwire.core.errors import ThinkwireError
from thinkwire.embedded.state import EngineHandle
from thinkwire.pipeline.router import Router
from thinkwire.reasoning.count.vocabulary import Vocabulary
from thinkwire.server.app import make_app
from thinkwire.server.http import log
from thinkwire.server.lifespan import assemble
from thinkwire.server.services import Services
from thinkwire.upstreams.tokenizer_files import load_vocabulary

BACKLOG = 4096


def load_vocabularies(settings: Settings) -> dict[str, Vocabulary]:
    names = {one.tokenizer for one in settings.all_model_options()}
    return {name: load_vocabulary(name) for name in names if name}


def work(
    settings: Settings,
    engine: EngineHandle | None,
    vocabularies: Mapping[str, Vocabulary],
    listeners: Sequence[socket.socket],
    orders: Callable[[], AsyncIterator[Settings]],
    sibling_ports: Sequence[int] = (),
) -> None:
    """`orders` is called once requests are served, and yields each reload. At its end, open replies drain."""

    async def serve() -> None:
        async with AsyncExitStack() as stack:
            services = await assemble(stack, settings, Router(settings, engine, vocabularies), sibling_ports)
            switches = await stack.enter_async_context(asyncio.TaskGroup())
            runner = web.AppRunner(
                make_app(services),
                access_log=None,
                # Else a client that leaves is noticed only at the next write, and a prefill writes nothing.
                handler_cancellation=True,
                shutdown_timeout=settings.limits.drain_seconds,
            )
            await runner.setup()
            stack.push_async_callback(runner.cleanup)
            for listener in listeners:
                await web.SockSite(runner, listener, backlog=BACKLOG).start()
            async for new in orders():
                await _reload(services, new, engine, switches)

    with asyncio.Runner(loop_factory=_new_loop) as runner:
        runner.run(serve())


def tune_memory() -> None:
    """For a process that only serves."""
    # A request leaves no cycles, so most collections would find nothing.
    gc.freeze()
    gc.set_threshold(10_000, 2, 5)
    # glibc keeps free memory up to twice the largest block it has seen freed: see mallopt(3). Without this,
    # the pages of each long history go back to the kernel, and the next request faults them in again.
    bytes(8 * 2**20)


async def _reload(
    services: Services, settings: Settings, engine: EngineHandle | None, switches: asyncio.TaskGroup
) -> None:
    try:
        router = Router(settings, engine, await asyncio.to_thread(load_vocabularies, settings))
    except ThinkwireError as error:
        log.error("The config was not reloaded. %s", error)
    else:
        switches.create_task(services.switch(settings, router))
        log.info("The config was reloaded.")


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
