"""The system prompt and the turns of a Messages body as chat messages, with nothing left out."""

from msgspec.json import encode

from thinkwire.apis.fields import objects, optional, required
from thinkwire.apis.messages.parts import Blocks, PartReader, blocks_of, cache_mark
from thinkwire.apis.messages.signatures import Signatures
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.reasoning.carry.history import Carried, text_of


def decode_turns(body: Json, reader: PartReader, signatures: Signatures, *, foreign: bool) -> list[Json]:
    """Every `content` is a list of parts. `foreign` keeps signatures that thinkwire did not make."""
    turns = objects(required(body, "messages", list), "messages")
    # Consecutive messages with the same role form one turn.
    runs: list[tuple[str, Blocks]] = []
    for index, turn in enumerate(turns):
        role, at = turn.get("role"), f"messages[{index}]."
        if role not in ("user", "assistant", "system"):
            raise bad_field(f"{at}role", 'must be "user", "assistant" or "system"')
        if turn.get("content") is None:
            raise bad_field(f"{at}content", "is required")
        if runs and runs[-1][0] == role:
            runs[-1][1].extend(blocks_of(turn, "content", at))
        else:
            runs.append((role, blocks_of(turn, "content", at)))
    if all(role == "system" for role, _ in runs):
        raise bad_field("messages", "must have a user's or an assistant's message")

    system = reader.inner(body, "system", "")
    messages: list[Json] = [{"role": "system", "content": system}] if system else []
    for role, blocks in runs:
        messages += (
            [_assistant(blocks, reader, signatures, foreign)]
            if role == "assistant"
            else _user_or_system(role, blocks, reader)
        )
    return messages


def _user_or_system(role: str, blocks: Blocks, reader: PartReader) -> list[Json]:
    """Convert a user or system turn. Tool results go first, since they must directly follow their calls."""
    results, parts = [], []
    for block, at in blocks:
        if block["type"] != "tool_result":
            parts += reader.parts(block, at)
            continue
        result = {
            "role": "tool",
            "tool_call_id": required(block, "tool_use_id", str, at),
            "content": reader.inner(block, "content", at),
        }
        failed = {"is_error": True} if optional(block, "is_error", bool, at) else {}
        results.append(result | failed | cache_mark(block))
    return (
        [*results, {"role": role, "content": parts}] if parts or (role == "user" and not results) else results
    )


def _assistant(blocks: Blocks, reader: PartReader, signatures: Signatures, foreign: bool) -> Json:
    parts: list[Json] = []
    calls: list[Json] = []
    thoughts: list[Carried] = []
    chars = 0
    for block, at in blocks:
        if (kind := block["type"]) == "thinking":
            text, signature = required(block, "thinking", str, at), optional(block, "signature", str, at)
            thoughts.append(signatures.read(text, signature or "", redacted=False))
        elif kind == "redacted_thinking":
            thoughts.append(signatures.read("", required(block, "data", str, at), redacted=True))
        elif kind == "tool_use":
            calls.append(_call(block, at))
        else:
            parts += (converted := reader.parts(block, at))
            chars += len(text_of(converted)) if reader.native else 0
        if (chars or calls) and reader.native and kind.endswith("thinking"):
            # Record the block's position among the text and calls, so that it is sent back in that order.
            thoughts[-1].details = [{"after": [chars, len(calls)]} | one for one in thoughts[-1].details]
    if not (thoughts or calls):
        return {"role": "assistant", "content": parts}
    others = {
        "reasoning_content": "".join(one.text for one in thoughts),
        "reasoning_details": [detail for one in thoughts if one.origin or foreign for detail in one.details],
        "tool_calls": calls,
    }
    return {"role": "assistant", "content": parts} | {key: value for key, value in others.items() if value}


def _call(block: Json, at: str) -> Json:
    function = {
        "name": required(block, "name", str, at),
        "arguments": encode(required(block, "input", dict, at)).decode(),
    }
    return {"id": required(block, "id", str, at), "type": "function", "function": function} | cache_mark(
        block
    )
