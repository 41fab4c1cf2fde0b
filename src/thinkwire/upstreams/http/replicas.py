"""Choose among the replicas of one upstream."""

import math
import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from hashlib import blake2b

from msgspec import Struct
from yarl import URL

from thinkwire import __version__
from thinkwire.config.validate import Server
from thinkwire.core.errors import ApiError, bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import without
from thinkwire.upstreams.http.errors import retry_after

# How many conversations each worker remembers the replica of.
_MAX_CONVERSATIONS = 50_000
# libcurl leaves out a header that has no value.
_HEADERS = {"content-type": "application/json", "user-agent": f"thinkwire/{__version__}", "expect": ""}
_SEGMENT = re.compile(r"\w[\w.@-]*", re.ASCII)
# Azure's older URLs name a deployment. Its Responses route takes that name as `model` instead.
_DEPLOYMENT = re.compile(r"(.*/openai)/deployments/([^/]+)")


@lru_cache(1024)
def _url(base: URL, path: str) -> str:
    """A relative path is under the base URL. One with a leading slash replaces the base's `/v1`."""
    (path, _, query), under = path.partition("?"), base.path.rstrip("/")
    joined = under.removesuffix("/v1") + path if path.startswith("/") else f"{under}/{path}"
    return str(base.with_path(joined).with_query(base.query).extend_query(query))


def _lines(headers: dict[str, str]) -> list[bytes]:
    return [f"{key}: {value}".strip().encode() for key, value in headers.items()]


class Replica:
    """One server. Its `load` is the requests that this worker has open there."""

    def __init__(self, server: Server) -> None:
        self.base = URL(server.url)
        self.weight, self.models = server.weight, server.models
        self._headers = _HEADERS | {key.lower(): value for key, value in server.headers.items()}
        self._lines = _lines(self._headers)
        self.key_command = server.key_command
        self._key_header, self._key_prefix = (
            (server.key_header.lower(), "") if server.key_header else ("authorization", "Bearer ")
        )
        self.load = 0
        self.cooldown_until = 0.0
        # For records, logs and metrics. The rest of the URL may hold a secret.
        self.name = f"{self.base.host_subcomponent}:{self.base.port}"
        # Why it is down. Empty while it is up, and None until either is known.
        self.problem: str | None = None
        self.seen_at = 0.0

    def route(self, path: str, body: Json | None) -> tuple[str, Json | None]:
        """The URL and the body for a request, using this server's own name for the model."""
        base = self.base
        if body and (own_name := self.models.get(body.get("model", ""))):
            body = body | {"model": own_name}
        if body and "{model}" in path:
            if not _SEGMENT.fullmatch(body["model"]):
                raise bad_field(
                    "model", "contains characters that this upstream does not allow in a model name"
                )
            path, body = path.replace("{model}", body["model"]), without(body, "model")
        if body and path == "responses" and (found := _DEPLOYMENT.fullmatch(base.path)):
            base = base.with_path(f"{found[1]}/v1", keep_query=True).without_query_params("api-version")
            body = body | {"model": found[2]}
        return _url(base, path), body

    def header_lines(self, key: str | None, more: Mapping[str, str] | None) -> list[bytes]:
        """The headers, with `key` from the key command. `more` are list headers, appended to the config's."""
        if not (key or more):
            return self._lines
        headers = self._headers | ({self._key_header: self._key_prefix + key} if key else {})
        for name, value in (more or {}).items():
            headers[name] = f"{headers[name]},{value}" if headers.get(name) else value
        return _lines(headers)

    def release(self) -> None:
        self.load -= 1


class Affinity(Struct):
    """Keeps a conversation on the replica that has its prefix cached."""

    conversation: int
    continues: bool
    # The replica that served this turn's first call.
    replica: Replica | None = None


@dataclass
class Replicas:
    """The servers of one upstream, and which of them each conversation has been on."""

    all: Sequence[Replica]
    cooldown_seconds: float

    def __post_init__(self) -> None:
        self._last_replica: dict[int, Replica] = {}
        # Hash names that all workers agree on. The count separates replicas that share a URL.
        bases = [replica.base for replica in self.all]
        self._names = {one: f"{one.base} {bases[:at].count(one.base)}" for at, one in enumerate(self.all)}
        names = [replica.name for replica in self.all]
        for at, replica in enumerate(self.all):
            replica.name += f"#{at + 1}" if names.count(replica.name) > 1 else ""

    def order(self, affinity: Affinity | None) -> Sequence[Replica]:
        """The order in which to try the replicas, with those in cooldown last.

        A new conversation goes to the least loaded for its weight. A continuing one goes to the replica that
        has its prefix cached or, if this worker has not seen it, to the one that every worker ranks first for
        it.
        """
        if len(self.all) == 1:
            return self.all
        now, key = time.monotonic(), affinity.conversation if affinity else 0
        continues = affinity is not None and affinity.continues
        preferred = (affinity.replica if affinity else None) or (
            self._last_replica.get(key) if continues else None
        )

        def rank(replica: Replica) -> tuple[bool, bool, bool, float, float]:
            # Weighted rendezvous hashing: a replica has the lowest score in proportion to its weight.
            digest = blake2b(f"{self._names[replica]} {key}".encode(), digest_size=6).digest()
            score, weight = -math.log((int.from_bytes(digest) + 1) / 2**48), replica.weight or 1
            return (
                replica.cooldown_until > now,
                not replica.weight,
                replica is not preferred,
                0 if continues else replica.load / weight,
                score / weight,
            )

        return sorted(self.all, key=rank)

    @property
    def outage(self) -> ApiError | None:
        """The error to raise if every replica is down. Health checks notice when one recovers."""
        if not all(replica.problem for replica in self.all):
            return None
        error = ApiError(502, str(self.all[0].problem), code="upstream_unreachable")
        error.public = "The upstream is down."
        return error

    def check_any_up(self) -> None:
        if error := self.outage:
            raise error

    def served(self, replica: Replica, affinity: Affinity | None) -> None:
        if affinity and len(self.all) > 1:
            affinity.replica = replica
            self._last_replica.pop(affinity.conversation, None)
            self._last_replica[affinity.conversation] = replica
            if len(self._last_replica) > _MAX_CONVERSATIONS:
                del self._last_replica[next(iter(self._last_replica))]

    def failed(self, replica: Replica, error: ApiError) -> None:
        if error.status != 500:  # A 500 is as likely to be caused by the request.
            self.cool_down(replica, retry_after(error))

    def cool_down(self, replica: Replica, seconds: float | None = None) -> None:
        replica.cooldown_until = time.monotonic() + (self.cooldown_seconds if seconds is None else seconds)
