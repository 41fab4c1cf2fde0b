"""A stored response's input items as a page, in the full form that the API lists them in."""

from collections.abc import Mapping
from typing import Any

from thinkwire.apis.fields import one_of
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.ids import random_hex

_LIMITS = {str(limit): limit for limit in range(1, 101)}
_PART_DEFAULTS: dict[str, Json] = {
    "output_text": {"annotations": [], "logprobs": []},
    "input_image": {"detail": "auto"},
}


def with_ids(items: list[Json]) -> list[Json]:
    return [item if item.get("id") else item | {"id": f"item_{random_hex(16)}"} for item in items]


def page(items: list[Json], query: Mapping[str, str]) -> Json:
    if (limit := _LIMITS.get(query.get("limit", "20"))) is None:
        raise bad_field("limit", "must be from 1 to 100")
    if one_of(dict(query), "order", ("asc", "desc")) != "asc":
        items = items[::-1]
    if after := query.get("after"):
        # A client may repeat an id. Continuing from its last occurrence ensures that paging ends.
        positions = {item["id"]: at for at, item in enumerate(items)}
        if after not in positions:
            raise bad_field("after", "is not an input item of this response")
        items = items[positions[after] + 1 :]
    data = [in_full(item) for item in items[:limit]]
    first, last = (data[0]["id"], data[-1]["id"]) if data else ("", "")
    return {
        "object": "list",
        "data": data,
        "first_id": first,
        "last_id": last,
        "has_more": len(items) > limit,
    }


def in_full(item: Json) -> Json:
    item = {"type": "message", "status": "completed"} | {k: v for k, v in item.items() if v is not None}
    if item["type"] == "message":
        content: Any = item["content"]
        if isinstance(content, str):
            content = [
                {"type": "output_text" if item["role"] == "assistant" else "input_text", "text": content}
            ]
        item["content"] = [_PART_DEFAULTS.get(part["type"], {}) | part for part in content]
    return item
