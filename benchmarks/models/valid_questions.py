"""Requests that state what a valid reply is, made of BFCL's questions and Kimi Vendor Verifier's schemas."""

import json
import random
import re
from itertools import chain, islice
from typing import NamedTuple

import jsonschema

# Reading a prompt is most of the time on a CPU, so a question with more text than this is left out.
_MAX_CHARS = 1100
_TYPES = {"dict": "object", "float": "number", "tuple": "array"}


class Question(NamedTuple):
    """`right` lists the right calls, with the values that each argument may have, if that is known."""

    id: str
    kind: str
    body: dict
    right: list | None


def questions(bfcl, verifier, count):
    """The first `count` of a fixed order, in which the kinds take turns."""
    kinds = [
        (_with_tools("named", row, right) for row, right in _bfcl(bfcl, "multiple", seed=1)),
        (_with_format(row, right) for row, right in _bfcl(bfcl, "simple_python", seed=2)),
        _of_schemas(verifier),
        (_with_tools("required", row, right) for row, right in _bfcl(bfcl, "multiple", seed=3)),
        (_with_tools("one call", row, right) for row, right in _bfcl(bfcl, "parallel", seed=4)),
    ]
    return list(islice(chain.from_iterable(zip(*kinds, strict=False)), count))


def grade(question, message):
    """Whether a reply's message is valid, and whether it is also right."""
    body = question.body
    calls = [
        (one["function"]["name"], one["function"]["arguments"]) for one in message.get("tool_calls") or ()
    ]
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in body.get("tools", ())}
    if wanted := body.get("response_format", {}).get("json_schema"):
        calls, schemas = [(wanted["name"], message.get("content") or "")], {wanted["name"]: wanted["schema"]}
    if isinstance(choice := body.get("tool_choice"), dict):
        schemas = {(name := choice["function"]["name"]): schemas[name]}
    try:
        values = [(name, json.loads(text)) for name, text in calls]
        for name, value in values:
            jsonschema.validate(value, schemas[name])
    except (KeyError, ValueError, jsonschema.ValidationError):
        return False, False
    if not values or (len(values) > 1 and body.get("parallel_tool_calls") is False):
        return False, False
    expected = [(plain_name(name), one) for call in question.right or () for name, one in call.items()]
    matches = (
        any(name == other and is_right(value, one) for other, one in expected) for name, value in values
    )
    return True, question.right is not None and all(matches)


def is_right(arguments, accepted):
    """BFCL lists the values that it accepts for each argument, with "" for one that may be left out."""
    return arguments.keys() <= accepted.keys() and all(
        any(_equals(arguments.get(key, ""), one) for one in values) for key, values in accepted.items()
    )


def _equals(value, wanted):
    if isinstance(value, dict) and isinstance(wanted, dict):
        return is_right(value, wanted)
    if isinstance(value, list) and isinstance(wanted, list):
        return len(value) == len(wanted) and all(map(_equals, value, wanted))
    if isinstance(value, str) and isinstance(wanted, str):
        return re.sub(r"\W", "", value.lower()) == re.sub(r"\W", "", wanted.lower())
    return value == wanted


def _bfcl(folder, name, seed):
    file = f"BFCL_v4_{name}.json"
    rows = zip(lines(folder / file), lines(folder / "possible_answer" / file), strict=True)
    short = [(row, answer["ground_truth"]) for row, answer in rows if len(json.dumps(row)) <= _MAX_CHARS]
    return random.Random(seed).sample(short, len(short))


def _with_tools(kind, row, right):
    tools = [
        _tool(plain_name(one["name"]), one["description"], standard(one["parameters"]))
        for one in row["function"]
    ]
    body = {"messages": row["question"][0], "tools": tools, "tool_choice": "required"}
    if kind == "named":
        body["tool_choice"] = {"type": "function", "function": {"name": plain_name(next(iter(right[0])))}}
    if kind == "one call":
        body["parallel_tool_calls"] = False
    return Question(row["id"], kind, body, right)


def _with_format(row, right):
    """The function's arguments are asked for as the answer, so only the schema says what its fields mean."""
    (function,) = row["function"]
    wanted = {
        "name": plain_name(function["name"]),
        "schema": standard(function["parameters"]),
        "strict": True,
    }
    messages = [
        {
            "role": "user",
            "content": f"Extract the details of this request: {row['question'][0][-1]['content']}",
        }
    ]
    body = {"messages": messages, "response_format": {"type": "json_schema", "json_schema": wanted}}
    return Question(row["id"], "answer", body, right)


def _of_schemas(folder):
    found = [
        (f"{file.parent.name}_{at}", schema)
        for file in sorted(folder.glob("**/validator_cases/*/valid.jsonl"))
        for at, schema in enumerate(lines(file))
        if schema.get("type") == "object"
        and schema.get("required")
        and len(json.dumps(schema)) <= _MAX_CHARS / 2
    ]
    messages = [{"role": "user", "content": "Call the tool once, with short arguments that fit its schema."}]
    for name, schema in random.Random(5).sample(found, len(found)):
        body = {
            "messages": messages,
            "tools": [_tool("submit", "Submit data.", schema)],
            "tool_choice": "required",
        }
        yield Question(name, "schema", body, None)


def _tool(name, description, parameters):
    function = {"name": name, "description": description, "parameters": parameters, "strict": True}
    return {"type": "function", "function": function}


def standard(schema):
    """BFCL writes Python's names for types."""
    schema = {
        key: value for key, value in schema.items() if (key, value) != ("type", "any") and key != "optional"
    }
    if "type" in schema:
        schema["type"] = _TYPES.get(schema["type"], schema["type"])
    if "items" in schema:
        schema["items"] = standard(schema["items"])
    if "properties" in schema:
        schema["properties"] = {name: standard(one) for name, one in schema["properties"].items()}
        schema["additionalProperties"] = False
    return schema


def plain_name(name):
    return name.replace(".", "_")


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line.strip()]
