"""The HTTP connection to one upstream."""

import asyncio
import urllib.request
from collections.abc import Sequence
from functools import partial
from typing import Any

import aiohttp
from msgspec import Struct
from msgspec.json import encode

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.jsontext import decode_json
from thinkwire.core.request import Affinity
from thinkwire.upstreams.http.body import Body, TooLarge
from thinkwire.upstreams.http.content import FIRST_READ_BYTES
from thinkwire.upstreams.http.errors import broken, is_passing, refusal, retry_after
from thinkwire.upstreams.http.redaction import Redaction
from thinkwire.upstreams.http.replicas import Replica, Replicas

_LOOPBACK = ("127.0.0.1", "::1", "localhost")
# uvicorn and llama.cpp close an idle connection after 5 seconds.
_IDLE_SECONDS = 4
_LOOKUP_SECONDS = 5
_ERROR_BYTES = 2**20

TRANSPORT_ERRORS = (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError)


class Bounds(Struct, frozen=True, kw_only=True):
    event_bytes: int
    reply_bytes: int
    connect_seconds: float
    silence_seconds: float
    cooldown_seconds: float = 10
    health_seconds: float = 5


class Client:
    def __init__(self, name: str, urls: Sequence[str], headers: dict[str, str], bounds: Bounds) -> None:
        self.name = name
        self.bounds = bounds
        self.replicas = Replicas([Replica(url) for url in urls], bounds.cooldown_seconds)
        bases = [replica.base for replica in self.replicas.all]
        self.redaction = Redaction(name, headers, bases)
        host = bases[0].host or ""
        direct = host in _LOOPBACK or urllib.request.proxy_bypass(host)
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS),
            # Compression would hold chunks back, and cookies would pass from one caller to the next.
            headers={"Content-Type": "application/json", "Accept-Encoding": "identity"} | headers,
            read_bufsize=FIRST_READ_BYTES,
            cookie_jar=aiohttp.DummyCookieJar(),
            proxy=None if direct else urllib.request.getproxies().get(bases[0].scheme),
            timeout=aiohttp.ClientTimeout(sock_connect=bounds.connect_seconds),
        )
        self._health = asyncio.create_task(self._check_health()) if len(urls) > 1 else None

    async def close(self) -> None:
        if self._health:
            self._health.cancel()
        await self._session.close()

    async def send(
        self,
        path: str,
        body: Json | None,
        headers: dict[str, str] | None = None,
        affinity: Affinity | None = None,
    ) -> aiohttp.ClientResponse:
        """POST the body, or GET without one, and return a successful response that is still unread.

        A replica that fails rests for a while, and the next is tried.
        """
        data = None if body is None else encode(body)
        order = self.replicas.order(affinity)
        for replica in order:
            replica.load += 1
            try:
                response = await self._send_to(replica, path, data, headers)
            except BaseException as error:
                replica.release()
                if not (isinstance(error, ApiError) and is_passing(error)):
                    raise
                if error.status != 500:  # That is as often the request's fault.
                    self.replicas.rest(replica, retry_after(error))
                if replica is order[-1]:
                    raise
            else:
                self.replicas.served(replica, affinity)
                if response.connection:
                    response.connection.add_callback(replica.release)
                else:
                    replica.release()
                break
        return response

    async def _check_health(self) -> None:
        """Any answer below 500 shows that a replica is alive."""

        async def check(replica: Replica) -> None:
            try:
                async with asyncio.timeout(_LOOKUP_SECONDS):
                    await self.read_all(await self._send_to(replica, "models", None, None))
            except (ApiError, TimeoutError) as error:
                if not isinstance(error, ApiError) or error.status >= 500:
                    self.replicas.rest(replica)

        while True:
            await asyncio.sleep(self.bounds.health_seconds)
            await asyncio.gather(*map(check, self.replicas.all))

    async def _send_to(
        self, replica: Replica, path: str, data: bytes | None, headers: dict[str, str] | None
    ) -> aiohttp.ClientResponse:
        method = "GET" if data is None else "POST"
        request = partial(
            self._session.request,
            method,
            replica.url(path),
            data=data,
            headers=headers,
            allow_redirects=False,
        )
        try:
            async with asyncio.timeout(self.bounds.silence_seconds):
                try:
                    response = await request()
                except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError) as error:
                    if isinstance(error, aiohttp.ClientConnectorError):
                        raise
                    # The server had closed a pooled connection; llama.cpp does so after every stream.
                    response = await request()
        except TRANSPORT_ERRORS as error:
            raise self.failure(error, replica) from None
        if response.status >= 300:
            text = self.redaction.of_bytes(await self.read_all(response, _ERROR_BYTES))
            raise self.redaction.of_error(refusal(self.name, response.status, response.headers, text))
        return response

    async def read_all(self, response: aiohttp.ClientResponse, limit: int | None = None) -> bytes:
        body = Body(response, self.bounds.silence_seconds)
        try:
            return await body.read_all(limit or self.bounds.reply_bytes)
        except TRANSPORT_ERRORS as error:
            raise self.failure(error) from None
        finally:
            body.close()

    async def look_up(self, path: str, body: Json | None = None) -> Any:
        """Ask a quick side question, such as the list of models."""
        try:
            async with asyncio.timeout(_LOOKUP_SECONDS):
                return decode_json(await self.read_all(await self.send(path, body)))
        except TimeoutError:
            raise ApiError(
                504, f"The upstream {self.name!r} is slow to answer.", code="upstream_timeout"
            ) from None
        except ValueError:
            raise broken(self.name, f"answered {path} with something other than JSON") from None

    def failure(self, error: BaseException, replica: Replica | None = None) -> ApiError:
        place = (replica or self.replicas.all[0]).base.origin()
        if isinstance(error, TimeoutError) and not isinstance(error, aiohttp.ConnectionTimeoutError):
            waited = f"{self.bounds.silence_seconds:g} seconds (limits.silence_seconds)"
            return ApiError(
                504, f"The upstream {self.name!r} sent nothing for {waited}.", code="upstream_timeout"
            )
        if isinstance(error, TimeoutError):
            waited = f"{self.bounds.connect_seconds:g} seconds (limits.connect_seconds)"
            message = f"The upstream {self.name!r} at {place} took no connection in {waited}."
            return ApiError(504, message, code="upstream_unreachable")
        if isinstance(error, aiohttp.ClientConnectorError):
            cause = (
                "connection refused" if isinstance(error.os_error, ConnectionRefusedError) else error.os_error
            )
            return broken(self.name, f"cannot be reached at {place}: {cause}", "upstream_unreachable")
        if isinstance(error, TooLarge):
            return broken(self.name, f"sent a reply of more than {error} bytes", "upstream_reply_too_large")
        if isinstance(error, aiohttp.ClientResponseError):
            return broken(self.name, f"at {place} does not answer in HTTP")
        return broken(self.name, "closed the connection before the reply was complete", "upstream_cut")
