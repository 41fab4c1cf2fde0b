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
# Not retried on the same replica: it would time out again, or return the same invalid body.
_NOT_RETRIED = ("upstream_timeout", "upstream_invalid_reply")
# The most failed calls for each choice of a request. This bounds every kind of retry.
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

    def start_model(self, client: Client, affinity: Affinity | None = None) -> None:
        """Start counting tries for a model on this upstream."""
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
        return self.has_attempts_left

    async def should_retry(self, error: ApiError) -> bool:
        """Whether to try the same model again. Any backoff has been waited out when this returns."""
        if not (_is_replicas_fault(error) and self.has_attempts_left) or error.code in (
            "no_answer",
            "upstream_busy",
        ):
            return False
        if 0 < len(set(self._failed)) == len(self._failed) < len(self._client.replicas.all):
            return True
        pause = max(_FIRST_PAUSE * 2**self._tries * random.uniform(0.75, 1.25), retry_after(error) or 0)
        worth_it = error.is_transient and error.status != 500 and error.code not in _NOT_RETRIED
        if not (worth_it and self._tries < self._retries and self._waited + pause <= self._retry_seconds):
            return False
        self._tries, self._waited = self._tries + 1, self._waited + pause
        await asyncio.sleep(pause)
        return True

    @property
    def has_attempts_left(self) -> bool:
        return self._failures_left > 0


def _is_replicas_fault(error: ApiError) -> bool:
    """Whether another replica might succeed. That includes a bad API key, since each may have its own."""
    kind = error.failure.kind
    models_fault = kind == "parser_failed" or error.code == "invalid_output"
    return kind == "credentials" or (error.is_transient and not models_fault)


async def open_forwarded(client: Client, path: str, body: Json, context: RequestContext) -> Response:
    """Forward a request unchanged, and return the response of the first replica that accepts it."""
    attempts = Attempts(context=context)
    attempts.start_model(client, Affinity(random.getrandbits(32), continues=False))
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
                and await attempts.should_retry(error)
            ):
                raise
        else:
            return response


def affinity_of(owner: bytes, messages: list[Json]) -> Affinity:
    """Identify a conversation by its owner and by the messages before its first reply."""
    key = zlib.crc32(owner)
    for message in messages:
        if message.get("role") == "assistant":
            return Affinity(key, continues=True)
        key = zlib.crc32(text_of(message.get("content")).encode(), key)
    return Affinity(key, continues=False)
