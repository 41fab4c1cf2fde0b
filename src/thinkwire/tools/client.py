"""Talk to a running gateway."""

import os
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Self

import aiohttp
import msgspec
from yarl import URL

from thinkwire.config.settings import Limits
from thinkwire.core.errors import ApiError, ConfigError, ThinkwireError
from thinkwire.upstreams.http.sse import SseDecoder

_LIMITS = Limits()
_ERROR_BYTES = 2**16


class GatewayClient:
    """An async context manager. Every failure is a ThinkwireError; a refusal is an ApiError."""

    def __init__(self, url: str, api_key: str | None = None) -> None:
        self._api = _api_root(url)
        self._name = str(self._api.origin())  # without any password in the URL
        self.address = str(self._api.with_user(None))
        if api_key and (self._api.user or not api_key.isprintable()):
            raise ConfigError("The API key must be one line, and cannot go with a user name in the URL.")
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}

    async def __aenter__(self) -> Self:
        # No limit on silence: a long prompt takes long to read, and the gateway has its own limit.
        timeout = aiohttp.ClientTimeout(total=None, connect=_LIMITS.connect_seconds)
        # The caller decides how many requests run at once.
        connector = aiohttp.TCPConnector(limit=0)
        self._session = aiohttp.ClientSession(headers=self._headers, timeout=timeout, connector=connector)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    @asynccontextmanager
    async def request(
        self, method: str, path: str, body: Any = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """The successful response of a route under /v1."""
        with self._network_errors():
            async with self._session.request(
                method, self._api / path, json=body, allow_redirects=False
            ) as response:
                if response.status >= 300:
                    raise await self._refusal(response)
                yield response

    async def stream_chat(self, body: dict[str, Any]) -> AsyncIterator[dict[str, Any]]:
        """The chunks of a chat completion, the usage chunk included."""
        body = {**body, "stream": True, "stream_options": {"include_usage": True}}
        async with self.request("POST", "chat/completions", body) as response:
            if response.content_type != "text/event-stream":
                raise ThinkwireError(
                    f"{self._name} answered with {response.content_type}, not a stream. Is it a gateway?"
                )
            decoder = SseDecoder(_LIMITS.event_bytes)
            async for data in response.content.iter_any():
                for event in decoder.feed(data):
                    if event == b"[DONE]":
                        return
                    yield self._chunk(event)
        raise ThinkwireError(f"{self._name} ended the stream before the reply was complete.")

    async def stop_thinking(self, reply_id: str) -> bool:
        """Whether the gateway ended the thinking of that reply."""
        return (await self._object("POST", f"thinking/{reply_id}/stop")).get("stopped") is True

    async def full_name(self, model: str) -> str:
        """The name under which the gateway lists a model, such as the one that `default` stands for."""
        return str((await self._object("GET", f"models/{model}")).get("id", model))

    async def _object(self, method: str, path: str) -> dict[str, Any]:
        async with self.request(method, path) as response:
            try:
                return msgspec.json.decode(await response.read(), type=dict[str, Any])
            except (msgspec.DecodeError, UnicodeDecodeError):
                raise ThinkwireError(f"{self._name} did not answer in JSON. Is it a gateway?") from None

    def _chunk(self, event: bytes) -> dict[str, Any]:
        try:
            chunk = msgspec.json.decode(event, type=dict[str, Any])
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise ThinkwireError(f"{self._name} sent an event that is not a JSON object.") from None
        if chunk.get("error"):
            raise ApiError(502, f"The reply failed: {_error_message(chunk)}")
        return chunk

    async def _refusal(self, response: aiohttp.ClientResponse) -> ApiError:
        body = b""
        while len(body) < _ERROR_BYTES and (data := await response.content.readany()):
            body += data
        try:
            cause = _error_message(msgspec.json.decode(body, type=dict[str, Any]))
        except (msgspec.DecodeError, UnicodeDecodeError):
            cause = f"{response.reason}. Is it a gateway?"
        advice = " (The key is taken from THINKWIRE_API_KEY.)" if response.status == 401 else ""
        return ApiError(response.status, f"{self._name} answered {response.status}: {cause}{advice}")

    @contextmanager
    def _network_errors(self) -> Iterator[None]:
        try:
            yield
        except aiohttp.ClientConnectorError as error:
            refused = isinstance(error.os_error, ConnectionError) and error.errno
            cause = os.strerror(refused) if refused else error.strerror
            raise ThinkwireError(
                f"Cannot reach a gateway at {self._name}: {cause}. `thinkwire serve` starts one."
            ) from error
        except TimeoutError as error:
            raise ThinkwireError(f"Cannot reach a gateway at {self._name}: no answer in time.") from error
        except aiohttp.ClientResponseError as error:
            raise ThinkwireError(f"{self._name} did not answer in HTTP. Is it a gateway?") from error
        except aiohttp.ClientError as error:
            raise ThinkwireError(
                f"The connection to {self._name} broke before the reply was complete."
            ) from error


def _api_root(url: str) -> URL:
    """People give the address with or without /v1."""
    try:
        address = URL(url.strip())
    except ValueError:
        address = URL()
    if address.scheme not in ("http", "https") or not address.host:
        raise ConfigError("The gateway's URL must look like http://HOST:PORT.")
    return address.with_path(address.path.rstrip("/").removesuffix("/v1") + "/v1")


def _error_message(body: dict[str, Any]) -> str:
    error = body.get("error", body)
    return str(error.get("message", error) if isinstance(error, dict) else error)
