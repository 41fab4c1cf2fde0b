"""Entries of the model list with the fields that Anthropic's clients read."""

from datetime import UTC, datetime

from thinkwire.core.events import Json

_MAX_TIMESTAMP = 2**32


def model_info(entry: Json) -> Json:
    created = datetime.fromtimestamp(entry["created"] if 0 < entry["created"] < _MAX_TIMESTAMP else 0, UTC)
    return entry | {
        "type": "model",
        "display_name": entry["id"],
        "created_at": created,
        "lifecycle": "active",
        "max_input_tokens": entry.get("context_window"),
    }


def model_page(entries: list[Json]) -> Json:
    first, last = (entries[at]["id"] if entries else None for at in (0, -1))
    return {"data": list(map(model_info, entries)), "has_more": False, "first_id": first, "last_id": last}
