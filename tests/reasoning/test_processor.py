"""Each case is the deltas of each call, and what the client gets of them."""

import pytest

from tests.reasoning.models import TOOLS, model, request
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Summary, Usage
from thinkwire.reasoning.count.usage import summarize
from thinkwire.reasoning.plan import plan
from thinkwire.reasoning.processor import ReplyProcessor

QWEN, R1 = (
    model(options={"closing_phrase": "So:"}),
    model(format="deepseek_r1", options={"closing_phrase": ""}),
)
CALL = {"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}}
# In a list of deltas: the deadline passes.
DEADLINE = object()


def thinks(*words):
    return [Delta(thinking=word, tokens=1) for word in words]


def says(*words, finish="stop"):
    return [*(Delta(answer=word, tokens=1) for word in words), *([Delta(finish=finish)] if finish else [])]


def budget(tokens):
    return {"reasoning": {"max_tokens": tokens}}


def run(processor, *calls, told=None):
    """Returns the client's deltas, and the plan of each call."""
    out, plans = [], []
    for deltas in calls:
        plans.append(processor.next_call())
        processor.begin(plans[-1])
        processor.accept(0, whole=False)
        for delta in deltas:
            if delta is DEADLINE:
                processor.end_thinking("time")
            elif processor.hang_up_after is None:
                out += processor.feed([delta])
        out += processor.end(Summary(usage=told if len(plans) > 1 else None), 1)
    assert processor.state == "done"
    return out, plans


CASES = {
    "in a field": (QWEN, {}, [thinks("a", "b") + says("4")], "ab", "4", []),
    "in tags": (QWEN, {}, [says("<think>", "a", "</think>", "4")], "a", "4", []),
    "opened by the prompt": (R1, {}, [says("a", "</th", "ink>4")], "a", "4", []),
    "within the budget": (QWEN, budget(3), [thinks("a", "b") + says("4")], "ab", "4", []),
    "at the budget": (QWEN, budget(2), [thinks(*"abcd"), says("4")], "ab\n\nSo:", "4", ["ab\n\nSo:"]),
    "at a sentence": (R1, budget(6), [thinks(*"abc", ".", " d", " e"), says("4")], "abc.", "4", ["abc."]),
    "at the deadline": (R1, {}, [[*thinks("a"), DEADLINE, *thinks("b")], says("4")], "a", "4", ["a"]),
    "a deadline in the answer": (
        R1,
        {},
        [[*thinks("a"), *says("4", finish=None), DEADLINE, *says("2")]],
        "a",
        "42",
        [],
    ),
    "a stop in mid-thought": (QWEN, budget(9), [thinks("a") + says(), says("4")], "a", "4", ["a"]),
    "a call is an answer": (
        QWEN,
        budget(9) | {"tools": TOOLS},
        [[*thinks("a"), Delta(calls=[CALL]), *says(finish="tool_calls")]],
        "a",
        "",
        [],
    ),
    "no thinking at all": (R1, budget(0), [says("4")], "", "4", [""]),
    "a stop string": (QWEN, {"stop": "x"}, [thinks("x") + says("4x2")], "x", "4", []),
    "a new turn for an answer": (
        R1,
        budget(1),
        [thinks("a"), says("assistant\n<think>b</think>4")],
        "a",
        "4",
        ["a"],
    ),
    "no answer, and then another way": (
        QWEN,
        budget(9),
        [thinks("a") + says(), says("\n"), says("4")],
        "a",
        "4",
        ["a"],
    ),
    "a grammar that left no room": (
        model(format="deepseek_r1", has_routes=True),
        {"response_format": {"type": "json_object"}},
        [says("{}"), says("a", "</think>", "prose"), says("{}")],
        "a",
        "{}",
        ["a"],
    ),
}


@pytest.mark.parametrize(
    ("profile", "fields", "calls", "thinking", "answer", "prefills"), CASES.values(), ids=CASES
)
def test_the_client_gets_one_reply(profile, fields, calls, thinking, answer, prefills):
    out, plans = run(ReplyProcessor(plan(request(**fields), profile)), *calls)
    assert ("".join(one.thinking for one in out), "".join(one.answer for one in out)) == (thinking, answer)
    assert [one.finish for one in out if one.finish] == ["tool_calls" if "tools" in fields else "stop"]
    assert [one.prefill.thinking for one in plans if one.prefill] == prefills


def test_with_no_tokens_left_the_reply_ends_at_its_length():
    out, _ = run(ReplyProcessor(plan(request(max_tokens=1, **budget(1)), R1)), thinks("a"))
    assert out[-1].finish == "length"


def test_when_no_way_gives_an_answer_that_is_an_error():
    with pytest.raises(ApiError, match="gave no answer"):
        run(ReplyProcessor(plan(request(**budget(1)), R1)), thinks("a"), says(), says())


@pytest.mark.parametrize(
    ("status", "begun", "goes_on"), [(400, False, True), (429, False, False), (400, True, False)]
)
def test_only_a_refusal_of_the_way_itself_leads_to_the_next(status, begun, goes_on):
    processor = ReplyProcessor(plan(request(**budget(0)), R1))
    processor.begin(processor.next_call())
    processor.feed(says("4", finish=None) if begun else [])
    assert (processor.try_another_way(ApiError(status, "No")), processor.can_repeat) == (goes_on, not begun)


def test_a_slot_is_given_three_tokens_time_to_become_free():
    processor = ReplyProcessor(plan(request(**budget(11)), model("llamacpp")))
    processor.begin(processor.next_call())
    processor.accept(10, whole=False)
    processor.feed(thinks(*"a" * 11))
    processor.end(Summary(), 11)
    assert (processor.state, processor.pause) == ("answering", pytest.approx(0.3))


class Silent:
    """An engine that can be asked nothing."""

    has_vocabulary = False

    def __getattr__(self, name):
        async def nothing(*args):
            return None

        return nothing


async def test_the_prompt_counts_once_and_is_billed_twice_with_what_was_taken_back():
    processor = ReplyProcessor(plan(request(**budget(6)), R1))
    run(processor, thinks(*"abc", ".", " d", " e"), says("4"), told=Usage(prompt=14, completion=2))
    summary = await summarize(processor, Silent())
    assert (summary.usage.prompt, summary.usage.reasoning, summary.usage.completion) == (10, 4, 6)
    assert (summary.billed.prompt, summary.billed.completion, summary.thought.ended) == (24, 8, "budget")
