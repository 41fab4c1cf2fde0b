"""Talk to a running gateway."""

import asyncio
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager, suppress
from http.client import responses
from typing import Any, Self

import msgspec
import pycurl
from yarl import URL

from thinkwire.config.settings import Limits
from thinkwire.core.errors import ApiError, ConfigError, ThinkwireError
from thinkwire.core.jsontext import dig
from thinkwire.embedded.progress import Progress
from thinkwire.tools.chunks import Chunk
from thinkwire.upstreams.http.sse import SseDecoder
from thinkwire.upstreams.http.transfer import CUT, NOT_HTTP, Pool, Transfer, TransferError

_LIMITS = Limits()
_ERROR_BYTES = 2**16
# In effect no timeout: a long prompt takes long to process, and the gateway has its own timeout.
_SILENCE_SECONDS = 30 * 86400


class GatewayClient:
    """An async context manager. Every failure is a ThinkwireError, and an error status is an ApiError."""

    def __init__(self, url: str, api_key: str | None = None) -> None:
        self._api = _api_root(url)
        self._name = str(self._api.origin())  # without any password in the URL
        self.address = str(self._api.with_user(None))
        if api_key and (self._api.user or not api_key.isprintable()):
            raise ConfigError("The API key must be one line, and cannot go with a user name in the URL.")
        self._headers = [b"content-type: application/json", b"expect:"]
        if api_key:
            self._headers.append(f"authorization: Bearer {api_key}".encode())

    async def __aenter__(self) -> Self:
        self._pool = Pool(connect_seconds=_LIMITS.connect_seconds, silence_seconds=_SILENCE_SECONDS)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._pool.close()

    async def stream_chat(self, body: dict[str, Any]) -> AsyncIterator[Chunk]:
        """The chunks of a chat completion, the usage chunk included."""
        body = {**body, "stream": True, "stream_options": {"include_usage": True}}
        async with self._request("chat/completions", json.dumps(body).encode()) as (kind, pieces):
            if kind != "text/event-stream":
                raise ThinkwireError(f"{self._name} answered with {kind}, not a stream. Is it a gateway?")
            decoder = SseDecoder(_LIMITS.event_bytes)
            async for data in pieces:
                for event in decoder.feed(data):
                    if event == b"[DONE]":
                        return
                    yield self._chunk(event)
        raise ThinkwireError(f"{self._name} ended the stream before the reply was complete.")

    async def stop_thinking(self, reply_id: str) -> bool:
        """Whether the gateway ended the thinking of that reply."""
        return (await self._object(f"thinking/{reply_id}/stop", b"")).get("stopped") is True

    async def model(self, name: str) -> dict[str, Any]:
        """The entry in the list of models that a name leads to."""
        return await self._object(f"models/{name}", None)

    async def progress(self) -> Progress | None:
        """How far the embedded engine is from being ready, unless it is ready."""
        with suppress(ThinkwireError, msgspec.ValidationError):
            health = await self._object("health", None, also=503)
            return msgspec.convert(health | {"phase": health.get("status")}, Progress)
        return None

    async def full_name(self, model: str) -> str:
        """The name under which the gateway lists a model, such as the one that `default` stands for."""
        return str((await self.model(model)).get("id", model))

    async def fingerprint(self, model: str) -> tuple[str, str]:
        """The model that a name or an alias leads to, and a digest of the config that decides its replies."""
        found = await self._object(f"fingerprints/{model}", None)
        return str(found.get("model")), str(found.get("fingerprint"))

    @asynccontextmanager
    async def _request(
        self, path: str, body: bytes | None, also: int = 0
    ) -> AsyncIterator[tuple[str, AsyncIterator[bytes]]]:
        """POST the body to a route under /v1, or GET if there is none. Yields the content type and body.

        `also` is an error status whose body is wanted too.
        """
        transfer = Transfer(self._pool, str(self._api / path), body, self._headers)
        try:
            await transfer.started()
            async with aclosing(_pieces(transfer)) as pieces:
                if transfer.status >= 300 and transfer.status != also:
                    raise await self._response_error(transfer.status, pieces)
                yield transfer.content_type, pieces
        except TransferError as error:
            raise ThinkwireError(self._failure(error)) from None
        finally:
            transfer.close()

    async def _object(self, path: str, body: bytes | None, also: int = 0) -> dict[str, Any]:
        async with self._request(path, body, also) as (_, pieces):
            try:
                return msgspec.json.decode(b"".join([data async for data in pieces]), type=dict[str, Any])
            except (msgspec.DecodeError, UnicodeDecodeError):
                raise ThinkwireError(f"{self._name} did not answer in JSON. Is it a gateway?") from None

    def _chunk(self, event: bytes) -> Chunk:
        try:
            chunk = msgspec.json.decode(event, type=Chunk)
        except msgspec.ValidationError as error:
            raise ThinkwireError(
                f"{self._name} sent a chunk that is not a chat completion's: {error}."
            ) from None
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise ThinkwireError(f"{self._name} sent an event that is not a JSON object.") from None
        if chunk.error:
            raise ApiError(502, f"The reply failed: {_error_message(chunk.error)}")
        return chunk

    async def _response_error(self, status: int, pieces: AsyncIterator[bytes]) -> ApiError:
        body = b""
        while len(body) < _ERROR_BYTES and (data := await anext(pieces, b"")):
            body += data
        try:
            reply = msgspec.json.decode(body, type=dict[str, Any])
            cause, origin = _error_message(reply.get("error", reply)), dig(reply, "error.upstream")
            cause += f" (from its upstream {origin!r})" if origin else ""
        except (msgspec.DecodeError, UnicodeDecodeError):
            cause, origin = f"{responses.get(status, 'An unknown status')}. Is it a gateway?", None
        advice = " (The key is taken from THINKWIRE_API_KEY.)" if status == 401 and not origin else ""
        return ApiError(status, f"{self._name} answered {status}: {cause}{advice}")

    def _failure(self, error: TransferError) -> str:
        if error.code in NOT_HTTP:
            return f"{self._name} did not answer in HTTP. Is it a gateway?"
        if error.code in CUT:
            return f"The connection to {self._name} broke before the reply was complete."
        if error.code == pycurl.E_OPERATION_TIMEDOUT:
            return f"Cannot reach a gateway at {self._name}: no answer in time."
        cause = str(error)[:1].upper() + str(error)[1:]
        return f"Cannot reach a gateway at {self._name}: {cause}. `thinkwire serve` starts one."


async def _pieces(transfer: Transfer) -> AsyncGenerator[bytes, None]:
    """The transfer's body as an async iterator."""
    arrived = asyncio.Queue[bytes]()
    reading = asyncio.create_task(transfer.stream(arrived.put_nowait))
    reading.add_done_callback(lambda _: arrived.put_nowait(b""))
    try:
        while data := await arrived.get():
            yield data
        await reading
    finally:
        reading.cancel()  # This also stops asyncio from logging a finished task's error as never retrieved.


def _api_root(url: str) -> URL:
    """People give the address with or without /v1."""
    try:
        address = URL(url.strip())
    except ValueError:
        address = URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise ConfigError("The gateway's URL must look like http://HOST:PORT.")
    return address.with_path(address.path.rstrip("/").removesuffix("/v1") + "/v1")


def _error_message(error: Any) -> str:
    return str(error.get("message", error) if isinstance(error, dict) else error)
