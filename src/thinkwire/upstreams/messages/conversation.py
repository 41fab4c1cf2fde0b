"""Chat messages as a system prompt and turns of content blocks."""

from collections import deque
from collections.abc import Iterator

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.request.calls import arguments_of
from thinkwire.reasoning.request.turns import INSTRUCTING
from thinkwire.upstreams.reshape import parts_of, pick_present, sendable_details, validating

_THINKING = ("thinking", "redacted_thinking")


def conversation(messages: list[Json], dialect: Dialect, adapted: set[str]) -> tuple[list[Json], list[Json]]:
    """Return the system blocks and the turns.

    A late system message stays in place as user text, which preserves the prompt cache.
    """
    system: list[Json] = []
    turns: list[Json] = []
    for at, (message, details) in enumerate(zip(messages, sendable_details(messages, dialect), strict=True)):
        with validating(name := f"messages[{at}]"):
            role, blocks = message["role"], _blocks(message.get("content"), name)
            if role == "assistant":
                blocks = _assistant(message, details, name)
                if blocks and details:
                    append_instruction(turns, str(details[0].get("told") or ""))
                if not blocks:
                    adapted.add("empty_turn")
            elif role == "tool":
                result = {"type": "tool_result", "tool_use_id": message["tool_call_id"]}
                result |= pick_present(message, "is_error", "cache_control")
                for block in blocks:
                    if "cache_control" in block:  # Anthropic rejects it inside a result.
                        result["cache_control"] = block.pop("cache_control")
                blocks = [result | {"content": blocks} if blocks else result]
            elif role in INSTRUCTING and not turns:
                system += blocks
                continue
            elif role in INSTRUCTING:
                adapted.add("late_system")
        side = "assistant" if role == "assistant" else "user"
        if turns and turns[-1]["role"] == side:
            turns[-1]["content"] += blocks
        elif blocks:
            turns.append({"role": side, "content": blocks})
    for turn in turns:
        turn["content"].sort(key=lambda block: block["type"] != "tool_result")
    return system, turns


def append_instruction(turns: list[Json], instruction: str) -> None:
    """Append an instruction to the last user turn.

    The reply's details store it, so that later requests repeat it and the thinking's signature stays valid.
    """
    if instruction and turns and turns[-1]["role"] == "user":
        turns[-1]["content"].append({"type": "text", "text": instruction})


def loop_lacks_thinking(turns: list[Json]) -> bool:
    """Whether the current tool loop began with a reply that has no thinking block."""
    lacks = False
    for turn in reversed(turns):
        first = turn["content"][0]["type"]
        if turn["role"] == "assistant":
            lacks = first not in _THINKING
        elif first != "tool_result":
            break
    return lacks


def has_thinking(turns: list[Json]) -> bool:
    return any(block["type"] in _THINKING for turn in turns for block in turn["content"])


def drop_thinking(turns: list[Json]) -> None:
    for turn in turns:
        turn["content"] = [block for block in turn["content"] if block["type"] not in _THINKING]


def _assistant(message: Json, details: list[Json], name: str) -> list[Json]:
    """Rebuild the turn's blocks. A detail's `after` gives the characters and calls that preceded it."""
    positions = [detail.get("after") or (0, 0) for detail in details]
    parts = deque(
        _split_at(parts_of(message.get("content") or message.get("refusal")), [at for at, _ in positions])
    )
    calls = deque(map(_tool_use, message.get("tool_calls") or ()))
    blocks: list[Json] = []
    written = called = 0
    for detail, (chars, uses) in zip(details, positions, strict=True):
        while parts and written < chars:
            written += len(parts[0].get("text", ""))
            blocks += _blocks([parts.popleft()], name)
        while calls and called < uses:
            blocks.append(calls.popleft())
            called += 1
        if detail.get("signature"):
            text = detail.get("text") or ""
            blocks.append({"type": "thinking", "thinking": text, "signature": detail["signature"]})
        elif detail.get("data"):
            blocks.append({"type": "redacted_thinking", "data": detail["data"]})
    blocks += (*_blocks(parts, name), *calls)
    # A message may not end in thinking.
    while blocks and blocks[-1]["type"] in _THINKING:
        blocks.pop()
    return blocks


def _split_at(parts: list[Json], offsets: list[int]) -> Iterator[Json]:
    """The parts, with their text split at these offsets into the concatenated text."""
    cuts, start = deque(sorted(offsets)), 0
    for part in parts:
        text, done = part.get("text", ""), 0
        while cuts and cuts[0] < start + len(text):
            if (at := cuts.popleft() - start) > done:
                yield {"type": "text", "text": text[done:at]}
                done = at
        yield part | {"text": text[done:]} if done else part
        start += len(text)


def _tool_use(call: Json) -> Json:
    function = call["function"]
    use = {"type": "tool_use", "id": call["id"], "name": function["name"], "input": arguments_of(function)}
    return use | pick_present(call, "cache_control")


def _blocks(content: object, name: str) -> list[Json]:
    blocks = []
    for part in parts_of(content):
        kind = part["type"]
        if kind in ("text", "refusal"):
            block = {"type": "text", "text": part[kind]} | pick_present(part, "citations")
            if not part[kind].strip():
                continue  # Anthropic rejects a blank text block.
        elif kind == "image_url":
            block = {"type": "image", "source": _source(part[kind]["url"])}
        elif kind == "file":
            block = {"type": "document", "source": _source(part[kind]["file_data"])}
        elif kind == "input_audio":
            raise bad_field(name, "has audio with no data")
        else:
            block = dict(part)
        blocks.append(block | pick_present(part, "cache_control"))
    return blocks


def _source(url: str) -> Json:
    if not url.startswith("data:"):
        return {"type": "url", "url": url}
    head, _, data = url.partition(",")
    return {"type": "base64", "media_type": head.removeprefix("data:").partition(";")[0], "data": data}
