"""Run the parser of tool calls over a text in pieces, and check the order of its events."""

import json
import re

from thinkwire.reasoning.repair.tool_calls.events import CallJoiner, ToolCall
from thinkwire.reasoning.repair.tool_calls.parser import CallParser


def tool(name, **properties):
    schemas = {key: {"type": value} if isinstance(value, str) else value for key, value in properties.items()}
    return {
        "type": "function",
        "function": {"name": name, "parameters": {"type": "object", "properties": schemas}},
    }


TOOLS = [
    tool("get_tide", port="string", days="integer"),
    tool("write", path="string", text="string"),
    tool("now"),
]


def pieces_of(text, random, longest=9):
    at = 0
    while at < len(text):
        yield text[at : (at := at + random.randint(1, longest))]


def events_of(pieces, tools=TOOLS, **options):
    parser = CallParser(tools, **options)
    events = [event for piece in pieces for event in parser.feed(piece)] + parser.finish()
    order = "".join(f"{type(event).__name__} " for event in events)
    assert re.fullmatch("(Text |CallStart (Arguments )*(CallEnd|NotACall) )*", order), order
    return events


def parts_of(pieces, tools=TOOLS, **options):
    """The texts, each run of them joined, and the calls as (name, arguments)."""
    parts = []
    for part in CallJoiner().feed(events_of(pieces, tools, **options)):
        if isinstance(part, ToolCall):
            parts.append((part.name, json.loads(part.arguments)))
        elif parts and isinstance(parts[-1], str):
            parts[-1] += part
        else:
            assert part
            parts.append(part)
    return parts


def parse(text, tools=TOOLS, **options):
    """The parts of a text, which are the same whole and a character at a time."""
    parts = parts_of([text], tools, **options)
    assert parts_of(text, tools, **options) == parts
    return parts
