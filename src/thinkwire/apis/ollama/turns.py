"""The messages or the prompt of an Ollama body as chat messages."""

from binascii import a2b_base64
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import count
from typing import Any

from msgspec.json import encode

from thinkwire.apis.fields import objects, optional, required
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json

# Ollama's images are bare base64, but chat needs a media type. These are magic bytes and offsets.
_IMAGE_TYPES = {
    "png": (b"\x89PNG", 0),
    "jpeg": (b"\xff\xd8\xff", 0),
    "gif": (b"GIF8", 0),
    "webp": (b"WEBP", 8),
}


def chat_turns(body: Json) -> list[Json]:
    messages: list[Json] = []
    numbers, calls = count(), _PendingCalls([])
    for index, turn in enumerate(objects(optional(body, "messages", list) or [], "messages")):
        at = f"messages[{index}]."
        role = required(turn, "role", str, at).lower()
        message: Json = {"role": role, "content": _content(turn, "content", at)}
        if role == "assistant":
            if thinking := optional(turn, "thinking", str, at):
                message["reasoning_content"] = thinking
            if tool_calls := _calls(turn, at, numbers):
                message |= {"content": message["content"] or None, "tool_calls": tool_calls}
                calls = _PendingCalls(tool_calls)
        elif role == "tool":
            # Older clients name the tool in `name`.
            name = optional(turn, "tool_name", str, at) or optional(turn, "name", str, at)
            message["tool_call_id"] = calls.answer(optional(turn, "tool_call_id", str, at), name)
        messages.append(message)
    return messages


def prompt_turns(body: Json) -> list[Json]:
    if not optional(body, "prompt", str):
        return []
    question = {"role": "user", "content": _content(body, "prompt", "")}
    system = optional(body, "system", str)
    return [{"role": "system", "content": system}, question] if system else [question]


class _PendingCalls:
    """One turn's calls that have no result yet. A result may name its call's id, its tool, or neither."""

    def __init__(self, calls: list[Json]) -> None:
        self._pending = {call["id"] for call in calls}
        self._by_name = defaultdict[str | None, deque[str]](deque)
        for call in calls:
            for name in (call["function"]["name"], None):
                self._by_name[name].append(call["id"])

    def answer(self, call_id: str | None, name: str | None) -> str:
        """The id of the call that a result answers, or an empty string."""
        if call_id is None or call_id not in self._pending:
            # Some clients keep a result's id, and not the call's.
            call_id = self._next(name) or self._next(None) or call_id or ""
        self._pending.discard(call_id)
        return call_id

    def _next(self, name: str | None) -> str | None:
        ids = self._by_name[name]
        while ids and ids[0] not in self._pending:
            ids.popleft()
        return ids[0] if ids else None


def _calls(turn: Json, at: str, numbers: Iterator[int]) -> list[Json]:
    calls = []
    for index, call in enumerate(objects(optional(turn, "tool_calls", list, at) or [], f"{at}tool_calls")):
        within = f"{at}tool_calls[{index}]."
        name = required(call, "function.name", str, within)
        arguments = encode(optional(call, "function.arguments", dict, within) or {}).decode()
        call_id = optional(call, "id", str, within) or f"call_{next(numbers)}"
        calls.append({"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}})
    return calls


def _content(holder: Json, field: str, at: str) -> str | list[Json]:
    text, images = optional(holder, field, str, at) or "", optional(holder, "images", list, at)
    if not images:
        return text
    parts = [_image(data, f"{at}images[{index}]") for index, data in enumerate(images)]
    return [*parts, {"type": "text", "text": text}] if text else parts


def _image(data: Any, name: str) -> Json:
    # The `base64` command wraps its lines, and Ollama accepts that.
    text = "".join(data.split()) if type(data) is str else ""
    with suppress(ValueError):
        start = a2b_base64(text[:16], strict_mode=True)
        if start.startswith(b"WAVE", 8):  # Ollama takes sound among the images.
            return {"type": "input_audio", "input_audio": {"data": text, "format": "wav"}}
        for kind, (magic, offset) in _IMAGE_TYPES.items():
            if start.startswith(magic, offset):
                return {"type": "image_url", "image_url": {"url": f"data:image/{kind};base64,{text}"}}
    raise bad_field(name, "must be a PNG, JPEG, GIF or WebP image, as base64 with no prefix")
