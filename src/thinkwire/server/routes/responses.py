"""The Responses API: create a response, compact a conversation, or count its tokens."""

from collections.abc import Callable
from functools import partial

from msgspec.json import encode

from thinkwire.apis.fields import optional, required
from thinkwire.apis.responses.compaction import (
    TRIGGER,
    CompactedEncoder,
    CompactionEncoder,
    after_triggers,
    retained,
    summary_request,
)
from thinkwire.apis.responses.decode import DecodedRequest, decode_request, input_items, is_warm_up
from thinkwire.apis.responses.encode import UNOPENED, ResponseEncoder
from thinkwire.apis.responses.lanes import Remembered
from thinkwire.apis.responses.listing import with_ids
from thinkwire.core.errors import ApiError, ThinkwireError
from thinkwire.core.events import Json, Summary, Usage
from thinkwire.core.jsontext import without
from thinkwire.core.request import Request
from thinkwire.pipeline.prompt_count import count_input
from thinkwire.reasoning.carry.history import Carried
from thinkwire.server.http import Http, Response, json_response, log
from thinkwire.server.reply import reply
from thinkwire.server.routes.stored_responses import items_of, resolved
from thinkwire.server.services import Route, Services
from thinkwire.server.stream import Stream
from thinkwire.server.websocket import SWITCHING_PROTOCOLS
from thinkwire.store.responses import StoredResponses
from thinkwire.upstreams.model import Model

# Under this prefix, the API follows Open Responses where the two specifications contradict each other.
OPEN_RESPONSES = "/open-responses"


def routes(services: Services) -> list[Route]:
    async def create(http: Http) -> Response:
        body = await http.json()
        streams = bool(http.lane) or body.get("stream") is True
        async with Stream(http, UNOPENED, streams=streams) as stream:
            incoming = await _ResponseRequest(services, http).read(body)
            if is_warm_up(body):
                return await incoming.warm_up(body, stream)
            return await incoming.answer(
                body, stream, CompactionEncoder if incoming.compacts else ResponseEncoder
            )

    async def compact(http: Http) -> Response:
        body = await http.json() | {"stream": False, "store": False}
        async with Stream(http, UNOPENED, streams=False) as stream:
            incoming = await _ResponseRequest(services, http).read(body)
            incoming.compacts, window = True, incoming.model.profile.context_window
            kept = retained(after_triggers(incoming.earlier, window) + incoming.items, window)
            return await incoming.answer(body, stream, partial(CompactedEncoder, kept=kept))

    async def count(http: Http) -> Response:
        incoming = await _ResponseRequest(services, http).read(body := await http.json())
        request = incoming.decode(body, incoming.model).request
        tokens, source = await count_input(request, incoming.model, http.context, services.stores.thinking)
        counted = {"object": "response.input_tokens", "input_tokens": tokens}
        return json_response(counted, headers={"thinkwire-count": source})

    async def connect(http: Http) -> Response:
        if not http.lane:
            problem = f"{http.path} takes POST, or a WebSocket's handshake."
            raise ApiError(405, problem, headers={"Allow": "POST"})
        return Response(b"", {}, SWITCHING_PROTOCOLS)

    return [
        Route("POST", "/v1/responses", create, api="responses"),
        Route("GET", "/v1/responses", connect),
        Route("POST", "/v1/responses/compact", compact, api="responses"),
        Route("POST", "/v1/responses/input_tokens", count),
    ]


class _ResponseRequest:
    """A request's conversation: its own `items`, and the `earlier` ones of the responses that it follows."""

    def __init__(self, services: Services, http: Http) -> None:
        self._services, self._http = services, http
        self._stored = StoredResponses(services.stores.responses, http.context.owner)
        self._earlier_ids: list[str] = []
        self._thinking_keys: list[bytes] = []

    async def read(self, body: Json) -> "_ResponseRequest":
        self.items = await resolved(self._stored, input_items(body))
        previous, lane = optional(body, "previous_response_id", str), self._http.lane
        self._remembered = lane.find(previous) if lane else None
        if self._remembered:
            self._remembered.check_results(self.items)
            self.earlier = self._remembered.items
        else:
            chain = await self._stored.chain(previous)
            self.earlier, self._earlier_ids = items_of(chain), list(chain)
        self._has_trigger = bool(self.items) and self.items[-1].get("type") == TRIGGER
        self.compacts = self._has_trigger
        self.model = await self._services.router.model(required(body, "model", str))
        return self

    def decode(self, body: Json, model: Model) -> DecodedRequest:
        http, window = self._http, model.profile.context_window
        if http.lane:
            body = without(without(body, "type"), "stream_id") | {"stream": True}
        decoded = decode_request(
            body,
            after_triggers(self.earlier, window),
            self.items[:-1] if self._has_trigger else self.items,
            partial(self._unseal, model),
            # Storing it would need the earlier responses, which must not be stored.
            can_store=bool(self._services.stores.responses) and not self._remembered,
        )
        request = summary_request(decoded.request, window) if self.compacts else decoded.request
        request.store, request.thinking_keys = body.get("store") is not False, self._thinking_keys
        return decoded._replace(request=request, open_responses=http.path.startswith(OPEN_RESPONSES))

    async def answer(
        self,
        body: Json,
        stream: Stream,
        encoder: Callable[[DecodedRequest, Callable[[Carried], str]], ResponseEncoder],
    ) -> Response:
        decoded = self.decode(body, self.model)

        async def decode_for(fallback: Model) -> Request:
            again = self.decode(await self._http.json(), fallback).request
            again.stream = decoded.request.stream
            return again

        return await reply(
            self._services,
            self._http,
            stream,
            decoded.request,
            await self._services.router.model_for(decoded.request),
            lambda serving: encoder(decoded, self._seal),
            before_end=self._keep if decoded.echo["store"] or self._http.lane else None,
            decode_for=decode_for,
        )

    async def warm_up(self, body: Json, stream: Stream) -> Response:
        """A response with no output, from which the next can continue. The model is not called."""
        self._http.context.use_model(self.model.profile.full_name)
        decoded, summary = self.decode(body, self.model), Summary(usage=Usage())
        encoder = ResponseEncoder(decoded, self._seal)
        stream.attach(encoder, dict, None)
        await self._keep(encoder, summary)
        stream.stop_pinging()
        last = encoder.finish(summary)
        return stream.end(last) if decoded.request.stream else json_response(last)

    async def _keep(self, encoder: ResponseEncoder, summary: Summary) -> None:
        """Store the response, or else let its WebSocket remember it."""
        encoder.complete(summary)
        response, remembered = encoder.response, self._remembered
        if response["store"]:
            named = with_ids(self.items)
            await self._http.context.yield_to_loop()
            try:
                await self._stored.put(response, named, self._thinking_keys, self._earlier_ids)
            except ThinkwireError as error:
                log.warning("A response was not stored. %s", error)
                response["store"] = False
        if (lane := self._http.lane) and not response["store"]:
            new = self.items + response["output"]
            size = len(encode(new)) + (remembered.size if remembered else len(encode(self.earlier)))
            lane.remember(Remembered(response["id"], self.earlier + new, size, bool(response["output"])))

    def _seal(self, carried: Carried) -> str:
        carried.origin = self._http.context.record.model.partition("/")[0]
        return self._services.stores.seal.close(carried, self._http.context.owner)

    def _unseal(self, model: Model, token: str) -> Carried | None:
        """Signed details are sent only to the upstream that signed them."""
        carried = self._services.stores.seal.open(token, self._http.context.owner)
        return carried if carried is None or carried.origin == model.client.name else Carried(carried.text)
