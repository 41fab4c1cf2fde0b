"""The Responses API: create a response, and retrieve, list or delete a stored one."""

from thinkwire.apis.fields import optional, required
from thinkwire.apis.responses.decode import DecodedRequest, decode_request, input_items
from thinkwire.apis.responses.encode import UNOPENED, ResponseEncoder
from thinkwire.apis.responses.listing import page, with_ids
from thinkwire.apis.responses.output import response_of
from thinkwire.core.errors import ApiError, ThinkwireError, bad_field
from thinkwire.core.events import Json, Summary
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import Carried
from thinkwire.reasoning.model import ModelProfile
from thinkwire.server.http import Http, Response, json_response, log
from thinkwire.server.reply import reply
from thinkwire.server.services import Route, Services
from thinkwire.server.stream import Stream
from thinkwire.store.responses import Record, StoredResponses
from thinkwire.upstreams.model import Model

_NOT_FOUND_REASONS = "It has expired, was deleted, was not stored, or was made with another key"
_REFERENCE_BATCH = 500


def routes(services: Services) -> list[Route]:
    cache, seal = services.stores.responses, services.stores.seal

    async def create(http: Http) -> Response:
        body = await http.json()
        async with Stream(http, UNOPENED, streams=body.get("stream") is True) as stream:
            return await answer(http, stream, body)

    async def answer(http: Http, stream: Stream, body: Json) -> Response:
        owner = http.context.owner
        stored = StoredResponses(cache, owner)
        items = await _resolved(stored, input_items(body))
        chain = await stored.chain(optional(body, "previous_response_id", str))
        earlier, earlier_ids, thinking_keys = _items_of(chain), list(chain), list[bytes]()
        del chain  # Otherwise its records would stay in memory until the reply ends.

        def decode(body: Json, model: Model) -> DecodedRequest:
            def unseal(token: str) -> Carried | None:
                """Signed details are sent only to the upstream that signed them."""
                carried = seal.open(token, owner)
                return (
                    carried
                    if carried is None or carried.origin == model.client.name
                    else Carried(carried.text)
                )

            decoded = decode_request(body, earlier, items, unseal, can_store=bool(cache))
            decoded.request.store = body.get("store") is not False
            decoded.request.thinking_keys = thinking_keys
            return decoded

        def close(carried: Carried) -> str:
            carried.origin = http.context.record.model.partition("/")[0]
            return seal.close(carried, owner)

        async def decode_for(fallback: Model) -> Request:
            return decode(await http.json(), fallback).request

        decoded = decode(body, await services.router.model(required(body, "model", str)))
        model = await services.router.model_for(decoded.request)

        def new_encoder(serving: ModelProfile) -> ResponseEncoder:
            return ResponseEncoder(decoded, close)

        async def store_response(encoder: ResponseEncoder, summary: Summary) -> None:
            encoder.complete(summary)
            named = with_ids(items)
            await http.context.yield_to_loop()
            try:
                await stored.put(encoder.response, named, thinking_keys, earlier_ids)
            except ThinkwireError as error:
                log.warning("A response was not stored. %s", error)
                encoder.response["store"] = False

        before_end = store_response if decoded.echo["store"] else None
        return await reply(
            services,
            http,
            stream,
            decoded.request,
            model,
            new_encoder,
            before_end=before_end,
            decode_for=decode_for,
        )

    async def find(http: Http) -> tuple[StoredResponses, Record]:
        stored = StoredResponses(cache, http.context.owner)
        if record := await stored.get(http.param):
            return stored, record
        raise ApiError(404, f"There is no such response. {_NOT_FOUND_REASONS}.", code="response_not_found")

    async def retrieve(http: Http) -> Response:
        if http.query().get("stream") == "true":
            raise bad_field("stream", "is not supported here: a response's events are not stored")
        _, record = await find(http)
        return json_response(record.response)

    async def delete(http: Http) -> Response:
        stored, record = await find(http)
        if thinking := services.stores.thinking:
            await thinking.delete(record.thinking_keys)
        await stored.delete(http.param)
        return json_response({"id": http.param, "object": "response", "deleted": True})

    async def list_input(http: Http) -> Response:
        stored, record = await find(http)
        earlier = _items_of(await stored.chain(record.previous))
        return json_response(page(earlier + record.input, http.query()))

    return [
        Route("POST", "/v1/responses", create, api="responses"),
        Route("GET", "/v1/responses/{id}/input_items", list_input),
        Route("GET", "/v1/responses/{id}", retrieve),
        Route("DELETE", "/v1/responses/{id}", delete),
    ]


def _items_of(chain: dict[str, Record | None]) -> list[Json]:
    """The items of a chain of responses, oldest first. A missing response is an error."""
    items: list[Json] = []
    for response_id, record in reversed(chain.items()):
        if record is None:
            which = (
                f"{response_id}, an earlier response in the chain,"
                if len(chain) > 1
                else "The previous response"
            )
            raise ApiError(
                400,
                f"{which} was not found. {_NOT_FOUND_REASONS}. Send the whole conversation as `input`.",
                code="previous_response_not_found",
                param="previous_response_id",
            )
        items += record.input + record.output
    return items


async def _resolved(stored: StoredResponses, items: list[Json]) -> list[Json]:
    """The items, with each reference replaced by the stored output item that it names."""
    references = {
        index: required(item, "id", str, f"input[{index}].")
        for index, item in enumerate(items)
        if item.get("type") == "item_reference" or (len(item) == 1 and "id" in item)
    }
    known: dict[str, Json] = {}
    used: set[str] = set()
    ids = list(references.values())
    for at, (index, item_id) in enumerate(references.items()):
        if at % _REFERENCE_BATCH == 0:
            records = await stored.get_all(
                {response_of(one) for one in ids[at : at + _REFERENCE_BATCH] if one not in known}
            )
            known |= {one["id"]: one for record in records.values() for one in record.output}
        if item_id not in known:
            raise bad_field(f"input[{index}].id", f"names no stored output item. {_NOT_FOUND_REASONS}")
        if item_id in used:  # Otherwise a small body could expand to a conversation of any size.
            raise bad_field(f"input[{index}].id", "repeats an earlier reference")
        used.add(item_id)
        items[index] = known[item_id]
    return items
