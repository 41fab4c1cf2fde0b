"""Stored responses: retrieve, list or delete one, and read the items that a request refers to."""

from thinkwire.apis.fields import required
from thinkwire.apis.responses.listing import page
from thinkwire.apis.responses.output import response_of
from thinkwire.core.errors import ApiError, bad_field
from thinkwire.core.events import Json
from thinkwire.server.http import Http, Response, json_response
from thinkwire.server.services import Route, Services
from thinkwire.store.responses import Record, StoredResponses

_NOT_FOUND_REASONS = "It has expired, was deleted, was not stored, or was made with another key"
_REFERENCE_BATCH = 500


def routes(services: Services) -> list[Route]:
    cache = services.stores.responses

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
        earlier = items_of(await stored.chain(record.previous))
        return json_response(page(earlier + record.input, http.query()))

    return [
        Route("GET", "/v1/responses/{id}/input_items", list_input),
        Route("GET", "/v1/responses/{id}", retrieve),
        Route("DELETE", "/v1/responses/{id}", delete),
    ]


def items_of(chain: dict[str, Record | None]) -> list[Json]:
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


async def resolved(stored: StoredResponses, items: list[Json]) -> list[Json]:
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
