"""Reduce decoded turns to what any chat template takes: one system message, turns in order, plain strings."""

import re

from thinkwire.apis.messages.parts import text_part
from thinkwire.core.events import Json
from thinkwire.core.jsontext import pluck
from thinkwire.reasoning.request.attachments import MOVED
from thinkwire.reasoning.request.turns import one_system

# Claude Code's first line has a hash that changes, so an engine would never find the prompt in its cache.
_ATTRIBUTION = re.compile(r"\Ax-anthropic-billing-header:.*\n*")
_REMINDER = "<system-reminder>"


def plain_messages(messages: list[Json], adapted: set[str]) -> list[Json]:
    """Flatten the messages, which are modified in place."""
    plain: list[Json] = []
    # A chat tool message cannot hold images or files, so they follow in a user message.
    media: list[Json] = []
    for message in messages:
        role, parts = message["role"], message["content"]
        for part in parts:
            part.pop("cache_control", None)
        if media and role != "tool":
            _add(plain, "user", media)
            media = []
        if role == "assistant":
            for call in message.get("tool_calls", ()):
                call.pop("cache_control", None)
            plain.append(message)
        elif role == "tool":
            plain.append(_result(message, parts, media))
        elif role == "system" and all(one["role"] == "system" for one in plain):
            if parts := _without_attribution(parts):
                _add(plain, "system", parts)
        elif plain and plain[-1]["role"] == "tool" and _is_injected(role, parts):
            # A user message here would end the tool loop, and templates drop the thinking before it.
            plain[-1]["content"] += parts
        else:
            _add(plain, role, parts)
    if media:
        _add(plain, "user", media)
    if "system" in pluck(plain[1:], "role"):
        plain = one_system(plain)
        adapted.add("late_system")
    for message in plain:
        parts = message["content"]
        if len(parts) == 1 and "text" in parts[0]:
            message["content"] = parts[0]["text"]
        elif all("text" in part for part in parts):
            # An assistant's blocks are pieces of one text. Other roles' blocks are separate paragraphs.
            separator = "" if message["role"] == "assistant" else "\n\n"
            message["content"] = separator.join([part["text"] for part in parts])
    return plain


def _add(plain: list[Json], role: str, parts: list[Json]) -> None:
    if plain and plain[-1]["role"] == role:
        plain[-1]["content"] += parts
    else:
        plain.append({"role": role, "content": parts})


def _result(message: Json, parts: list[Json], media: list[Json]) -> Json:
    texts = [part for part in parts if "text" in part]
    if len(texts) < len(parts):
        media += [part for part in parts if "text" not in part]
        texts.append(text_part(MOVED))
    if message.get("is_error"):
        texts.insert(0, text_part("[The tool failed.]"))
    return {"role": "tool", "tool_call_id": message["tool_call_id"], "content": texts}


def _without_attribution(parts: list[Json]) -> list[Json]:
    cut = (text_part(_ATTRIBUTION.sub("", part["text"])) if "text" in part else part for part in parts)
    return [part for part in cut if part.get("text") != ""]


def _is_injected(role: str, parts: list[Json]) -> bool:
    """Whether the client program wrote this, and not its user."""
    return all(
        "text" in part and (role == "system" or part["text"].lstrip().startswith(_REMINDER)) for part in parts
    )
