"""The turn as a table: these outcomes in, and those calls and that reply out."""

import pytest

from tests.reasoning.driver import DEADLINE, SPOILED, drive
from tests.reasoning.models import HELLO, TOOLS, model, request
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Usage
from thinkwire.reasoning.count.usage import summarize

QWEN, R1 = (
    model(options={"closing_phrase": "So:"}),
    model(format="deepseek_r1", options={"closing_phrase": ""}),
)
CALL = {"index": 0, "id": "a", "function": {"name": "f", "arguments": "{}"}}


def thinks(*words):
    return [Delta(thinking=word, tokens=1) for word in words]


def says(*words, finish="stop"):
    return [*(Delta(answer=word, tokens=1) for word in words), *([Delta(finish=finish)] if finish else [])]


def budget(tokens):
    return {"reasoning": {"max_tokens": tokens}}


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
    turn = drive(request(**fields), profile, *calls)
    assert (turn.thinking, turn.answer, turn.outcomes) == (thinking, answer, [])
    assert turn.finishes == ["tool_calls" if "tools" in fields else "stop"]
    assert [one.prefill.thinking for one in turn.plans if one.prefill] == prefills


def test_with_no_tokens_left_the_reply_ends_at_its_length():
    assert drive(request(max_tokens=1, **budget(1)), R1, thinks("a")).finishes == ["length"]


def test_when_no_method_gives_an_answer_that_is_an_error():
    with pytest.raises(ApiError, match="gave no answer"):
        drive(request(**budget(1)), R1, thinks("a"), says(), says())


def refused(message="No", status=400):
    return [ApiError(status, message)]


@pytest.mark.parametrize("outcome", [refused(), refused(status=500), SPOILED, says()])
def test_a_continuation_that_fails_is_followed_by_asking_again(outcome):
    turn = drive(request(**budget(1)), QWEN, thinks("a"), outcome, says("4"))
    assert (turn.answer, turn.plans[-1].prefill) == ("4", None)
    assert turn.plans[-1].request.messages[-1]["content"].endswith("a\n\nSo:")


@pytest.mark.parametrize("outcome", [refused(status=429), says("4", finish=None) + refused()])
def test_a_failure_that_is_no_refusal_of_the_method_ends_the_turn(outcome):
    with pytest.raises(ApiError, match="No"):
        drive(request(**budget(1)), QWEN, thinks("a"), outcome)


def test_a_refused_field_of_the_gateways_is_left_out_of_every_later_call():
    turn = drive(request(**budget(1)), QWEN, refused("Unknown: return_token_ids"), thinks("a"), says("4"))
    assert [bool(call.refused) for call in turn.plans] == [False, True, True]
    assert (turn.checked, turn.plans[1].request.notes.adapted) == ([{"return_token_ids"}], set())


def test_a_refused_field_of_the_clients_is_left_out_and_reported():
    turn = drive(request(top_k=3), model("gemini", None), refused('Unknown name "top_k":'), says("4"))
    assert ["top_k" in call.request.fields for call in turn.plans] == [True, False]
    assert (turn.checked, turn.plans[1].request.notes.adapted) == ([], {"top_k"})


def test_rejected_signatures_are_left_out():
    signed = [*HELLO, {"role": "assistant", "content": "Hi", "reasoning_details": [{}]}, *HELLO]
    turn = drive(request(signed), model("messages", None), refused("Invalid `signature`"), says("4"))
    assert ["reasoning_details" in call.request.messages[1] for call in turn.plans] == [True, False]


NO_ROOM = "This model's maximum context length is 1000 tokens and your request has 736 input tokens"


def test_a_limit_that_is_too_high_is_lowered_and_the_reserve_with_it():
    turn = drive(request(max_tokens=4000), QWEN, refused(NO_ROOM), says("4"))
    assert [(call.request.max_tokens, call.limits.tokens) for call in turn.plans] == [
        (4000, 2976),
        (200, 100),
    ]


def test_the_limit_of_an_answers_call_is_lowered_without_thinking_again():
    turn = drive(request(max_tokens=400, **budget(1)), QWEN, thinks("a"), refused(NO_ROOM), says("4"))
    assert [call.request.max_tokens for call in turn.plans] == [400, 399, 200]


def test_a_refused_history_is_repaired_once():
    asked = request([{"role": "developer", "content": "Be brief."}, *HELLO])
    turn = drive(asked, model("generic", None), refused("Unknown role"), says("4"))
    assert [call.request.messages[0]["role"] for call in turn.plans] == ["developer", "system"]
    with pytest.raises(ApiError, match="Unknown role"):
        drive(asked, model("generic", None), refused("Unknown role"), refused("Unknown role"))


@pytest.mark.parametrize(("before", "prefills"), [([], [None]), (thinks("a"), ["a"])])
def test_when_the_engines_parser_fails_the_calls_are_asked_for_as_text(before, prefills):
    failure = refused("Failed to parse input", 500)
    turn = drive(request(tools=TOOLS), model("llamacpp"), before + failure, says("4"))
    assert [call.prefill and call.prefill.thinking for call in turn.plans[1:]] == prefills
    assert turn.plans[1].request.fields["tool_choice"] == "none"


def test_a_slot_is_given_three_tokens_time_to_become_free():
    turn = drive(request(**budget(11)), model("llamacpp"), thinks(*"a" * 11), says("4"))
    assert turn.waits == [pytest.approx(0.3)]


def test_a_deadline_that_passes_while_a_probe_is_prepared_cancels_that_probe():
    thinking = thinks(*[" a", " b", " c", "."] * 20)
    asked = request(reasoning={"early_stop": True, "closing_phrase": ""})
    turn = drive(asked, model("llamacpp"), thinking, DEADLINE, says("7"), says("4"))
    assert (turn.answer, turn.replies[0].probe.deltas) == ("4", [])


class Silent:
    """An engine that can be asked nothing."""

    has_vocabulary = False

    def __getattr__(self, name):
        async def nothing(*args):
            return None

        return nothing


async def test_the_prompt_counts_once_and_is_billed_twice_with_what_was_taken_back():
    answer = [*says("4"), Usage(prompt=14, completion=2)]
    turn = drive(request(**budget(6)), R1, thinks(*"abc", ".", " d", " e"), answer)
    summary = await summarize(turn.replies[0], Silent())
    assert (summary.usage.prompt, summary.usage.reasoning, summary.usage.completion) == (10, 4, 6)
    assert (summary.billed.prompt, summary.billed.completion, summary.thought.ended) == (24, 8, "budget")
