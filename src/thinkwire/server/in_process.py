"""Run a gateway inside another program, which keeps its own signals, log and sockets."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from os import PathLike
from typing import Any

from msgspec.structs import replace

from thinkwire.config.load import load_settings, settings_of
from thinkwire.config.settings import Settings
from thinkwire.core.errors import ConfigError
from thinkwire.embedded.configured import engine_supervisor
from thinkwire.server.app import App
from thinkwire.server.http import log
from thinkwire.server.lifespan import open_services
from thinkwire.server.run import check_start
from thinkwire.server.services import Services
from thinkwire.upstreams.tokenizer_files import load_vocabularies


def settings_for(config: str | PathLike[str] | Mapping[str, Any] | None) -> Settings:
    """Load the settings, ignoring the address and workers so that a `thinkwire serve` config works too."""
    if isinstance(config, str | PathLike):
        settings = load_settings(config)
    elif config is None or isinstance(config, Mapping):
        settings = settings_of(config or {})
    else:
        raise ConfigError(f"The config must be a path or a dict, not {type(config).__name__}.")
    return replace(settings, host="127.0.0.1", port=0, workers=1)


def hosted_app(settings: Settings) -> App:
    """Build the app. Invalid settings raise here, and not at the first request."""
    check_start(settings)
    vocabularies = load_vocabularies(settings)

    @asynccontextmanager
    async def opened() -> AsyncIterator[Services]:
        with engine_supervisor(settings) as engine:
            if engine:
                engine.start(log.info)
                await asyncio.to_thread(engine.wait)
            handle = engine.handle if engine else None
            async with open_services(settings, handle, vocabularies, hosted=True) as services:
                yield services

    return App(opened)
