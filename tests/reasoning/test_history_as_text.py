"""A tool loop's history, as a model gets it whose template drops parts of it."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reasoning.models import TOOLS, model, request
from thinkwire.reasoning.plan import plan

DROPPED = ("calls_as_text", "thinking_as_text")
QUESTION = {"role": "user", "content": "Q"}


def dropping(format, *needs, **facts):
    return model("llamacpp", format, template_needs=dict.fromkeys(needs, True), **facts)


SMOLLM3 = dropping("smollm3", *DROPPED)
GRANITE = dropping(
    "granite3_3", "calls_as_text", "call_instruction", history_syntax="granite", call_instruction="Call so."
)


def turn(*calls, **more):
    listed = [
        {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        for id, name, arguments in calls
    ]
    return {"role": "assistant", "content": None, "tool_calls": listed} | more


def result(call_id, content="14"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def sent(profile, messages, **fields):
    return plan(request(messages, tools=TOOLS, **fields), profile).request.messages


def texts(profile, messages, **fields):
    return [one["content"] for one in sent(profile, messages, **fields)]


LOOP = [QUESTION, turn(("a", "f", {}), reasoning_content="Look."), result("a")]
CALL = '<tool_call>\n{"name": "f", "arguments": {}}\n</tool_call>'


def test_smollm3_reads_its_thinking_its_call_and_the_result():
    assert texts(SMOLLM3, LOOP) == [
        "Q",
        f"<think>\nLook.\n</think>\n{CALL}",
        "<tool_response>\n14\n</tool_response>\nThat is the result of f.",
    ]


@pytest.mark.parametrize(
    ("system", "fields", "is_written"),
    [
        ("A", {"reasoning_effort": "none"}, False),
        ("A", {"thinking_token_budget": 0}, False),
        ("A /no_think", {}, False),
        ("A /think", {"reasoning_effort": "none"}, True),
    ],
)
def test_with_thinking_off_an_earlier_turn_gets_no_second_block(system, fields, is_written):
    written = texts(SMOLLM3, [{"role": "system", "content": system}, *LOOP], **fields)[2]
    assert ("Look." in written) == is_written


def test_a_template_that_drops_nothing_gets_the_history_as_it_came():
    assert sent(dropping("smollm3"), LOOP) == LOOP


def test_results_in_any_order_name_their_calls_and_calls_of_one_tool_their_arguments():
    calls = turn(("a", "read", {"path": "x"}), ("b", "read", {"path": "y" * 999}), ("c", "list", {}))
    got = texts(GRANITE, [QUESTION, calls, result("c", "3"), result("b", "2"), result("a", "1"), result("z")])
    assert got[2:] == [
        "3\nThat is the result of list.",
        '2\nThat is the result of read({"path": "' + "y" * 190 + "…).",
        '1\nThat is the result of read({"path": "x"}).',
        "14\nThat is the result of a tool call.",
    ]


def test_an_id_that_is_used_again_names_the_latest_call():
    history = [QUESTION, turn(("0", "f", {})), QUESTION, turn(("0", "g", {})), result("0")]
    assert texts(GRANITE, history)[-1] == "14\nThat is the result of g."


def test_a_repeated_call_is_shown_each_time():
    assert texts(SMOLLM3, LOOP + LOOP[1:] * 2)[1:] == texts(SMOLLM3, LOOP)[1:] * 3


def test_a_result_in_parts_keeps_every_part():
    text, image = {"type": "text", "text": "T"}, {"type": "image_url", "image_url": {"url": "data:,"}}
    assert texts(GRANITE, [*LOOP[:2], result("a", [text, text])])[-1] == "T\nT\nThat is the result of f."
    assert texts(GRANITE, [*LOOP[:2], result("a", [text, image])])[-1][:-1] == [text, image]


@st.composite
def steps(draw):
    """What one step adds: calls and their results in any order, or an answer. A user may then speak."""
    thinking = {"reasoning_content": draw(st.sampled_from(["", "Look.", "Look again."]))}
    ids = draw(st.lists(st.sampled_from("abc"), max_size=3))
    calls = [(id, draw(st.sampled_from("fg")), {"n": draw(st.integers(0, 2))}) for id in ids]
    if not calls:
        return [{"role": "assistant", "content": "Done."} | thinking, QUESTION]
    results = [result(id, draw(st.sampled_from(["", "14"]))) for id in draw(st.permutations(ids))]
    said = turn(*calls, content=draw(st.sampled_from([None, "Wait."])), **thinking)
    return [said, *results, *draw(st.sampled_from([[], [QUESTION]]))]


@pytest.mark.parametrize(
    "profile",
    [SMOLLM3, GRANITE, dropping("qwen3", "results_as_text"), dropping("deepseek_r1", "tools_as_text")],
    ids=["smollm3", "granite", "no results", "no tools"],
)
@given(st.booleans(), st.lists(steps(), min_size=1, max_size=5))
def test_each_steps_prompt_starts_with_the_one_before(profile, has_system, added):
    history = [{"role": "system", "content": "A"}] * has_system + [QUESTION]
    prompts = [sent(profile, history)]
    for step in added:
        history = history + step
        prompts.append(sent(profile, history))
    for before, after in pairwise(prompts):
        assert after[: len(before)] == before != after
