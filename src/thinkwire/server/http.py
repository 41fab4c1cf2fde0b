"""One exchange with a client over ASGI: its headers, its body within a limit, and the reply to it."""

import asyncio
import logging
import time
import zlib
from collections.abc import Awaitable, Callable, MutableMapping
from contextlib import suppress
from typing import Any, NamedTuple
from urllib.parse import parse_qsl

from msgspec.json import encode

from thinkwire.apis.fields import decode_body
from thinkwire.apis.responses.lanes import Lane
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.ids import random_hex
from thinkwire.core.record import Record
from thinkwire.pipeline.context import RequestContext
from thinkwire.server.process.deadlines import Phase, current_deadline
from thinkwire.store.database.base import DatabaseError
from thinkwire.store.keys import key_digest

log = logging.getLogger("thinkwire")

Message = MutableMapping[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]

# Anthropic's clients always send it.
ANTHROPIC_HEADER = b"anthropic-version"
# The key of an ASGI scope that marks a request as having come over a WebSocket.
LANE = "thinkwire.lane"
_JSON = {"content-type": "application/json"}


class Response(NamedTuple):
    """A complete reply. If a stream has already started, this ends it and only the body is used."""

    body: bytes
    headers: dict[str, str]
    status: int = 200


class Http:
    """A request, in the task that serves it. `own_server` is as for the app."""

    def __init__(
        self, scope: Message, receive: Receive, send: Send, body_limit: int, own_server: bool
    ) -> None:
        self.scope, self.send, self.own_server = scope, send, own_server
        self._receive, self._body_limit = receive, body_limit
        self.method: str = scope["method"]
        self.path: str = scope["path"].removeprefix(scope.get("root_path", "")) or "/"
        self.lane: Lane | None = scope.get(LANE)
        # If a header is repeated, the first wins.
        self.headers: dict[bytes, bytes] = dict(reversed(scope["headers"]))
        # The value of the route's path parameter.
        self.param = ""
        self.credentials = self.header(b"x-api-key") or self.header(b"authorization")
        key = self.credentials if self.headers.get(b"x-api-key") else self.credentials.rpartition(" ")[2]
        parent = self.header(b"traceparent") or None
        # The id begins with the time, so that the ledger's index of ids grows at its end.
        now = time.time()
        record = Record(id=f"req_{int(now):08x}{random_hex(8)}", time=now, api="", traceparent=parent)
        record.client_request_id = self.header(b"x-request-id") or None
        self.digest = key_digest(key)
        self.context = RequestContext(record, self.digest, traceparent=parent)
        # Headers for any reply, including an error.
        self.reply_headers = {"x-request-id": record.id}
        self.started = self.disconnected = False
        # Encodes an error that ends a started stream.
        self.error_event: Callable[[ApiError], bytes] | None = None
        # True until the caller has been admitted.
        self.unauthenticated = True
        self._body: bytes | None = None
        # Under another program's server, the deadlines are that server's. A WebSocket has its own.
        self.wait_for: Callable[[Phase | None], None] = (
            current_deadline.get().wait_for if own_server and not self.lane else _no_deadline
        )
        self.wait_for(None)

    def header(self, name: bytes) -> str:
        return self.headers.get(name, b"").decode(errors="surrogateescape")

    def query(self) -> dict[str, str]:
        pairs = parse_qsl(self.scope["query_string"].decode(errors="replace"), keep_blank_values=True)
        return dict(reversed(pairs))

    async def json(self) -> Json:
        body = decode_body(await self.read() if self._body is None else self._body)
        self.context.received(body)
        await self.context.yield_to_loop()
        return body

    async def read(self) -> bytes:
        if self._body is None:
            self._check_size(int(self.headers.get(b"content-length", 0)))
            pieces: list[bytes] = []
            size, more = 0, True
            self.wait_for("body")
            while more:
                if (message := await self._receive())["type"] == "http.disconnect":
                    raise ConnectionResetError
                pieces.append(message.get("body", b""))
                self._check_size(size := size + len(pieces[-1]))
                more = message.get("more_body", False)
            self.wait_for(None)
            body, coding = b"".join(pieces), self.headers.get(b"content-encoding", b"").lower()
            compressed = coding in (b"gzip", b"deflate", b"br", b"zstd")
            self._body = await asyncio.to_thread(self._decompress, body) if compressed else body
            self.context.body_bytes = len(self._body)
            await self.context.yield_to_loop()
        return self._body

    async def cancel_on_disconnect(self, task: asyncio.Task[Any]) -> None:
        """Cancel the task when the client disconnects. Any unread body is discarded."""
        while (await self._receive())["type"] != "http.disconnect":
            pass
        self.disconnected = True
        task.cancel()

    def error_for(self, failure: BaseException) -> ApiError | None:
        """The error to send to the client, or None if it has disconnected."""
        if isinstance(failure, ApiError):
            if failure.code == "model_not_found" and self.context.models is not None:
                # The full message lists models that this key may not know of.
                cause, problem = failure, "There is no such model. See /v1/models."
                failure = ApiError(404, problem, code=cause.code, param="model")
                failure.__context__ = cause
            return failure if self.context.admin else failure.for_non_admin()
        cancelled = isinstance(failure, asyncio.CancelledError)
        if self.disconnected or isinstance(failure, ConnectionError) or (cancelled and not self.own_server):
            return None
        if cancelled:
            problem = "The gateway shut down before the reply was complete (limits.drain_seconds)."
            return ApiError(503, problem, code="shutting_down")
        if isinstance(failure, DatabaseError):
            log.warning("%s", failure)
            return ApiError(503, "The gateway's database cannot be reached.", code="database_unavailable")
        log.error("A request failed", exc_info=failure)
        return ApiError(500, f"thinkwire failed ({type(failure).__name__}). Its log has the details.")

    async def write(self, response: Response, *, more: bool = False) -> None:
        """With `more`, it is a part of a stream."""
        body, headers, status = response
        try:
            if not self.started:
                if not (more or status == 204):
                    self.reply_headers["content-length"] = str(len(body))
                lines = [
                    (name.lower().encode(), value.encode(errors="surrogateescape"))
                    for name, value in (headers | self.reply_headers).items()
                ]
                await self.send({"type": "http.response.start", "status": status, "headers": lines})
                self.started = True
            await self.send({"type": "http.response.body", "body": body, "more_body": more})
        except OSError:  # This is how some ASGI servers report a disconnect.
            if more:
                raise ConnectionResetError from None

    def _check_size(self, size: int) -> None:
        if size > self._body_limit:
            problem = f"The request body is over {self._body_limit} bytes (limits.body_bytes)."
            raise ApiError(413, problem, code="request_too_large")

    def _decompress(self, data: bytes) -> bytes:
        # zlib detects zlib and gzip headers. Some clients send raw deflate: see RFC 9110, 8.4.1.2.
        is_raw = not data or (data[0] & 0x0F != zlib.DEFLATED and data[0] != 0x1F)
        decompressor = zlib.decompressobj(-zlib.MAX_WBITS if is_raw else 32 + zlib.MAX_WBITS)
        with suppress(zlib.error):
            self._check_size(len(body := decompressor.decompress(data, self._body_limit + 1)))
            if decompressor.eof and not decompressor.unused_data:
                return body
        raise ApiError(400, "The request body does not match its Content-Encoding: use gzip or deflate.")


def _no_deadline(awaited: Phase | None) -> None:
    pass


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    data = body if isinstance(body, bytes) else encode(body)
    return Response(data, _JSON | headers if headers else _JSON, status)
