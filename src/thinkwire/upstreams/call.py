"""One request to an upstream, read as deltas whatever the wire protocol."""

from collections.abc import Awaitable, Callable
from operator import length_hint
from typing import Any

import msgspec

from thinkwire.core.errors import ApiError, upstream_fault
from thinkwire.core.events import Delta
from thinkwire.core.jsontext import decode_json
from thinkwire.reasoning.plan import CallPlan
from thinkwire.upstreams.chat import encode as chat
from thinkwire.upstreams.failures import classified
from thinkwire.upstreams.http.client import Client, Response
from thinkwire.upstreams.http.errors import unexpected_body
from thinkwire.upstreams.http.ndjson import LineDecoder
from thinkwire.upstreams.http.replicas import Replica
from thinkwire.upstreams.http.sse import SseDecoder
from thinkwire.upstreams.http.transfer import Transfer
from thinkwire.upstreams.json_repair import JsonRepairer
from thinkwire.upstreams.messages import encode as messages
from thinkwire.upstreams.ollama import encode as ollama
from thinkwire.upstreams.ollama.runner import Runner
from thinkwire.upstreams.responses import encode as responses

# Receives deltas. It may return an awaitable, which pauses reading until it is done.
Send = Callable[[list[Delta]], Awaitable[None] | None]

_ENCODERS = {
    "chat": chat.encode_request,
    "messages": messages.encode_request,
    "responses": responses.encode_request,
}
# The exceptions that decoders raise on JSON of an unexpected shape.
_WRONG_SHAPE = (AttributeError, LookupError, TypeError, ValueError, OverflowError, RecursionError)


class UpstreamCall:
    """A reply that is being generated. Closing it early cancels the generation, and is not an error."""

    def __init__(self, client: Client, plan: CallPlan, runner: Runner | None = None) -> None:
        self._client = client
        self._plan = plan
        # With Ollama's own API, what picks the context size, and the size that this call was sent with.
        self._runner, self._context_size = runner, 0
        self._outgoing = (ollama.encode_request if runner else _ENCODERS[plan.model.dialect.wire])(plan)
        self._decoder = self._outgoing.decoder
        self.optional, self.summary = self._outgoing.optional, self._decoder.summary
        # Whether the whole reply comes in one piece.
        self.non_streaming = False
        self._response: Response | None = None
        self._events = (LineDecoder if runner else SseDecoder)(client.bounds.event_bytes)
        self._repairer = JsonRepairer()
        self._error: ApiError | None = None
        self._closed = False

    @property
    def transfer(self) -> Transfer | None:
        """The connection that the reply comes on, once the call has started."""
        return self._response.transfer if self._response else None

    async def start(self, replica: Replica) -> bool:
        """Send the request and wait for the reply to begin. Returns False if the call was closed first."""
        outgoing, plan = self._outgoing, self._plan
        dialect, body = plan.model.dialect, outgoing.body
        if self._runner:
            self._context_size = await self._runner.size_for(plan.original, plan.model.options.context_window)
            body = ollama.native_body(body, self._context_size)
        self._response = response = await self._client.open(
            replica,
            (dialect.stream_path if outgoing.stream else "") or dialect.path or outgoing.path,
            body | dialect.body if dialect.body else body,
            headers=outgoing.headers,
            traceparent=plan.request.traceparent,
            keep_alive=not (outgoing.stream and dialect.closes_after_stream),
        )
        if self._closed:
            response.close()
        await response.accepted()
        # Some servers ignore `stream`, and some send a stream with the wrong content type.
        kind = response.transfer.content_type
        self.non_streaming = kind != "text/event-stream" and (
            not outgoing.stream or kind in ("application/json", "text/html")
        )
        return not self._closed

    async def read(self, send: Send) -> None:
        """Send the deltas of each socket read. Deltas that precede an error are sent before it is raised."""
        response, decoder, out = self._response, self._decoder, list[Delta]()
        assert response

        def on_read(data: bytes) -> Awaitable[None] | None:
            deltas: list[Delta] = []
            try:
                self._decode_events(self._events.feed(data), deltas)
            except (ApiError, *_WRONG_SHAPE) as error:
                self._error = self._as_api_error(error)
                response.close()
            if decoder.done:
                response.close(complete=True)
            return send(deltas) if deltas or not data else None

        cut = None
        try:
            if not self.non_streaming:
                await response.stream(on_read)
            elif (data := await response.read()) or not self._closed:
                self._decode_body(data, response.transfer.status, out)
        except ApiError as error:
            if self.non_streaming or error.code not in ("upstream_cut", "upstream_timeout"):
                raise
            cut = error.with_traceback(None)
        if not (self._error or self._closed or decoder.end(out)):
            problem = "ended its reply before the model had finished"
            self._error = cut or upstream_fault(self._client.name, problem, "upstream_cut")
        if out and (pending := send(out)):
            await pending
        if self._error:
            try:
                raise self._error
            finally:
                self._error = cut = None  # The traceback refers to this call, so break the cycle.

    def classified(self, error: ApiError) -> ApiError:
        return classified(error, self._plan, self.optional)

    def resize(self, error: ApiError) -> bool:
        """After a failure, whether the same call is worth sending again with a context of another size."""
        if not (self._runner and self._context_size):
            return False
        fixed = self._plan.model.options.context_window
        return self._runner.resize(self._plan.original, fixed, self._context_size, error.failure)

    def poke(self) -> None:
        """Make `read` call `send` with no deltas, as soon as it is not paused."""
        if self._response:
            self._response.transfer.poke()

    def close(self) -> None:
        self._closed = True
        if self._response:
            self._response.close()

    def _decode_events(self, events: list[bytes], out: list[Delta]) -> None:
        remaining = iter(events)
        while True:
            try:
                return self._decoder.events(remaining, out)
            except msgspec.DecodeError:
                # The decoder stopped at the last event that it took. Repair that one, then go on.
                invalid = events[len(events) - length_hint(remaining) - 1]
                self._decoder.events([self._repairer.repaired(invalid)], out)

    def _decode_body(self, data: bytes, status: int, out: list[Delta]) -> None:
        reply: Any
        try:
            try:
                reply = decode_json(data)
            except ValueError:
                reply = decode_json(self._repairer.repaired(data))
        except ValueError:
            error = unexpected_body(self._client.name, status, self._client.redaction.of_bytes(data))
            raise self._as_api_error(error) from None
        try:
            self._decoder.body(reply, out)
        except (ApiError, *_WRONG_SHAPE) as error:
            self._error = self._as_api_error(error)

    def _as_api_error(self, error: BaseException) -> ApiError:
        if isinstance(error, ApiError):
            return self._client.redaction.of_error(error).with_traceback(None)
        return upstream_fault(self._client.name, f"sent a reply that cannot be read: {error}")
