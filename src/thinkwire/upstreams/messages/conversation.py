"""Chat messages as a system prompt and turns of content blocks."""

import re
from contextlib import suppress

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import decode_json
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.carry.history import verifiable
from thinkwire.upstreams.reshape import parts_of, picked, reading

_THINKING = ("thinking", "redacted_thinking")
_NOT_IN_ID = re.compile(r"[^a-zA-Z0-9_-]")


class _CallIds:
    """Anthropic wants ids plain and unique. Other providers write `functions.f:0`, or `call_0` every turn."""

    def __init__(self) -> None:
        self._used: set[str] = set()
        self._latest: dict[str, str] = {}

    def of_call(self, theirs: str) -> str:
        ours = _NOT_IN_ID.sub("_", theirs)
        while not ours or ours in self._used:
            ours += f"_{len(self._used)}"
        self._used.add(ours)
        self._latest[theirs] = ours
        return ours

    def of_result(self, theirs: str) -> str:
        return self._latest.get(theirs, theirs)


def conversation(messages: list[Json], dialect: Dialect) -> tuple[list[Json], list[Json]]:
    """A system message after the first turn stays in its place, as user text, and so keeps the cache."""
    system: list[Json] = []
    turns: list[Json] = []
    ids = _CallIds()
    for at, message in enumerate(messages):
        with reading(name := f"messages[{at}]"):
            role, blocks = message["role"], _blocks(message.get("content"), name)
            if role == "assistant":
                blocks = _assistant(message, blocks, dialect, ids, name)
            elif role == "tool":
                result = {"type": "tool_result", "tool_use_id": ids.of_result(message["tool_call_id"])}
                result |= picked(message, "is_error", "cache_control")
                for block in blocks:
                    if "cache_control" in block:  # Refused inside a result.
                        result["cache_control"] = block.pop("cache_control")
                blocks = [result | {"content": blocks} if blocks else result]
            elif role in ("system", "developer") and not turns:
                system += blocks
                continue
        side = "assistant" if role == "assistant" else "user"
        if turns and turns[-1]["role"] == side:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": side, "content": blocks})
    for turn in turns:
        turn["content"].sort(key=lambda block: block["type"] not in ("tool_result", *_THINKING))
    return system, turns


def loop_lacks_thinking(turns: list[Json]) -> bool:
    """Whether a tool loop is under way whose first reply has no thinking block."""
    lacks = False
    for turn in reversed(turns):
        first = turn["content"][0]["type"]
        if turn["role"] == "assistant":
            lacks = first not in _THINKING
        elif first != "tool_result":
            break
    return lacks


def drop_thinking(turns: list[Json]) -> None:
    for turn in turns:
        turn["content"] = [block for block in turn["content"] if block["type"] not in _THINKING]


def _assistant(message: Json, said: list[Json], dialect: Dialect, ids: _CallIds, name: str) -> list[Json]:
    blocks = said or _blocks(message.get("refusal"), name)
    for call in message.get("tool_calls") or ():
        function = call["function"]
        use = {"type": "tool_use", "id": ids.of_call(call["id"]), "name": function["name"]}
        blocks.append(use | {"input": _input(function.get("arguments"))} | picked(call, "cache_control"))
    thinking = []
    for detail in verifiable(message.get("reasoning_details") or [], dialect):
        if detail.get("signature"):
            text = detail.get("text") or ""
            thinking.append({"type": "thinking", "thinking": text, "signature": detail["signature"]})
        elif detail.get("data"):
            thinking.append({"type": "redacted_thinking", "data": detail["data"]})
    # A message may not end in thinking.
    return thinking + blocks if blocks else []


def _input(arguments: str | Json | None) -> Json:
    """A model may have written anything, and the conversation still has to go on."""
    if not isinstance(arguments, str) or not arguments.strip():
        return arguments if isinstance(arguments, dict) else {}
    with suppress(ValueError):
        if isinstance(value := decode_json(arguments.encode()), dict):
            return value
    return {"invalid_json": arguments}


def _blocks(content: object, name: str) -> list[Json]:
    blocks = []
    for part in parts_of(content):
        kind = part["type"]
        if kind in ("text", "refusal"):
            block = {"type": "text", "text": part[kind]}
            if not part[kind].strip():
                continue  # Refused.
        elif kind == "image_url":
            block = {"type": "image", "source": _source(part[kind]["url"])}
        elif kind == "file":
            block = {"type": "document", "source": _source(part[kind]["file_data"])}
        elif kind == "input_audio":
            raise bad_field(name, "has audio, which the Messages protocol cannot take")
        else:
            block = dict(part)
        blocks.append(block | picked(part, "cache_control"))
    return blocks


def _source(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    head, _, data = url.partition(",")
    return {"type": "base64", "media_type": head.removeprefix("data:").partition(";")[0], "data": data}
