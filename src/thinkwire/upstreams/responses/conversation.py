"""Chat messages as input items."""

from collections.abc import Iterator
from itertools import groupby

from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.carry.history import text_of
from thinkwire.reasoning.request.attachments import ITEM
from thinkwire.upstreams.reshape import parts_of, pick_present, sendable_details, validating


def input_items(request: Request, dialect: Dialect) -> list[Json]:
    messages, adapted = request.messages, request.notes.adapted
    items: list[Json] = []
    # The type of each call's item, which that of its output has to match.
    kinds: dict[str, str] = {}
    for at, (message, details) in enumerate(zip(messages, sendable_details(messages, dialect), strict=True)):
        with validating(f"messages[{at}]"):
            role, content = message["role"], message.get("content")
            if role == "assistant":
                turn_items = _assistant_items(message, request, dialect)
                kinds |= {item["call_id"]: item["type"] for item in turn_items if "call_id" in item}
                if turn_items:
                    items += _reasoning(details) + turn_items
                else:
                    adapted.add("empty_turn")  # OpenAI rejects reasoning without the item that followed it.
            elif role == "tool":
                call_id, parts = message["tool_call_id"], _parts(content)
                only_text = all(part["type"] == "input_text" for part in parts)
                kind = kinds.get(call_id, "function_call")
                output = text_of(parts) if only_text else parts
                items.append({"type": f"{kind}_output", "call_id": call_id, "output": output})
            else:
                items += _message_items(role, content)
    return items


def _message_items(role: str, content: object) -> Iterator[Json]:
    """A message, split around the items that its parts hold."""
    for are_items, parts in groupby(_parts(content), lambda part: part["type"] == ITEM):
        if are_items:
            yield from (part["item"] for part in parts)
        else:
            yield {"type": "message", "role": role, "content": list(parts)}


def _assistant_items(message: Json, request: Request, dialect: Dialect) -> list[Json]:
    """The items of an assistant message.

    They have no ids, since an item with an id is rejected if its reasoning item is missing.
    """
    text = text_of(message.get("content")) or text_of(message.get("refusal"))
    # The phase is inferred for a client whose API has none.
    inferred = ("commentary" if message.get("tool_calls") else "final_answer") if dialect.phases else None
    items = [part["item"] for part in parts_of(message.get("content")) if part.get("type") == ITEM]
    items += [
        {"type": "message", "role": "assistant", "content": piece} | ({"phase": phase} if phase else {})
        for piece, phase in request.phases.get(text) or [(text, message.get("phase") or inferred)]
        if piece
    ]
    for call in message.get("tool_calls") or ():
        if call.get("type") == "custom":
            item = {"type": "custom_tool_call"} | pick_present(call["custom"], "name", "input")
        else:
            function = call["function"]
            item = {"type": "function_call", "name": function["name"]}
            item["arguments"] = function.get("arguments") or "{}"
        items.append(item | {"call_id": call["id"]})
    return items


def _reasoning(details: list[Json]) -> list[Json]:
    """Rebuild reasoning items. Summaries precede their encrypted detail, and are dropped without it."""
    items, summary = [], []
    for detail in details:
        if detail.get("summary"):
            summary.append({"type": "summary_text", "text": detail["summary"]})
        elif detail.get("data"):
            item = {"type": "reasoning", "summary": summary, "encrypted_content": detail["data"]}
            items.append(item | pick_present(detail, "id"))
            summary = []
    return items


def _parts(content: object) -> list[Json]:
    parts = []
    for part in parts_of(content):
        kind = part["type"]
        if kind == "text":
            parts.append({"type": "input_text", "text": part[kind]})
        elif kind == "image_url":
            image = part[kind]
            parts.append(
                {"type": "input_image", "image_url": image["url"], "detail": image.get("detail") or "auto"}
            )
        elif kind == "file":
            parts.append({"type": "input_file"} | part[kind])
        elif kind == "input_audio":
            url = f"data:audio/{part[kind]['format']};base64,{part[kind]['data']}"
            parts.append({"type": kind, "audio_url": url})
        else:
            parts.append(part)
    return parts
