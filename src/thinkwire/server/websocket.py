"""Serve the Responses API over a WebSocket.

The handshake and each `response.create` are handed to the app as HTTP requests with the handshake's headers.
So they pass the same keys, guards and limits, and are recorded and cancelled in the same way.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from thinkwire.apis.chat.errors import error_body
from thinkwire.apis.fields import decode_body
from thinkwire.apis.responses.lanes import Envelope, Lane, Remembered, decode_envelope, has_failed
from thinkwire.core.errors import ApiError, bad_field
from thinkwire.server.http import LANE, Message, Receive, Send

SWITCHING_PROTOCOLS = 101
# The lifetime that the API gives a connection.
MAX_SECONDS = 3600
# The responses that one connection may have running or waiting.
MAX_OPEN = 32
_NORMAL, _SERVICE_RESTART = 1000, 1012


class WebSocket:
    """One connection. Once `draining` is set, it takes no more requests, and closes after the last reply."""

    def __init__(
        self,
        app: Callable[[Message, Receive, Send], Awaitable[None]],
        scope: Message,
        receive: Receive,
        send: Send,
        max_bytes: int,
    ) -> None:
        self._app, self._receive, self._send = app, receive, send
        self._scope = {**scope, "type": "http", "headers": _without_body_headers(scope)}
        self._default_lane = Lane(None, dict[str | None, Remembered](), max_bytes)
        # The open responses in the order of their arrival, each with its `stream_id`.
        self._open: dict[asyncio.Task[None], str | None] = {}
        self._left = asyncio.Event()
        # The answer to any further request, once the connection is about to close.
        self._refusal: ApiError | None = None

    async def serve(self, draining: asyncio.Event) -> None:
        await self._receive()
        if not await self._handshake():
            return
        reading, drain = asyncio.create_task(self._read()), asyncio.create_task(draining.wait())
        try:
            await asyncio.wait([reading, drain], timeout=MAX_SECONDS, return_when=asyncio.FIRST_COMPLETED)
            self._refusal = _shutting_down() if drain.done() else _too_old()
            if self._open:
                await asyncio.wait(self._open)
        except asyncio.CancelledError:
            if not draining.is_set():  # Otherwise the time for draining is up, which the replies report.
                raise
        finally:
            for task in (waiting := [reading, drain, *self._open]):
                task.cancel()
            await asyncio.wait(waiting)
        if not draining.is_set():
            await self._refuse(self._default_lane, _too_old())
        await self._write(
            {"type": "websocket.close", "code": _SERVICE_RESTART if draining.is_set() else _NORMAL}
        )

    async def _handshake(self) -> bool:
        reply: list[Message] = []

        async def collect(message: Message) -> None:
            reply.append(message)

        await self._request("GET", self._default_lane, b"", collect)
        if reply and reply[0]["status"] == SWITCHING_PROTOCOLS:
            await self._write({"type": "websocket.accept", "headers": _without_body_headers(reply[0])})
            return True
        if reply and "websocket.http.response" in self._scope.get("extensions", ()):
            for message in reply:
                await self._write({**message, "type": f"websocket.{message['type']}"})
        else:
            await self._write({"type": "websocket.close"})
        return False

    async def _read(self) -> None:
        while (message := await self._receive())["type"] != "websocket.disconnect":
            await self._take(message.get("bytes") or (message.get("text") or "").encode())
            del message  # An idle connection would hold it.
        self._left.set()

    async def _take(self, data: bytes) -> None:
        lane = self._default_lane
        try:
            envelope = decode_envelope(data)
            lane = lane._replace(name=envelope.stream_id)
            if envelope.type != "response.create":
                raise bad_field("type", "must be response.create")
            if len(self._open) >= MAX_OPEN:
                problem = f"This connection already has {MAX_OPEN} responses that have not ended."
                raise ApiError(429, problem, code="rate_limit_exceeded", kind="rate_limit_error")
            refusal = self._refusal
        except ApiError as error:
            refusal = error.with_traceback(None)
        if refusal:
            await self._refuse(lane, refusal)
            return
        ahead = [task for task, name in self._open.items() if name == lane.name]
        task = asyncio.create_task(self._respond(lane, envelope, data, ahead))
        self._open[task] = lane.name
        task.add_done_callback(self._open.pop)

    async def _respond(
        self, lane: Lane, envelope: Envelope, data: bytes, ahead: list[asyncio.Task[None]]
    ) -> None:
        head: Message = {}

        async def send(message: Message) -> None:
            if message["type"] == "http.response.start":
                head.update(message)
                return
            body, status = message["body"], head["status"]
            if status != 200 or has_failed(body):
                lane.forget(envelope.previous_response_id)
            if status == 200:
                texts = lane.messages(body)
            else:
                pairs = _without_body_headers(head)
                headers = {name.decode(): value.decode(errors="replace") for name, value in pairs}
                texts = [lane.error_message(status, decode_body(body), headers)]
            for text in texts:
                await self._write({"type": "websocket.send", "text": text})

        if ahead:
            await asyncio.wait(ahead)
        if not self._left.is_set():
            await self._request("POST", lane, data, send)

    async def _request(self, method: str, lane: Lane, body: bytes, send: Send) -> None:
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def receive() -> Message:
            if unread:
                return unread.pop()
            await self._left.wait()
            return {"type": "http.disconnect"}

        await self._app(self._scope | {"method": method, LANE: lane}, receive, send)

    async def _refuse(self, lane: Lane, error: ApiError) -> None:
        text = lane.error_message(error.status, error_body(error), error.headers)
        await self._write({"type": "websocket.send", "text": text})

    async def _write(self, message: Message) -> None:
        if not self._left.is_set():
            # Servers raise one of these if the connection has just closed, which reading is about to find.
            with suppress(OSError, RuntimeError):
                await self._send(message)


def _without_body_headers(message: Message) -> list[tuple[bytes, bytes]]:
    return [(name, value) for name, value in message["headers"] if not name.startswith(b"content-")]


def _shutting_down() -> ApiError:
    return ApiError(503, "The gateway is shutting down. Open a new connection.", code="shutting_down")


def _too_old() -> ApiError:
    problem = f"A connection lasts {MAX_SECONDS // 60} minutes. Open a new one."
    return ApiError(400, problem, code="websocket_connection_limit_reached")
