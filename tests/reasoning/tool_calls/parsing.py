"""Run the parser of tool calls over a text in pieces."""

import json

from thinkwire.reasoning.tool_calls.parser import CallParser
from thinkwire.reasoning.tool_calls.rules import Rules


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


def parts_of(pieces, tools=TOOLS, thinking="", **rules):
    """The text before the calls, the calls as (name, arguments), and the text that is left among them."""
    pieces, parser = list(pieces), CallParser(Rules(tools, **rules), thinking)
    text, tail = "".join(map(parser.feed, pieces)), parser.finish()
    assert text + tail.text + tail.raw == "".join(pieces)
    assert tail.calls or not tail.raw
    calls = [(call.name, json.loads(call.arguments)) for call in tail.calls]
    return [part for part in (text + tail.text, *calls, tail.leftover) if part]


def parse(text, tools=TOOLS, **options):
    """The parts of a text, which are the same whole and a character at a time."""
    parts = parts_of([text], tools, **options)
    assert parts_of(text, tools, **options) == parts
    return parts
