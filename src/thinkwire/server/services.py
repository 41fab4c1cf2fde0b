"""What a worker holds for its routes."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from aiohttp import web

from thinkwire.apis.chat.errors import error_body
from thinkwire.config.settings import Settings
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.options import ThinkingAs
from thinkwire.core.record import Record
from thinkwire.pipeline.router import Router
from thinkwire.pipeline.run import Pipeline
from thinkwire.server.answer_now import RunningReplies
from thinkwire.server.http import Handler
from thinkwire.store.keys import key_digest
from thinkwire.store.stores import Stores
from thinkwire.telemetry.metrics import Metrics


class Route(NamedTuple):
    method: str
    path: str
    handler: Handler
    # How its API writes an error.
    error_body: Callable[[ApiError], Json] = error_body
    # Set on a route that calls a model: its requests are limited and recorded, under this name.
    api: str = ""
    # Who may call it, once the gateway has keys.
    access: Literal["anyone", "key", "admin"] = "key"


@dataclass
class Services:
    """A reload replaces the settings, the router and the pipeline, so routes read them at each request."""

    settings: Settings
    router: Router
    stores: Stores
    running: RunningReplies
    pipeline: Pipeline = field(init=False)
    # The shape of the thinking that the config gives each caller, by its key's digest.
    shapes: dict[bytes, ThinkingAs | None] = field(init=False)
    # Run before a route, in order. One refuses the request by raising ApiError.
    admissions: list[Callable[[web.Request, Route], Awaitable[None]]] = field(default_factory=list)
    # Told of each finished request to a model. They neither wait nor raise.
    observers: list[Callable[[Record], None]] = field(default_factory=list)
    metrics: Metrics = field(default_factory=Metrics)
    active: set[asyncio.Task[Any]] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.pipeline = Pipeline(self.router, self.settings.limits, self.stores.thinking)
        self.shapes = {key_digest(one.api_key): one.thinking_as for one in self.settings.callers.values()}

    async def switch(self, settings: Settings, router: Router) -> None:
        """New requests get the new settings. The old connections close when the last old request is over."""
        old, self.settings, self.router = self.router, settings, router
        self.__post_init__()
        try:
            if self.active:
                await asyncio.wait(self.active)
        finally:
            await old.close()
