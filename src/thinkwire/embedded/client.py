"""A worker's connection to the embedded engine, which waits for it and follows it across restarts."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

import aiohttp

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.embedded.state import EngineHandle, State
from thinkwire.upstreams.http.client import Bounds, Client
from thinkwire.upstreams.http.replicas import Replica, Replicas

# The state is read again when it is this old, however many requests come.
_FRESH_SECONDS = 0.2
# For the supervisor to notice an end that a worker has met.
_NOTICE_SECONDS = 2
# Counted from the engine's end, so that one which stays down holds no more requests.
_RESTART_SECONDS = 60
# Longer than the gateway's own retries wait: the request may be what ends the engine.
_RETRY_AFTER = {"Retry-After": "10"}
_UNREACHABLE, _CUT = "upstream_unreachable", "upstream_cut"


class EmbeddedClient(Client):
    """Its errors name the embedded engine, and never its port."""

    def __init__(self, name: str, handle: EngineHandle, bounds: Bounds) -> None:
        self.handle = handle
        self._state, self._read_at = handle.read(), time.monotonic()
        headers = {"Authorization": f"Bearer {self._state.api_key}"}
        super().__init__(name, [self._state.url or "http://127.0.0.1"], headers, bounds)

    @property
    def state(self) -> State:
        if (now := time.monotonic()) - self._read_at > _FRESH_SECONDS:
            old, self._state, self._read_at = self._state, self.handle.read(), now
            if self._state.ready and self._state != old:
                self.replicas = Replicas([Replica(self._state.url)], self.bounds.cooldown_seconds)
        return self._state

    async def started(self) -> State:
        """The state, once the model is known."""
        return self._state if self._state.name else await self._wait(lambda state: state.ready)

    async def send(self, *args: Any, **options: Any) -> aiohttp.ClientResponse:
        used = await self._wait(lambda state: state.ready)
        try:
            return await super().send(*args, **options)
        except ApiError as error:
            if error.code not in (_UNREACHABLE, _CUT):
                raise
        # It ended before any reply. The request goes to its successor, once.
        deadline = time.monotonic() + _NOTICE_SECONDS
        await self._wait(lambda state: state != used or time.monotonic() > deadline)
        await self._wait(lambda state: state.ready)
        return await super().send(*args, **options)

    async def look_up(self, path: str, body: Json | None = None) -> Any:
        await self._wait(lambda state: state.ready)  # The wait is no part of a look-up's short time.
        return await super().look_up(path, body)

    def failure(self, error: BaseException, replica: Replica | None = None) -> ApiError:
        fault = super().failure(error, replica)
        if fault.code == _CUT:
            return ApiError(502, "The embedded engine stopped before the reply was complete.", code=_CUT)
        if fault.code in (_UNREACHABLE, "upstream_invalid_reply"):
            return _unavailable("does not answer")
        return fault

    async def _wait(self, until: Callable[[State], bool]) -> State:
        """The first start has no bound: it gets on, or it ends the gateway."""
        while not until(state := self.state):
            if state.progress.phase == "stopped":
                raise _unavailable("has stopped")
            if state.progress.phase == "restarting" and time.time() > state.ended + _RESTART_SECONDS:
                raise _unavailable("stopped, and has not come back")
            await asyncio.sleep(_FRESH_SECONDS / 2)
        return state


def _unavailable(problem: str) -> ApiError:
    message = f"The embedded engine {problem}. The gateway's log has the cause."
    return ApiError(503, message, code=_UNREACHABLE, headers=_RETRY_AFTER)
