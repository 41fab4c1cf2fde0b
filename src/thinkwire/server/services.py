"""What a worker holds for its routes."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from thinkwire.apis.chat.errors import error_body
from thinkwire.config.settings import Settings
from thinkwire.core.errors import ApiError, ThinkwireError
from thinkwire.core.events import Json
from thinkwire.core.record import Record
from thinkwire.pipeline.router import Router
from thinkwire.pipeline.run import Pipeline
from thinkwire.pipeline.tick import Tick
from thinkwire.pipeline.unmatched import unmatched
from thinkwire.server.answer_now import RunningReplies
from thinkwire.server.auth.estimate import Demand
from thinkwire.server.http import Http, Response, log
from thinkwire.store.keys import key_digest
from thinkwire.store.ledger import Ledger
from thinkwire.store.stores import Stores
from thinkwire.telemetry.observer import Telemetry
from thinkwire.upstreams.tokenizer_files import load_vocabularies


class Route(NamedTuple):
    """A method and a path, what serves them, and for whom."""

    method: str
    path: str
    handler: Callable[[Http], Awaitable[Response]]
    # How its API writes an error.
    error_body: Callable[[ApiError], Json] = error_body
    # Set on a route that calls a model: its requests are limited and recorded, under this name.
    api: str = ""
    # Who may call it, once the gateway has keys.
    access: Literal["anyone", "key", "admin"] = "key"

    @property
    def is_polled(self) -> bool:
        """Health checks, scrapes and the web page call these so often that they would fill the log."""
        return self.access != "key" or self.path.startswith("/web/")


@dataclass
class Services:
    """A reload replaces the settings, the router and the pipeline, so routes read them at each request."""

    settings: Settings
    router: Router
    stores: Stores
    ledger: Ledger
    telemetry: Telemetry
    # Called with each finished model request. They must neither block nor raise.
    observers: list[Callable[[Record], None]]
    # Authenticates the request and reads its body, or raises ApiError.
    admit: Callable[[Http, Route], Awaitable[None]] = field(init=False)
    # Reserves a request's estimate against its key's limits. It may wait, or raise ApiError.
    reserve: Callable[[Http, Demand], Awaitable[None]] = field(init=False)
    # Makes a change to a key take effect in this worker at once.
    reread_keys: Callable[[], Awaitable[None]] = field(init=False)
    running: RunningReplies = field(default_factory=RunningReplies)
    active: set[asyncio.Task[Any]] = field(default_factory=set)
    _reloading: asyncio.Lock = field(default_factory=asyncio.Lock)

    def __post_init__(self) -> None:
        tick = Tick(self.settings.stream_interval)
        self.pipeline = Pipeline(self.router, self.settings.limits, self.stores.thinking, tick)
        self.telemetry.watch(self.router.remote_clients())
        # The shape of the thinking that the config gives each caller, by its key's digest.
        self.shapes = {key_digest(one.api_key): one.thinking_as for one in self.settings.callers.values()}

    async def warn_of_config(self) -> None:
        for warning in await unmatched(self.settings, self.router):
            log.warning("%s", warning)

    async def reload(self, settings: Settings) -> None:
        """New requests get the new settings. The old connections close when the last old request is over."""
        async with self._reloading:
            old = self.router
            try:
                vocabularies = await asyncio.to_thread(load_vocabularies, settings)
                self.router = Router(settings, old.embedded.handle if old.embedded else None, vocabularies)
            except ThinkwireError as error:
                return log.error("The config was not reloaded. %s", error)
            self.router.inherit_slots(old)
            self.settings = settings
            self.__post_init__()
        self.telemetry.metrics.flush_soon()
        log.info("The config was reloaded.")
        in_flight = set(self.active)
        try:
            await self.warn_of_config()
            if in_flight:
                await asyncio.wait(in_flight)
        finally:
            await old.close()
