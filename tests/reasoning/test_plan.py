from copy import deepcopy
from operator import attrgetter

import pytest
from msgspec.structs import replace

from tests.reasoning.models import HELLO, TOOLS, model, request
from thinkwire.core.errors import ApiError
from thinkwire.reasoning.continuations import answer_calls
from thinkwire.reasoning.plan import for_each_choice, plan, with_prompt, without_fields

QWEN, R1, SMOL = (
    model(),
    model(format="deepseek_r1"),
    model("llamacpp", "smollm3", renders=True, off_closes=True),
)
PLAIN, GEMMA = model(format=None, thinks=False), model("ollama", "gemma4")
ON, OFF = ({"chat_template_kwargs": {"enable_thinking": value}} for value in (True, False))
TAGGED = [{"role": "system", "content": "/think"}, *HELLO]
JSON = {"response_format": {"type": "json_object"}}


def budget(tokens, **more):
    return {"reasoning": {"max_tokens": tokens} | more}


PLANS = {
    "nothing asked": (
        QWEN,
        {},
        {"request.fields": {}, "start.thinks": True, "stream": False, "limits.tokens": None},
    ),
    "a plain model": (
        PLAIN,
        {"stop": "x"},
        {"request.fields": {"stop": "x"}, "start.thinks": False, "start.opened": False},
    ),
    "off": (
        QWEN,
        {"reasoning_effort": "none"},
        {"request.fields": OFF, "start.thinks": False, "start.answers_only": True},
    ),
    "off with no switch": (R1, {"reasoning_effort": "none"}, {"start.skips_thinking": True}),
    "a budget": (
        QWEN,
        budget(9),
        {"request.fields": ON, "limits.tokens": 9, "stream": True, "can_cut": True},
    ),
    "a budget in the engine's own bytes": (
        model(format="glm47"),
        budget(9, closing_phrase=""),
        {"request.fields": ON | {"thinking_token_budget": 9}, "limits.native": True},
    ),
    "a reserve below the budget": (
        QWEN,
        budget(9, answer_reserve=6) | {"max_tokens": 10},
        {"limits.tokens": 4, "limits.tokens_are": "reserve"},
    ),
    "an effort as a budget": (
        QWEN,
        {"reasoning_effort": "low"},
        {"limits.tokens": 1024, "request.notes.adapted": {"reasoning_effort=1024"}},
    ),
    "a default that is not sure": (
        GEMMA,
        {"max_tokens": 10, "reasoning": {"answer_reserve": 6}},
        {"start.thinks": None, "limits.tokens": 4},
    ),
    "thinking of a plain model": (PLAIN, budget(9), {"request.notes.ignored": {"reasoning.max_tokens"}}),
    "stop strings": (QWEN, {"stop": "x"}, {"request.fields": {}, "limits.stops": ("x",), "stream": True}),
    "an opener": (SMOL, {"reasoning": {"enabled": True}}, {"needs_opener": True}),
    "no opener unasked": (SMOL, {}, {"needs_opener": False, "start.opened": None}),
    "a grammar to try": (model(has_routes=True), JSON, {"grammar": "try", "request.fields": JSON}),
    "a grammar for later": (SMOL, JSON | budget(9), {"grammar": "later", "request.fields": ON}),
    "a grammar on an engine that splits": (
        GEMMA,
        JSON | {"reasoning": {"enabled": True}},
        {"grammar": "now"},
    ),
    "a block that the client opened": (
        QWEN,
        {"messages": [*HELLO, {"role": "assistant", "content": "<think>"}], "continue_final_message": True},
        {"start.opened": True},
    ),
}


@pytest.mark.parametrize(("profile", "fields", "expected"), PLANS.values(), ids=PLANS)
def test_a_plan_has_all_that_was_decided_and_leaves_the_request_alone(profile, fields, expected):
    asked = request(**deepcopy(fields))
    before = deepcopy(asked)
    made = plan(asked, profile)
    assert {path: attrgetter(path)(made) for path in expected} == expected
    assert (asked, replace(plan(asked, profile), contract=made.contract)) == (before, made)


def test_a_strict_plan_refuses_what_it_would_ignore():
    with pytest.raises(ApiError, match="strict"):
        plan(request(**budget(9)), model(format=None, thinks=False, options={"strict": True}))


@pytest.mark.parametrize(
    ("fields", "prompt", "opened", "skips"),
    [
        ({}, "assistant\n<think>\n", True, False),
        ({}, "assistant\n", False, False),
        ({}, None, None, False),
        ({"reasoning_effort": "none"}, "assistant\n<think>\n\n</think>\n", False, False),
        ({"reasoning_effort": "none", "messages": TAGGED}, "assistant\n", False, True),
    ],
)
def test_the_prompt_says_where_the_output_starts(fields, prompt, opened, skips):
    made = with_prompt(plan(request(**fields), SMOL), prompt)
    assert (made.start.opened, made.start.skips_thinking) == (opened, skips)


@pytest.mark.parametrize(("fields", "seeds"), [({}, [7]), (budget(9), [7, 8, 9])])
def test_choices_that_may_be_cut_each_get_a_call(fields, seeds):
    calls = for_each_choice(plan(request(n=3, seed=7, **fields), QWEN))
    assert [call.request.fields["seed"] for call in calls] == seeds


@pytest.mark.parametrize(
    ("profile", "fields", "thinking", "methods"),
    [
        (model(renders=True), {}, "Hm", ["inline", "raw", None]),
        (model(renders=True), {"tools": TOOLS}, "Hm", ["inline", None]),
        (QWEN, {}, "", [None, "inline"]),
        (GEMMA, JSON, "Hm", [None]),
        (model("deepseek", name="deepseek-v4-pro"), {}, "Hm", [None]),
    ],
)
def test_the_methods_to_get_an_answer_come_best_first(profile, fields, thinking, methods):
    calls = answer_calls(plan(request(max_tokens=50, **fields), profile), 0, thinking, 20)
    assert [call.prefill and call.prefill.method.form for call in calls] == methods
    assert {(call.request.max_tokens, call.start.answers_only, call.stream) for call in calls} == {
        (20, True, True)
    }


def test_a_refused_budget_is_left_to_the_monitor():
    native = plan(request(**budget(9, closing_phrase="")), model(format="glm47"))
    assert not without_fields(native, frozenset({"thinking_token_budget"})).limits.native


@pytest.mark.parametrize(
    ("effort", "ceiling", "sent"), [("high", 300, "minimal"), ("high", 5000, "medium"), ("low", 5000, "low")]
)
def test_a_ceiling_lowers_the_effort_where_that_is_all_that_limits_the_thinking(effort, ceiling, sent):
    call = plan(
        request(reasoning_effort=effort), model("openai", name="gpt-5", options={"max_budget": ceiling})
    )
    assert call.request.fields["reasoning_effort"] == sent
    assert call.request.notes.adapted == ({f"reasoning_effort={sent}"} if sent != effort else set())
