"""One gateway for all the tests of a module, reloaded with each test's config in place of a new start."""

import asyncio
import sqlite3
from contextlib import asynccontextmanager, closing, contextmanager
from operator import attrgetter
from unittest import mock

from tests.support.gateway import gateway_in, settings_of
from tests.support.scripted import scripted
from thinkwire.server.lifespan import open_services
from thinkwire.server.process.signals import _LIMITS_NEEDING_RESTART, _NEEDS_RESTART

_fixed_at_start = attrgetter(*_NEEDS_RESTART, *(f"limits.{key}" for key in _LIMITS_NEEDING_RESTART))


class ReloadedGateway:
    """A test gets new connections, no knowledge of any model, and no carried thinking.

    The ledger, the metrics and the keys are not the test's own, and `home()` does not lead to them.
    """

    def __init__(self, stack, folder):
        @asynccontextmanager
        async def open_and_keep(*arguments):
            async with open_services(*arguments) as self._services:
                self._loop = asyncio.get_running_loop()
                yield self._services

        idle = stack.enter_context(scripted())
        with mock.patch("thinkwire.server.run.open_services", open_and_keep):
            self._client = stack.enter_context(gateway_in(folder, {"vllm": idle.url}))
        self._home, self._in_use = folder, False

    def serving(self, upstreams, **config):
        """A test's second gateway, or one whose config needs a restart, is started in the same home."""
        settings = settings_of(upstreams, **config)
        if self._in_use or _fixed_at_start(settings) != _fixed_at_start(self._services.settings):
            return self._forgetting(gateway_in(self._home, upstreams, **config))
        return self._forgetting(self._reloaded(settings))

    @contextmanager
    def _forgetting(self, running):
        try:
            with running as client:
                yield client
        finally:
            if (thinking := self._home / "thinking.sqlite3").exists():
                with closing(sqlite3.connect(thinking)) as database, database:
                    database.execute("DELETE FROM cache_entries WHERE size")

    @contextmanager
    def _reloaded(self, settings):
        self._run(self._services.reload(settings))
        assert self._services.settings is settings, "The config was refused. The log says why."
        self._in_use = True
        try:
            yield self._client
        finally:
            self._in_use = False
            self._run(self._end_requests())

    async def _end_requests(self):
        for task in self._services.active:
            task.cancel()
        await asyncio.gather(*self._services.active, return_exceptions=True)
        await self._services.router.close()

    def _run(self, work):
        asyncio.run_coroutine_threadsafe(work, self._loop).result()
