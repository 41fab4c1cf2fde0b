"""Put a short note in the place of content that a model cannot take: an image, a file, or an unknown kind."""

from base64 import b64decode
from collections.abc import Set
from contextlib import suppress
from itertools import groupby
from operator import is_
from typing import Any

from msgspec.json import encode

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.core.request import Repair
from thinkwire.reasoning.request.turns import joined

# The type of a part that holds a whole Responses item, under the key "item". Chat has no form for it.
ITEM = "responses_item"
MOVED = "[Attachments follow in the next user message.]"
ATTACHMENT_REPAIRS: frozenset[Repair] = frozenset(
    {"images", "audio", "files", "unknown_content", "earlier_attachments", "tool_attachments"}
)

_PLAIN = ("text", "refusal", "thinking")
# For each type of attachment: the repair that replaces it, the key of its data, and its name in the note.
_ATTACHMENTS: dict[str, tuple[Repair, str, str]] = {
    "image_url": ("images", "image_url", "An image"),
    "image": ("images", "source", "An image"),
    "input_audio": ("audio", "input_audio", "Audio"),
    "audio_url": ("audio", "audio_url", "Audio"),
    "file": ("files", "file", "A file"),
    "document": ("files", "source", "A file"),
}
_TEXT_FILES = ("data:text/", "data:application/json", "data:application/xml", "data:application/yaml")
_OPAQUE_KEYS = ("type", "id", "signature", "fingerprint", "cache_control")
# A longer string with no space in it is base64 or ciphertext.
_LONGEST_WORD = 200
_NOTE_CHARS = 2000


def with_notes_for(messages: list[Json], repairs: Set[Repair], adapted: set[str]) -> list[Json]:
    """Apply the repairs of attachments. A message that needs none stays the same object."""
    if not any(type(one.get("content")) is list for one in messages):
        return messages
    given = messages
    if "tool_attachments" in repairs:
        messages = _moved_out_of_results(messages, adapted)
    # The user can mend an attachment of the newest question. No client takes back an earlier one.
    asks = messages[-1].get("role") == "user" and dig(messages[-2:-1], "0.role") != "tool"

    def repair_for(part: Any, is_question: bool) -> Repair | None:
        if (repair := _repair_of(part)) is None or repair in repairs:
            return repair
        return "earlier_attachments" if "earlier_attachments" in repairs and not is_question else None

    out = []
    for at, message in enumerate(messages, 1):
        parts = content if isinstance(content := message.get("content"), list) else []
        found = [repair_for(part, asks and at == len(messages)) for part in parts]
        if any(found):
            adapted.update(filter(None, found))
            parts = [note_for(part) if repair else part for part, repair in zip(parts, found, strict=True)]
            message = message | {"content": _flattened(parts)}
        out.append(message)
    return given if all(map(is_, out, given)) else out


def note_for(part: Json) -> Json:
    """A text part that stands for this one, and has whatever in it the model can read."""
    kind = part["type"]
    if kind == ITEM and isinstance(dig(part, "item.type"), str):
        part, kind = part["item"], part["item"]["type"]
    if kind in _ATTACHMENTS:
        text = _attachment_note(part, _ATTACHMENTS[kind][2])
    elif isinstance(part.get("text"), str):
        text = part["text"]
    else:
        shown = encode(_readable(part)).decode()
        text = f"[{kind[:64]}: {shown[:_NOTE_CHARS]}{'…' if len(shown) > _NOTE_CHARS else ''}]"
    return {"type": "text", "text": text} | {key: part[key] for key in ("cache_control",) if key in part}


def _repair_of(part: Any) -> Repair | None:
    """None for text, and for a malformed part, which is left for the upstream to refuse."""
    if not isinstance(kind := dig(part, "type"), str) or kind in _PLAIN:
        return None
    if kind not in _ATTACHMENTS:
        return "unknown_content"
    repair, key, _ = _ATTACHMENTS[kind]
    return repair if part.get(key) else None


def _attachment_note(part: Json, what: str) -> str:
    name, data = dig(part, "file.filename") or part.get("title"), dig(part, "file.file_data")
    what += f" ({name[:_LONGEST_WORD]})" if isinstance(name, str) else ""
    text = dig(part, "source.data") if dig(part, "source.type") == "text" else None
    if isinstance(data, str) and data.startswith(_TEXT_FILES):
        with suppress(ValueError):
            text = b64decode(data.partition(";base64,")[2], validate=True).decode()
    if text:
        return f"[{what} is attached:]\n{text}"
    return f"[{what} was attached here. It was left out, because you cannot take it as input.]"


def _readable(value: Any) -> Any:
    if isinstance(value, dict):
        hidden = (key for key in value if key in _OPAQUE_KEYS or key.startswith("encrypted"))
        return {key: _readable(value[key]) for key in sorted(value.keys() - hidden) if value[key] is not None}
    if isinstance(value, list):
        return list(map(_readable, value))
    return "…" if isinstance(value, str) and len(value) > _LONGEST_WORD and " " not in value else value


def _flattened(parts: list[Any]) -> str | list[Any]:
    """A server for text may take only a string. A part with a further key, such as a cache mark, stays."""
    plain = all(
        dig(one, "type") == "text" and type(one.get("text")) is str and len(one) == 2 for one in parts
    )
    return "\n\n".join(one["text"] for one in parts) if plain else parts


def _moved_out_of_results(messages: list[Json], adapted: set[str]) -> list[Json]:
    """The attachments of tool results follow those results in a user message."""
    out: list[Json] = []
    for _, group in groupby(messages, lambda one: one.get("role") in ("tool", "user")):
        run, moved = list(group), list[Json]()
        for at, message in enumerate(run):
            parts = message.get("content")
            if message.get("role") == "tool" and isinstance(parts, list) and any(map(_repair_of, parts)):
                moved += filter(_repair_of, parts)
                texts = [part for part in parts if not _repair_of(part)]
                run[at] = message | {"content": _flattened([*texts, {"type": "text", "text": MOVED}])}
        if moved:
            adapted.add("tool_attachments")
            said = [{"role": "user", "content": moved}, *(one for one in run if one["role"] == "user")]
            run = [*(one for one in run if one["role"] == "tool"), joined(said)]
        out += run
    return out
