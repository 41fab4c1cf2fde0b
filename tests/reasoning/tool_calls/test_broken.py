"""The tail says when the text ends in a call that the model got wrong, and never says so of a mention."""

import json
from random import Random

import pytest

from tests.reasoning.separate.test_canitoolcall import OUTPUTS
from tests.reasoning.tool_calls.parsing import TOOLS, pieces_of
from tests.support.mentions import mentions
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES, foreign_syntaxes
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.parser import CallParser
from thinkwire.reasoning.tool_calls.render import render_calls
from thinkwire.reasoning.tool_calls.rules import Rules

MARKED = [name for name, syntax in TOOL_SYNTAXES.items() if not syntax.bare]
GOOD = '<tool_call>\n{"name": "get_tide", "arguments": {"port": "Brest"}}\n</tool_call>'
UNKNOWN = GOOD.replace("get_tide", "get_wind")
MALFORMED = GOOD.replace('"Brest"', "Brest")
UNREAD = '<tool_call>\nget_tide(port="Brest")\n</tool_call>'
FAULTS = pytest.mark.parametrize("call", [UNKNOWN, MALFORMED, UNREAD])


def is_broken(text, model="", tools=TOOLS, thinking="", **rules):
    """The tail's verdict, which is the same whole and in pieces."""
    verdicts = set()
    for pieces in [text], pieces_of(text, Random(text)):
        parser = CallParser(Rules(tools, foreign=foreign_syntaxes(model, None), **rules), thinking)
        for piece in pieces:
            parser.feed(piece)
        verdicts.add(parser.finish().broken)
    (verdict,) = verdicts
    return verdict


def written(syntax, name):
    return render_calls(TOOL_SYNTAXES[syntax], [ToolCall(name, json.dumps({"port": "Brest"}))])


def malformed(syntax):
    """A call with stray text after its last value."""
    row, text = TOOL_SYNTAXES[syntax], written(syntax, "get_tide")
    closer = row.parameter_closer.format(key="port").strip()
    value = closer if row.arguments == "tags" else "Brest" + (row.quote or '"')
    return text.replace(value, f"{value} ?\n")


@pytest.mark.parametrize("syntax", MARKED)
def test_a_faulty_call_is_broken_in_every_marked_syntax_and_a_good_one_is_not(syntax):
    for before in "", "One moment.\n":
        assert is_broken(before + written(syntax, "get_wind"))
        assert is_broken(before + malformed(syntax))
        assert not is_broken(before + written(syntax, "get_tide"))


@pytest.mark.parametrize("syntax", TOOL_SYNTAXES)
def test_no_mention_of_a_faulty_call_is_broken(syntax):
    whole = written(syntax, "get_tide")
    for call in written(syntax, "get_wind"), malformed(syntax):
        for text in mentions(call):
            assert not is_broken(text), text
    for end in range(1, len(whole), 1 + len(whole) // 15):
        for rest in " is how it starts.", "\n\nThen come the arguments (as JSON)", " and {so on}", "是开头。":
            assert not is_broken(whole[:end] + rest), whole[:end] + rest


@FAULTS
@pytest.mark.parametrize(
    "frame",
    ["\n\n@\n", "I look.\n@", "I look:\n\n  @<|im_end|>", f"{GOOD}\n@", f"{GOOD}@", f"{MALFORMED}\n@"],
)
def test_a_faulty_call_that_starts_its_line_and_ends_the_text_is_broken(call, frame):
    assert is_broken(frame.replace("@", call), "Qwen3-8B")


@FAULTS
@pytest.mark.parametrize(
    "frame",
    [
        "The log has @",
        "It wrote: @",
        "@\nThat is wrong.",
        "@ is wrong, though it ends in </tool_call>",
        "@\nThe right value is {port}",
        "```xml\n@\n```",
        "```\n@",
        "Like so:\n\n    @",
        "Like so:\n    @",
        "> @",
        "It says:\n- @",
        'It says "\n@',
        f"A right one:\n{GOOD}\nA wrong one:\n@",
        "<tool_response>9</tool_response>\n@",
        f"@\n{GOOD}",
    ],
)
def test_a_faulty_call_elsewhere_is_not_broken(call, frame):
    assert not is_broken(frame.replace("@", call), "Qwen3-8B")


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "get_tide", "arguments": {"port": "Brest"}',
        '<tool_call>{"name": "get_tide", "arguments": {"port": "Brest"}</tool_call>',
        '<tool_call>{"name": "get_tide", "arguments": {"port": "Brest"}}}}</tool_call>',
        '<tool_call>{"name": "get_tide", "port": "Brest"}</tool_call>',
        '<tool_call>{"name": "write", "arguments": {"text": "if (a) {\n  say("b");\n}\nend"}}</tool_call>',
        '<tool_call>{name: "get_tide", arguments: {}}</tool_call>',
        '<tool_call>{"function": {"name": "get_tide"}}</tool_call>',
        "<tool_call>\n<function=get_tide>\n<port>Brest</port>\n</function>\n</tool_call>",
        '[TOOL_CALLS]get_tide[ARGS]{"port": Brest}</s>',
    ],
)
def test_the_faults_that_models_make_are_broken(text):
    assert is_broken(text)


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>',
        '<tool_call>\n{"name": "get_tide", "arguments": {...}}\n</tool_call>',
        '<tool_call>\n{"name": "function_name", "arguments": {}}\n</tool_call>',
        '<tool_call>\n{"name": "...", "arguments": {}}\n</tool_call>',
        "<tool_call>\n</tool_call>",
        "<tool_call>\n{the JSON goes here}\n</tool_call>",
        "<tool_call> opens a call to get_tide, which ends with </tool_call>",
        "<function=get_tide><parameter=port> opens a value, which ends with </parameter>",
        '[TOOL_CALLS]get_tide[ARGS]{port} is short for {"port": 1}',
    ],
)
def test_a_description_of_the_syntax_is_not_broken(text):
    assert not is_broken(f"The format is:\n{text}")


@FAULTS
def test_another_models_syntax_is_not_broken(call):
    assert not is_broken(call, "Devstral-Small")


def test_a_call_that_is_offered_but_not_allowed_is_not_broken():
    assert not is_broken(GOOD, allowed={"now"})


def test_with_no_marker_only_the_models_own_syntax_with_an_offered_name_is_broken():
    call, llama = '{"name": "get_tide", "parameters": {"port": Brest}}', "Llama-3.3-70B-Instruct"
    assert is_broken(call, llama)
    assert not is_broken(call)
    assert not is_broken(call, "Qwen3-8B")
    assert not is_broken(call, llama, wants_json=True)
    for answer in (
        '{"name": "Ada", "age": 36}',
        '{"name": "stack", "parameters": {"size": 2}}',
        '{"name": "get_tide", "parameters": {}, "description": "Tides"}',
    ):
        assert not is_broken(answer, llama)


def test_no_output_that_canitoolcall_labels_with_calls_is_broken():
    called = [output for output in OUTPUTS if (output.get("expected") or {}).get("tool_calls")]
    assert len(called) == 359
    assert [one["id"] for one in called if is_broken(one["raw_output"], tools=one["tools"])] == []
