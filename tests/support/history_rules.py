"""Rules of the history that several providers have. Each gives its source, and an error in like words."""

import json
import re

from tests.support.providers import QUESTION, TOOLS, Rule, assistants, at, call, callers, history

AGAIN = {"role": "user", "content": "And bolts?"}
SCHEMA = {"type": "object", "properties": {"hinges": {"type": "integer"}}}
FORMAT = {"type": "json_schema", "json_schema": {"name": "stock", "schema": SCHEMA}}


def roles(body):
    return [message["role"] for message in body["messages"]]


def calls(body):
    return [one for message in callers(body) for one in message["tool_calls"]]


def loop(call_id="call00000", arguments="{}"):
    made = call(0) | {"id": call_id, "function": {"name": "stock", "arguments": arguments}}
    turn = {"role": "assistant", "content": None, "tool_calls": [made]}
    return {
        "tools": TOOLS,
        "messages": [*QUESTION, turn, {"role": "tool", "tool_call_id": call_id, "content": "14"}],
    }


def is_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except (TypeError, ValueError):
        return False


def is_unpaired(body):
    waiting = []
    for message in body["messages"]:
        if message["role"] == "tool" and message["tool_call_id"] in waiting:
            waiting.remove(message["tool_call_id"])
        elif message["role"] == "tool" or waiting:
            return True
        else:
            waiting = [one["id"] for one in message.get("tool_calls") or ()]
    return bool(waiting)


def _rule(repair, broken, example):
    return lambda source, error: Rule(repair, source, broken, error, example, adapted=repair)


def _silent(body):
    return [one for one in assistants(body) if not one.get("tool_calls") and not one.get("content")]


_INTERRUPTED = {"messages": [*QUESTION, {"role": "assistant", "content": None, "reasoning": "First"}, AGAIN]}

developer_role = _rule(
    "developer_role",
    lambda body: "developer" in roles(body),
    {"messages": [{"role": "developer", "content": "Be brief."}, *QUESTION]},
)
late_system = _rule(
    "late_system",
    lambda body: "system" in roles(body)[1:],
    {
        "messages": [
            {"role": "system", "content": "Count."},
            {"role": "system", "content": "Be brief."},
            *QUESTION,
        ]
    },
)
broken_arguments = _rule(
    "broken_arguments",
    lambda body: not all(is_object(one["function"]["arguments"]) for one in calls(body)),
    loop(arguments='{"shelf": '),
)
empty_turn = _rule("empty_turn", _silent, _INTERRUPTED)
null_content = _rule(
    "empty_fields", lambda body: any(one.get("content") is None for one in _silent(body)), _INTERRUPTED
)
unpaired_calls = _rule(
    "unpaired_calls", is_unpaired, {"tools": TOOLS, "messages": history(tool_calls=[call(0), call(1)])}
)


def json_schema(source, error, model=None):
    def broken(body):
        return at(body, "response_format.type") == "json_schema" and model in (None, body["model"])

    example = {"response_format": FORMAT} | ({"model": model} if model else {})
    return Rule("json_schema", source, broken, error, example, adapted="response_format")


def call_ids(pattern, source, error):
    def broken(body):
        return not all(re.fullmatch(pattern, one["id"]) for one in calls(body))

    return _rule("call_ids", broken, loop("ws_" + "5e" * 24))(source, error)
