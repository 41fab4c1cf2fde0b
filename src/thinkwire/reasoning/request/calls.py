"""Repair a history's tool calls, so that each has an object as its arguments and exactly one result."""

from collections import Counter
from contextlib import suppress
from itertools import groupby
from typing import Any

import msgspec

from thinkwire.core.events import Json
from thinkwire.core.jsontext import decode_json
from thinkwire.reasoning.carry.history import calls_of
from thinkwire.reasoning.request.turns import joined, joined_content

_NO_RESULT = "[This call gave no result.]"
_RESULT = "[The result of a tool call:]"
# A struct with no fields: the text is checked, and nothing is built from it.
_OBJECT = msgspec.json.Decoder(msgspec.defstruct("Object", ()))


def has_broken_arguments(call: Json) -> bool:
    function = call.get("function")
    if not isinstance(function, dict):
        return False
    try:
        _OBJECT.decode(function.get("arguments"))  # type: ignore[arg-type]
    except (msgspec.DecodeError, RecursionError, TypeError):
        return True
    return False


def arguments_of(function: Json) -> Json:
    """The arguments as an object. Invalid JSON is wrapped in one, so that the model sees what it wrote."""
    arguments = function.get("arguments")
    if not isinstance(arguments, str) or not arguments.strip():
        return arguments if isinstance(arguments, dict) else {}
    with suppress(ValueError):
        if isinstance(value := decode_json(arguments.encode()), dict):
            return value
    return {"invalid_json": arguments}


def with_whole_arguments(messages: list[Json]) -> list[Json]:
    return [
        message | {"tool_calls": list(map(_with_valid_arguments, calls))}
        if any(map(has_broken_arguments, calls := calls_of(message)))
        else message
        for message in messages
    ]


def _with_valid_arguments(call: Json) -> Json:
    if not has_broken_arguments(call):
        return call
    arguments = msgspec.json.encode(arguments_of(call["function"])).decode()
    return call | {"function": call["function"] | {"arguments": arguments}}


def paired(messages: list[Json]) -> list[Json]:
    """Put each call's result straight after its turn. A result with no call becomes user text."""
    out: list[Json] = []
    calls: list[Json] = []
    for is_assistant, group in groupby(messages, lambda one: one.get("role") == "assistant"):
        run = list(group)
        if is_assistant:
            # Some clients send each call, and the text, as a message of its own.
            first = next((at for at, one in enumerate(run) if calls_of(one)), len(run) - 1)
            out += [*run[:first], joined(run[first:])]
            calls = calls_of(out[-1])
        else:
            out += _results_first(calls, run)
    return out


def _results_first(calls: list[Json], messages: list[Json]) -> list[Json]:
    """Order the messages that follow these calls: their results, placeholders for lost ones, the rest."""
    waiting = Counter(id_key(call.get("id")) for call in calls)
    named = {id_key(one.get("tool_call_id")) for one in messages}
    # A result that names no call is taken to be that of the next call that no other names.
    unnamed = (call.get("id") for call in calls if id_key(call.get("id")) not in named)
    results, rest = [], []
    for message in messages:
        if message.get("role") != "tool":
            rest.append(message)
            continue
        call_id = message.get("tool_call_id") or next(unnamed, "")
        if waiting[id_key(call_id)]:
            waiting[id_key(call_id)] -= 1
            results.append(message | {"tool_call_id": call_id})
        else:
            # With no id at all it is a malformed message, and gets its error.
            rest.append(_as_user_text(message) if "tool_call_id" in message else message)
    lost = [{"role": "tool", "tool_call_id": one, "content": _NO_RESULT} for one in waiting.elements()]
    return results + lost + rest


def _as_user_text(result: Json) -> Json:
    return {"role": "user", "content": joined_content([_RESULT, result.get("content")])}


def id_key(call_id: Any) -> str:
    """The id as a string, since a client may send any JSON value or none."""
    return "" if call_id is None else str(call_id)
