"""A call's arguments stream as they come, and the SDK can always read them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from jiter import from_json

from tests.apis.messages.test_encode import blocks, call
from tests.support.scripted import DONE, HANG, chunk
from thinkwire.apis.messages.tool_input import ToolInput

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-99, 99) | st.just(-1.5e-7) | st.text('a"\\\n é😀{', max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text('k"', max_size=2), inner, max_size=3),
    max_leaves=8,
)
TEXTS = st.builds(
    json.dumps,
    st.dictionaries(st.sampled_from("abc"), VALUES),
    ensure_ascii=st.booleans(),
    indent=st.sampled_from([None, 1]),
)


def streamed(text, size, cut=False):
    """All that is passed on, which is parsed at each step as the SDK does it."""
    given, passed = ToolInput(), ""
    for at in range(0, len(text), size):
        if passed := passed + given.feed(text[at : at + size]):
            from_json(passed.encode(), partial_mode=True)
    return passed and passed + given.end(cut=cut)


@given(TEXTS, st.integers(1, 9))
def test_an_object_is_passed_on_byte_for_byte(text, size):
    assert streamed(text, size) == text


@given(
    TEXTS,
    st.integers(1, 9),
    st.integers(1, 60),
    st.sampled_from(["", "x", "\n", '"', "}", "]", ",", "\\", "{}"]),
    st.booleans(),
)
def test_text_that_goes_wrong_ends_as_an_object_with_no_value_to_act_on(text, size, at, junk, goes_on):
    text = text[:at] + junk + (text[at:] if goes_on else "")
    try:
        expected = json.loads(text)
    except ValueError:
        expected = {"INVALID_JSON": text}
    got = json.loads(streamed(text, size))
    assert got == dict.fromkeys(got) | expected


@given(TEXTS, st.integers(1, 9), st.integers(1, 60))
def test_a_cut_call_stays_unfinished(text, size, at):
    passed = streamed(text := text[:-1][:at], size, cut=True)
    assert text.startswith(passed)
    assert isinstance(from_json(passed.encode(), partial_mode=True), dict)


def script(upstream, *pieces, end=()):
    deltas = [one if "content" in one else {"tool_calls": [one]} for one in pieces]
    upstream.chat([*map(chunk, deltas), *(end or [chunk(finish="tool_calls"), DONE])])


@pytest.fixture
def ask(caller):
    made = caller()
    made.stream = True
    return made


TOOLS = [{"name": name, "input_schema": {"type": "object", "properties": {}}} for name in "fg"]


@pytest.mark.parametrize("stream", [True])
@pytest.mark.parametrize("before", [[], [call(0, '{"a"', "f"), call(0, ":1}")], [call(0, "", "f")]])
def test_a_long_argument_arrives_while_the_model_still_writes(ask, upstream, before):
    at = len(before[:1])
    script(upstream, *before, call(at, '{"b": ', "g"), call(at, '"' + "so far " * 9), end=[HANG])
    asked = {"model": ask.model, "messages": [{"role": "user", "content": "Go"}], "max_tokens": 4000}
    with ask.sdk().messages.stream(**asked, tools=TOOLS, timeout=4) as events:
        assert any(event.type == "input_json" and "so far" in event.partial_json for event in events)


@pytest.mark.parametrize("stream", [True])
def test_interleaved_calls_and_text_come_one_block_at_a_time(ask, upstream):
    pieces = [call(0, "", "f"), call(1, '{"b"', "g"), call(0, '{"a"'), call(0, ': "x'), {"content": "So."}]
    script(upstream, *pieces, call(1, ': "y'), call(0, '"}'), call(1, 'z"'), call(0, "\n"), call(1, "}"))

    assert blocks(ask()) == [("tool_use", {"a": "x"}), ("tool_use", {"b": "yz"}), ("text", "So.")]
    assert ask.events()[-2]["delta"]["stop_reason"] == "tool_use"


@pytest.mark.parametrize("stream", [True])
@pytest.mark.parametrize(
    ("last", "finish", "reason", "given"),
    [
        ('"b": "cu', "length", "max_tokens", {"a": 1}),
        ("'b': 2}", "tool_calls", "tool_use", {"a": None, "INVALID_JSON": "{\"a\": 1, 'b': 2}"}),
    ],
)
def test_a_call_that_does_not_end_well_says_so(ask, upstream, last, finish, reason, given):
    script(upstream, call(0, '{"a"', "f"), call(0, ": 1, "), call(0, last), end=[chunk(finish=finish), DONE])
    message = ask()
    assert (message.stop_reason, blocks(message)) == (reason, [("tool_use", given)])


def test_on_responses_the_call_that_was_cut_is_incomplete_wherever_it_stands(through, upstream, stream):
    pieces = [call(0, "{}", "f"), call(1, '{"a', "f"), call(2, '{"b', "f")]
    script(upstream, *pieces, end=[chunk(finish="length"), DONE])
    api = through().sdk().responses
    made = api.create(model="vllm/qwen3", input="Go", stream=stream)
    response = list(made)[-1].response if stream else made

    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert [item.status for item in response.output] == ["completed", "incomplete", "incomplete"]
