"""Read the tool calls that a prompt expects or that a reply made, in one form that can be compared."""

import json
from contextlib import suppress
from typing import Any

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.events import Json


def read_calls(calls: list[Any]) -> list[Json]:
    """Each has a `name` and `arguments`, which may be inside `function`, and be written as JSON text."""
    read = []
    for call in calls:
        function = call.get("function", call) if isinstance(call, dict) else None
        if not (isinstance(function, dict) and isinstance(function.get("name"), str)):
            raise ThinkwireError('a call must be written as {"name": "...", "arguments": {...}}.')
        arguments: Any = function.get("arguments") or {}
        with suppress(TypeError, ValueError, RecursionError):
            arguments = json.loads(arguments)
        read.append({"name": function["name"], "arguments": arguments})
    return read


def same_calls(made: list[Json], expected: list[Json]) -> bool:
    """Parallel calls may come in any order."""
    return len(made) == len(expected) and all(made.count(call) == expected.count(call) for call in expected)
