"""The HTTP client for one upstream. It resends a request only to replace an expired key."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

import pycurl
from msgspec import Struct
from msgspec.json import encode

from thinkwire.config.validate import Server
from thinkwire.core.errors import ApiError, upstream_fault
from thinkwire.core.events import Json
from thinkwire.core.jsontext import decode_json
from thinkwire.upstreams.http.errors import response_error
from thinkwire.upstreams.http.health import Health
from thinkwire.upstreams.http.key_command import KeyCommand
from thinkwire.upstreams.http.redaction import Redaction
from thinkwire.upstreams.http.replicas import Replica, Replicas
from thinkwire.upstreams.http.slots import Slots
from thinkwire.upstreams.http.transfer import CUT, NOT_HTTP, SILENCE, Consumer, Pool, Transfer, TransferError

_LOOKUP_SECONDS = 5
_ERROR_BYTES = 2**20


class NoSuchRoute(ApiError):
    """A lookup got a page or a redirect, as a web UI returns for every path. A retry will not help."""


class Bounds(Struct, frozen=True, kw_only=True):
    """The size limits and timeouts for one upstream."""

    event_bytes: int
    reply_bytes: int
    connect_seconds: float
    silence_seconds: float
    cooldown_seconds: float = 10
    health_seconds: float = 5


class Client:
    """One upstream's replicas and connections. A generation must hold one of its `slots`."""

    def __init__(
        self, name: str, servers: Sequence[Server], bounds: Bounds, slots: Slots | None = None
    ) -> None:
        self.name = name
        self.bounds = bounds
        self.slots = slots or Slots(name)
        self.replicas = Replicas([Replica(server) for server in servers], bounds.cooldown_seconds)
        bases = [replica.base for replica in self.replicas.all]
        self.redaction = Redaction(name, [pair for one in servers for pair in one.headers.items()], bases)
        self._commands = {
            one.key_command: KeyCommand(name, one.key_command, self.redaction.add)
            for one in servers
            if one.key_command
        }
        self._pool = Pool(
            bases,
            connect_seconds=bounds.connect_seconds,
            silence_seconds=bounds.silence_seconds,
        )
        self.health = Health(lambda: self.replicas, self.check, bounds.health_seconds)

    async def close(self) -> None:
        self.health.close()
        await self._pool.close()

    async def open(
        self,
        replica: Replica,
        path: str,
        body: Json | None,
        *,
        headers: Mapping[str, str] | None = None,
        traceparent: str | None = None,
        repeatable: bool = False,
        keep_alive: bool = True,
    ) -> "Response":
        """Start a POST, or a GET if there is no body. The caller must close the response."""
        url, body = replica.route(path, body)
        data = None if body is None else encode(body)

        def send(key: str | None) -> Transfer:
            lines = replica.header_lines(key, headers)
            transfer = Transfer(
                self._pool,
                url,
                data,
                [*lines, f"traceparent: {traceparent}".encode()] if traceparent else lines,
                repeatable=repeatable,
                keep_alive=keep_alive,
                done=replica.release,
            )
            replica.load += 1
            return transfer

        if (command := self._commands.get(replica.key_command)) is None:
            return Response(self, replica, send(None))
        key = await command.key()

        async def with_new_key() -> Transfer | None:
            return None if (new := await command.key(refused=key)) == key else send(new)

        return Response(self, replica, send(key), with_new_key)

    async def look_up(self, path: str, body: Json | None = None) -> Any:
        """Make a short request, such as for the model list, to the first replica that answers."""
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                *others, last = self.replicas.order(None)
                for replica in others:
                    try:
                        return decode_json(await self._ask(replica, path, body))
                    except ApiError as error:
                        if not error.is_transient:
                            raise
                        self.replicas.failed(replica, error)
                return decode_json(await self._ask(last, path, body))
        except TimeoutError:
            raise self._lookup_timeout() from None
        except ValueError:
            message = f"The upstream {self.name!r} answered {path} with something other than JSON."
            raise NoSuchRoute(502, message, code="upstream_invalid_reply") from None

    async def check(self, replica: Replica) -> None:
        """The health check: ask this replica for its models."""
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                await self._ask(replica, "models", None)
        except TimeoutError:
            raise self._lookup_timeout() from None

    def failure(self, error: TransferError, replica: Replica) -> ApiError:
        origin = replica.base.origin()
        if error.code == SILENCE:
            waited = f"{self.bounds.silence_seconds:g} seconds (limits.silence_seconds)"
            return ApiError(
                504, f"The upstream {self.name!r} sent nothing for {waited}.", code="upstream_timeout"
            )
        if error.code in CUT:
            return upstream_fault(
                self.name, "closed the connection before the reply was complete", "upstream_cut"
            )
        status, code, problem, detail = 502, "upstream_unreachable", "cannot be reached", ""
        if error.code == pycurl.E_OPERATION_TIMEDOUT:
            waited = f"{self.bounds.connect_seconds:g} seconds (limits.connect_seconds)"
            status, problem = 504, f"did not accept a connection within {waited}"
        elif error.code in NOT_HTTP:
            code, problem = "upstream_invalid_reply", "does not answer in HTTP"
        else:
            detail = f": {error}"
        failure = ApiError(status, f"The upstream {self.name!r} {problem} at {origin}{detail}.", code=code)
        failure.public = f"The upstream {self.name!r} {problem}."
        return self.redaction.of_error(failure)

    def _lookup_timeout(self) -> ApiError:
        return ApiError(504, f"The upstream {self.name!r} is slow to answer.", code="upstream_timeout")

    async def _ask(self, replica: Replica, path: str, body: Json | None) -> bytes:
        response = await self.open(replica, path, body, repeatable=True)
        try:
            await response.accepted()
            return await response.read()
        except ApiError as error:
            if 300 <= response.transfer.status < 400:
                raise NoSuchRoute(error.status, error.message, code=error.code) from None
            raise
        finally:
            response.close()


class Response:
    """An upstream's reply as it arrives. Every failure is an ApiError that names the upstream."""

    def __init__(
        self,
        client: Client,
        replica: Replica,
        transfer: Transfer,
        with_new_key: Callable[[], Awaitable[Transfer | None]] | None = None,
    ) -> None:
        self._client, self._replica, self._with_new_key = client, replica, with_new_key
        self.transfer = transfer

    def close(self, *, complete: bool = False) -> None:
        self.transfer.close(complete=complete)

    async def accepted(self) -> None:
        """Wait for the body to start. An error status is raised with the upstream's message."""
        client, transfer = self._client, self.transfer
        try:
            await transfer.started()
        except TransferError as error:
            raise self._no_response(error) from None
        if 200 <= transfer.status < 300:
            client.health.note(self._replica)
        # The closure holds the request's body, which should be freed during a long reply.
        with_new_key, self._with_new_key = self._with_new_key, None
        if transfer.status < 300:
            return None
        text = client.redaction.of_bytes(await self.read(_ERROR_BYTES))
        if transfer.status == 401 and with_new_key and (again := await with_new_key()):
            self.transfer = again
            if transfer.closed:
                again.close()
            transfer.close()
            return await self.accepted()
        raise client.redaction.of_error(
            response_error(client.name, transfer.status, transfer.header_lines, text)
        )

    async def stream(self, consume: Consumer) -> None:
        try:
            await self.transfer.stream(consume)
        except TransferError as error:
            raise self._client.failure(error, self._replica) from None

    async def read(self, limit: int | None = None) -> bytes:
        body, limit = bytearray(), limit or self._client.bounds.reply_bytes

        def add(data: bytes) -> None:
            body.extend(data)
            if len(body) > limit:
                problem = f"sent a reply of more than {limit} bytes"
                raise upstream_fault(self._client.name, problem, "upstream_reply_too_large")

        await self.stream(add)
        return bytes(body)

    def _no_response(self, error: TransferError) -> ApiError:
        failure = self._client.failure(error, self._replica)
        if failure.code == "upstream_unreachable":
            self._client.health.note(self._replica, failure.message)
        return failure
