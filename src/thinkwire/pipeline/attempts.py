"""Decide where a request goes next after a failure: another replica, the same model later, or a fallback."""

import asyncio
import random
import zlib

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.explanation import Attempt, Purpose
from thinkwire.pipeline.context import RequestContext
from thinkwire.pipeline.explanation import AttemptTimer
from thinkwire.reasoning.carry.history import text_of
from thinkwire.upstreams.http.client import Client, Response
from thinkwire.upstreams.http.errors import retry_after
from thinkwire.upstreams.http.replicas import Affinity, Replica

_FIRST_PAUSE = 0.25
# A second try would only wait as long again, or meet the same web page.
_NOT_AGAIN = ("upstream_timeout", "upstream_invalid_reply")
# Of all the calls of one choice of a request, whatever each is made again for.
_MOST_FAILURES = 32


class Attempts:
    """Counts one request's failed calls. A model has one try for each replica, and `retries` more."""

    def __init__(
        self,
        retries: int = 0,
        retry_seconds: float = 0,
        choices: int = 1,
        context: RequestContext | None = None,
    ) -> None:
        self._context, self._retries, self._retry_seconds = context, retries, retry_seconds
        self._failures_left = _MOST_FAILURES * choices
        self._waited = 0.0
        self.body_bytes = context.body_bytes if context else 0

    def turn_to(self, client: Client, affinity: Affinity | None = None) -> None:
        """Begin with a model, on this upstream."""
        self._client, self._affinity = client, affinity
        self._failed: list[Replica] = []
        self._tries = 0

    def replica(self) -> Replica:
        """Where the next call goes."""
        order = self._client.replicas.order(self._affinity)
        return next((one for one in order if one not in self._failed), order[0]) if self._failed else order[0]

    def timing(self, replica: Replica, purpose: Purpose | None = "reply") -> AttemptTimer:
        """A call with no purpose is not recorded."""
        return AttemptTimer(self._context if purpose else None, Attempt(replica.name, purpose or "reply"))

    def served(self, replica: Replica) -> None:
        self._client.replicas.served(replica, self._affinity)

    def failed(self, replica: Replica, error: ApiError) -> bool:
        """Count a failed call. False if the request may make no more."""
        if _is_replicas_fault(error):
            self._client.replicas.failed(replica, error)
            self._failed.append(replica)
        self._failures_left -= 1
        return self.may_go_on

    async def again(self, error: ApiError) -> bool:
        """Whether to try the same model again. It returns when the time for that has come."""
        if not (_is_replicas_fault(error) and self.may_go_on) or error.code in ("no_answer", "upstream_busy"):
            return False
        if 0 < len(set(self._failed)) == len(self._failed) < len(self._client.replicas.all):
            return True
        pause = max(_FIRST_PAUSE * 2**self._tries * random.uniform(0.75, 1.25), retry_after(error) or 0)
        worth_it = error.is_transient and error.status != 500 and error.code not in _NOT_AGAIN
        if not (worth_it and self._tries < self._retries and self._waited + pause <= self._retry_seconds):
            return False
        self._tries, self._waited = self._tries + 1, self._waited + pause
        await asyncio.sleep(pause)
        return True

    @property
    def may_go_on(self) -> bool:
        return self._failures_left > 0


def _is_replicas_fault(error: ApiError) -> bool:
    """A key that is revoked or spent counts too, since the next replica may have another."""
    kind = error.failure.kind
    models_fault = kind == "parser_failed" or error.code == "invalid_output"
    return kind == "credentials" or (error.is_transient and not models_fault)


async def open_forwarded(client: Client, path: str, body: Json, context: RequestContext) -> Response:
    """The accepted response to a request that goes as it came, from the first replica that takes it."""
    attempts = Attempts(context=context)
    attempts.turn_to(client, Affinity(random.getrandbits(32), continues=False))
    while True:
        response = await client.open(
            replica := attempts.replica(), path, body, traceparent=context.traceparent
        )
        try:
            with attempts.timing(replica):
                await response.accepted()
        except BaseException as error:
            response.close()
            if not (
                isinstance(error, ApiError)
                and attempts.failed(replica, error)
                and await attempts.again(error)
            ):
                raise
        else:
            return response


def affinity_of(owner: bytes, messages: list[Json]) -> Affinity:
    """A conversation is known by its owner and by what was said before the first reply."""
    key = zlib.crc32(owner)
    for message in messages:
        if message.get("role") == "assistant":
            return Affinity(key, continues=True)
        key = zlib.crc32(text_of(message.get("content")).encode(), key)
    return Affinity(key, continues=False)
