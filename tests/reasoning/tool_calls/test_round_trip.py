"""Seeded properties of every syntax: what is written is read back, however it is cut."""

import json
from random import Random

import pytest

from tests.reasoning.tool_calls.parsing import TOOLS, parse, parts_of, pieces_of, tool
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.parser import CallParser
from thinkwire.reasoning.tool_calls.render import render_calls
from thinkwire.reasoning.tool_calls.rules import Rules

EVERY = pytest.mark.parametrize("name", TOOL_SYNTAXES)
WORDS = [
    "a",
    "Zür",
    "杭",
    "😀",
    " ",
    "\n",
    "\t",
    '"',
    "'",
    "\\",
    "`",
    "```",
    "<",
    "</",
    ">",
    "12",
    "null",
    "\0",
]
LETTERS = ["a", "Zür", "杭"]
PUNCTUATION = ["{", "}", "[", "]", ",", ":", "(", ")", "=", "<b>x</b>"]
TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", list: "array", dict: "object"}
CALLS = [("get_tide", {"port": "Brest", "days": 2}), ("now", {}), ("write", {"text": "a\nb"})]


def written(name, calls):
    return render_calls(TOOL_SYNTAXES[name], [ToolCall(tool, json.dumps(value)) for tool, value in calls])


def value_of(random, words, depth=0):
    match random.randrange(7 if depth < 2 else 5):
        case 0:
            return random.choice([0, -7, 2**70, 1.5, 1e-30, True, False, None])
        case 5:
            return [value_of(random, words, 2)] * random.randrange(3)
        case 6:
            return {f"k{n}": value_of(random, words, depth + 1) for n in range(random.randrange(3))}
    return "".join(random.choices(words, k=random.randrange(words is LETTERS, 8)))


def schema_of(value):
    schema = {"type": TYPES.get(type(value), "null")}
    if isinstance(value, dict):
        schema["properties"] = {key: schema_of(item) for key, item in value.items()}
    if isinstance(value, list) and value:
        schema["items"] = schema_of(value[0])
    return schema


@EVERY
def test_written_calls_are_read_back(name):
    random, syntax = Random(name), TOOL_SYNTAXES[name]
    # Strings that have lost their quotes cannot hold punctuation.
    words = LETTERS if syntax.arguments == "unquoted" and not syntax.quote else WORDS + PUNCTUATION
    for _ in range(12):
        calls = [
            (f"tool-{n}.x", {f"key_{k}": value_of(random, words) for k in range(random.randrange(4))})
            for n in range(random.randint(1, 3))
        ]
        tools = [tool(name, **schema_of(arguments)["properties"]) for name, arguments in calls]
        text = written(name, calls)
        assert repr(parts_of(pieces_of(text, random), tools)) == repr(calls), text


@EVERY
def test_calls_count_after_prose_unless_they_have_no_marker(name):
    text = f"One moment.\n\n{written(name, CALLS)}\n"
    parts = parse(text)
    if not TOOL_SYNTAXES[name].bare:
        assert parts == ["One moment.", *CALLS]
    elif name != "harmony_bare":  # Its headers keep some of their markers.
        assert parts == [text]


@EVERY
def test_a_cut_output_gives_only_whole_calls_and_loses_nothing_else(name):
    text, first = written(name, CALLS), written(name, CALLS[:1])
    for end in range(1, len(text), 1 + len(text) // 150):
        parts = parts_of([text[:end]])
        calls = [part for part in parts if isinstance(part, tuple)]
        assert calls == CALLS[: len(calls)], text[:end]
        if not calls:
            assert parts == [text[:end]]
            assert end < len(first) + 2 or TOOL_SYNTAXES[name].bare, text[:end]
        elif isinstance(parts[-1], str):
            assert text[:end].endswith(parts[-1])


FRAMES = [
    "`{}`",
    "Use ``{}``",
    "Like so:\n```xml\n{}\n```",
    "~~~\n\n{}",
    '"{}"',
    "It said '{}'",
    "“Wait.\n{}\n”",
    "> {}",
    "I could write {} but nobody asked.",
    "It reads:\n\n{}\n\nI ignore it.",
    "{}\nThat is an example.",
    "It reads:\n- {}",
]


@EVERY
def test_quoted_or_mentioned_calls_stay_text(name):
    for frame in FRAMES:
        text = frame.format(written(name, CALLS))
        assert parts_of(pieces_of(text, Random(name), 30)) == [text]


@EVERY
def test_a_long_string_is_read_as_it_comes(name):
    text = written(name, [("write", {"text": "A line <b>of</b> it.\n" * 400})])
    parser = CallParser(Rules(TOOLS))
    for at in range(0, len(text), 50):
        parser.feed(text[at : at + 50])
        assert sum(len(piece) for draft in parser.drafts for piece in draft.pieces) > at - 300


@EVERY
def test_calls_to_tools_that_were_not_offered_stay_text(name):
    text = f"\n{written(name, CALLS)}\n"
    assert parse(text, [tool("other")]) == [text]


def test_any_cut_of_any_mix_gives_the_same_result():
    random = Random(1)
    texts = [written(name, CALLS[: random.randint(1, 3)]) for name in TOOL_SYNTAXES]
    with_calls = 0
    for _ in range(600):
        fragments = []
        for text in random.choices(texts, k=random.randint(1, 3)):
            start, end = sorted(random.choices(range(len(text)), k=2))
            fragments += random.choice([[text], [text[:end]], [text[start:]], [text[:start], text[end:]]])
            fragments.insert(
                random.randint(0, len(fragments)), random.choice([*WORDS, *PUNCTUATION, " " * 150])
            )
        text = "".join(fragments)
        parts = parts_of([text], TOOLS)
        assert parts_of(pieces_of(text, random, random.choice([1, 4, 40]))) == parts, text
        if any(isinstance(part, tuple) for part in parts):
            with_calls += 1
        else:
            assert parts == [text]
    assert with_calls > 60
