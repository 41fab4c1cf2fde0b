"""A worker's connection to the embedded engine, which waits for it and follows it across restarts."""

import asyncio
import time
from collections.abc import Callable
from typing import Any

from thinkwire.config.validate import Server
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.embedded import stand_in
from thinkwire.embedded.state import EngineHandle, State
from thinkwire.embedded.weights.find import default_limits, is_stand_in
from thinkwire.profiles.dialect import Dialect
from thinkwire.upstreams.http.client import Bounds, Client, Response
from thinkwire.upstreams.http.replicas import Replica, Replicas
from thinkwire.upstreams.http.transfer import TransferError

# How long the state file is cached.
_STATE_TTL_SECONDS = 0.2
# How long the supervisor may take to notice a crash that a worker has already seen.
_NOTICE_SECONDS = 2
# How long after a crash requests still wait for the restart.
_RESTART_SECONDS = 60
# Longer than the gateway's own retries wait, since the request may be what crashed the engine.
_RETRY_AFTER = {"Retry-After": "10"}
_UNREACHABLE, _CUT = "upstream_unreachable", "upstream_cut"


class EmbeddedClient(Client):
    """Its errors name the embedded engine, and never its port."""

    def __init__(self, name: str, handle: EngineHandle, bounds: Bounds) -> None:
        self.handle = handle
        self._state, self._read_at = handle.read(), time.monotonic()
        self._failed_in: State | None = None
        self._noticed_by = 0.0
        super().__init__(name, [_server(self._state)], bounds)

    @property
    def state(self) -> State:
        if (now := time.monotonic()) - self._read_at > _STATE_TTL_SECONDS:
            old, self._state, self._read_at = self._state, self.handle.read(), now
            if self._state.ready and self._state != old:
                self.replicas = Replicas([Replica(_server(self._state))], self.bounds.cooldown_seconds)
        return self._state

    async def started(self) -> State:
        """The state, once the model is known."""
        return self._state if self._state.name else await self._wait(lambda state: state.ready)

    async def model_settings(self, llamacpp: Dialect) -> tuple[Dialect, Json]:
        """The loaded model's dialect, and the defaults of its options."""
        name = (await self.started()).name
        if is_stand_in(name):
            return stand_in.dialect_of(llamacpp), stand_in.OPTIONS
        return llamacpp, default_limits(name)

    async def open(self, replica: Replica, path: str, body: Json | None, **options: Any) -> Response:
        await self._ready()
        replica = self.replicas.all[0]
        if body and "messages" in body and is_stand_in(self._state.name):
            body = stand_in.with_open_block(body)
            # A prompt that is only rendered gets no phrase, which is to look like the model's own words.
            if path == "chat/completions":
                body, phrase, field = stand_in.with_phrase(body)
                response = await super().open(replica, path, body, **options)
                return stand_in.PhrasedResponse(self, replica, response.transfer, phrase, field)
        return await super().open(replica, path, body, **options)

    async def look_up(self, path: str, body: Json | None = None) -> Any:
        await self._ready()  # Wait here, so that the wait does not count against the lookup's short timeout.
        return await super().look_up(path, body)

    def failure(self, error: TransferError, replica: Replica) -> ApiError:
        failure, now = super().failure(error, replica), time.monotonic()
        if failure.code not in (_CUT, _UNREACHABLE, "upstream_invalid_reply"):
            return failure
        if self._failed_in != self._state:
            self._failed_in, self._noticed_by = self._state, now + _NOTICE_SECONDS
        if failure.code == _CUT:
            return ApiError(502, "The embedded engine stopped before the reply was complete.", code=_CUT)
        down = _unavailable("does not answer")
        if now < self._noticed_by:
            down.headers = {}  # It has only just crashed, and a retry will wait for the restart.
        return down

    async def _ready(self) -> None:
        """Wait until the engine is ready. After a failure, first let the supervisor notice the crash."""
        await self._wait(
            lambda state: state.ready and (state != self._failed_in or time.monotonic() > self._noticed_by)
        )

    async def _wait(self, until: Callable[[State], bool]) -> State:
        """Wait for a state. The first start has no timeout, since its failure stops the gateway."""
        while not until(state := self.state):
            if state.progress.phase == "stopped":
                raise _unavailable("has stopped")
            if state.progress.phase == "restarting" and time.time() > state.ended + _RESTART_SECONDS:
                raise _unavailable("stopped, and has not come back")
            await asyncio.sleep(_STATE_TTL_SECONDS / 2)
        return state


def _server(state: State) -> Server:
    return Server(state.url or "http://127.0.0.1", {"Authorization": f"Bearer {state.api_key}"})


def _unavailable(problem: str) -> ApiError:
    message = f"The embedded engine {problem}. The gateway's log has the cause."
    return ApiError(503, message, code=_UNREACHABLE, headers=_RETRY_AFTER)
