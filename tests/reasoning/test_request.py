"""The repairs of a request, as a plan makes them."""

import json
from copy import deepcopy
from itertools import pairwise
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.reasoning.models import model, request
from tests.support import history_rules
from tests.support.history_rules import FORMAT, SCHEMA
from thinkwire.core.errors import ApiError
from thinkwire.core.request import Repair
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.reasoning.plan import plan
from thinkwire.reasoning.request.refusals import repaired_after
from thinkwire.upstreams.failures import classify


def said(role):
    return lambda content, **more: {"role": role, "content": content} | more


system, developer, user, assistant = map(said, ("system", "developer", "user", "assistant"))


def calls(*ids, arguments="{}", content=None):
    function = {"name": "f", "arguments": arguments}
    return assistant(
        content, tool_calls=[{"id": one, "type": "function", "function": function} for one in ids]
    )


def result(call_id, content="14"):
    return {"role": "tool", "tool_call_id": call_id, "content": content}


def sent(profile, messages, **fields):
    return plan(request(messages, **fields), profile).request


DEEPSEEK, MISTRAL, KIMI = model("deepseek"), model("mistral"), model("moonshot")
QWEN, CLAUDE = model(name="Qwen/Qwen3.6-27B"), model("anthropic")
Q, LOST = user("Q"), "[This call gave no result.]"
PART = {"type": "text", "text": "B", "cache_control": {"type": "ephemeral"}}

REPAIRS = {
    "a developer": (DEEPSEEK, [developer("A"), Q], [system("A"), Q], "developer_role"),
    "two systems": (QWEN, [system("A"), system("B"), Q], [system("A\n\nB"), Q], "late_system"),
    # Gemini reads only the last, with no error: https://github.com/microsoft/autogen/issues/6117
    "two systems for Gemini": (
        model("gemini"),
        [system("A"), system("B"), Q],
        [system("A\n\nB"), Q],
        "late_system",
    ),
    "a system in parts": (
        QWEN,
        [system("A"), system([PART]), Q],
        [system([{"type": "text", "text": "A"}, PART]), Q],
        "late_system",
    ),
    "a late developer": (
        QWEN,
        [Q, assistant("A"), developer("B"), user("C")],
        [Q, assistant("A"), user("B\n\nC")],
        "developer_role late_system",
    ),
    "cut arguments": (
        QWEN,
        [Q, calls("a", arguments='{"x'), result("a")],
        [Q, calls("a", arguments='{"invalid_json":"{\\"x"}'), result("a")],
        "broken_arguments",
    ),
    "no arguments": (
        QWEN,
        [Q, calls("a", arguments=""), result("a")],
        [Q, calls("a"), result("a")],
        "broken_arguments",
    ),
    "arguments as an object": (
        QWEN,
        [Q, calls("a", arguments={"x": 1}), result("a")],
        [Q, calls("a", arguments='{"x":1}'), result("a")],
        "broken_arguments",
    ),
    "only thinking, filled": (
        DEEPSEEK,
        [Q, assistant(None, reasoning_content="Hm"), Q],
        [Q, assistant("", reasoning_content="Hm"), Q],
        "empty_fields",
    ),
    "a list of no calls": (
        DEEPSEEK,
        [Q, assistant("A", tool_calls=[]), Q],
        [Q, assistant("A"), Q],
        "empty_fields",
    ),
    "only thinking, dropped": (
        MISTRAL,
        [Q, assistant([{"type": "thinking", "thinking": []}]), user("B"), assistant(" "), user("C")],
        [user("Q\n\nB\n\nC")],
        "empty_turn",
    ),
    "a call with no result": (
        KIMI,
        [Q, calls("a", "b"), result("b"), Q],
        [Q, calls("a", "b"), result("b"), result("a", LOST), Q],
        "unpaired_calls",
    ),
    "a result with no call": (
        CLAUDE,
        [result("a"), Q],
        [user("[The result of a tool call:]\n\n14"), Q],
        "unpaired_calls",
    ),
    "a message before the result": (
        DEEPSEEK,
        [Q, calls("a"), system("B"), result("a")],
        [Q, calls("a"), result("a"), system("B")],
        "unpaired_calls",
    ),
    "a turn in pieces": (
        DEEPSEEK,
        [Q, calls("a"), calls("b"), assistant("A"), result("a"), result("b")],
        [Q, calls("a", "b", content="A"), result("a"), result("b")],
        "unpaired_calls",
    ),
    "a result with no id": (
        DEEPSEEK,
        [Q, calls("a", "b"), {"role": "tool", "content": "14"}, result("a")],
        [Q, calls("a", "b"), result("b"), result("a")],
        "unpaired_calls",
    ),
    "Kimi's ids": (
        model(name="moonshotai/Kimi-K2.5"),
        [Q, calls("functions.f:0"), result("functions.f:0"), calls("call_x"), result("call_x")],
        [Q, calls("functions.f:0"), result("functions.f:0"), calls("functions.f:1"), result("functions.f:1")],
        "call_ids",
    ),
    "Anthropic's ids": (
        CLAUDE,
        [Q, calls("f:0", "f:0"), result("f:0", "1"), result("f:0", "2")],
        [Q, calls("f_0", "f_0_1"), result("f_0", "1"), result("f_0_1", "2")],
        "call_ids",
    ),
}


@pytest.mark.parametrize(("profile", "messages", "expected", "names"), REPAIRS.values(), ids=REPAIRS)
def test_a_fault_is_repaired_and_named_and_the_callers_history_stays(profile, messages, expected, names):
    before = deepcopy(messages)
    made = sent(profile, messages)
    assert (made.messages, made.notes.adapted, messages) == (expected, set(names.split()), before)


@pytest.mark.parametrize(("profile", "messages", "expected", "names"), REPAIRS.values(), ids=REPAIRS)
def test_without_repair_only_a_protocols_own_needs_are_met(profile, messages, expected, names):
    made = plan(replace(request(messages), repair=False), profile).request
    assert made.messages == (expected if (profile, names) == (CLAUDE, "call_ids") else messages)


@pytest.mark.parametrize(("profile", "messages", "expected", "names"), REPAIRS.values(), ids=REPAIRS)
def test_a_server_of_no_known_dialect_gets_the_history_as_it_is(profile, messages, expected, names):
    assert sent(model("generic", name=profile.name), messages).messages is messages


@pytest.mark.parametrize("dialect", DialectTable().names)
def test_a_sound_history_stays_the_same_objects(dialect):
    messages = [system("A"), Q, calls("a1b2c3d4e"), result("a1b2c3d4e"), assistant("B"), Q, assistant("C")]
    made = sent(model(dialect), messages)
    assert (made.messages is messages, made.notes.adapted) == (True, set())


@pytest.mark.parametrize(
    ("name", "seen", "repaired"),
    [("Qwen3.6", False, False), ("Qwen3.6", None, True), ("m", True, True), ("m", None, False)],
)
def test_a_render_outranks_the_name(name, seen, repaired):
    made = sent(model(name=name, template_needs={"late_system": seen}), [Q, system("A")])
    assert (made.messages == [user("Q\n\nA")]) == repaired


@pytest.mark.parametrize(
    ("dialect", "schema", "kind"),
    [("deepseek", SCHEMA, "json_object"), ("zai", {"type": "array"}, None), ("minimax", SCHEMA, None)],
)
@pytest.mark.parametrize("lead", [[], [system("A")]])
def test_a_schema_that_cannot_be_sent_is_told(dialect, schema, kind, lead):
    wanted = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema, "description": "Stock."}}
    made = sent(model(dialect), [*lead, Q], response_format=wanted)
    told, question = made.messages

    assert (told["role"], told["content"].startswith("A\n\n"), question) == ("system", bool(lead), Q)
    assert "Stock." in told["content"]
    assert json.loads(told["content"].rpartition("\n")[2]) == schema
    assert made.fields.get("response_format") == (kind and {"type": kind})
    assert made.notes.adapted == {f"response_format={kind or 'prompt'}"}
    assert (made.wants_json, made.constrained) == (True, bool(kind))


def test_a_format_that_the_provider_has_is_left_alone():
    assert sent(DEEPSEEK, [Q], response_format={"type": "json_object"}).messages == [Q]
    assert sent(MISTRAL, [Q], response_format=FORMAT).fields["response_format"] == FORMAT


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "The maximum context length is 10. Reduce the length of the messages."),
        (400, "Invalid schema for response_format 'stock': 'default' is not supported."),
        (400, "temperature must be at most 2"),
        (401, "No role has this key."),
        (503, "The system is busy."),
    ],
)
def test_a_refusal_that_no_repair_cures_stands(status, message):
    asked = request([developer("A"), Q, calls("call_1"), result("call_1")], response_format=FORMAT)
    failure = classify(ApiError(status, message), plan(asked, model("generic")), ())
    assert repaired_after(failure, asked, model("generic")) is None


EVERY = frozenset(get_args(Repair)) - {"named_results", "calls_as_text", "results_as_text"}
IDS = st.sampled_from(["a", "b", "a1b2c3d4e", ""])
TEXTS = st.sampled_from(["T", "", None, [PART]])
MESSAGES = st.one_of(
    st.builds(lambda make, text: make(text), st.sampled_from([system, developer, user, assistant]), TEXTS),
    st.builds(
        lambda ids, text: calls(*ids, arguments=text),
        st.lists(IDS, max_size=3),
        st.sampled_from(["{}", "{", "1"]),
    ),
    st.builds(result, IDS),
)


def with_every_repair(messages):
    return plan(replace(request(messages), refused=EVERY), model("generic")).request.messages


@given(st.lists(MESSAGES, max_size=10))
def test_any_history_comes_out_as_the_strictest_provider_wants_it(messages):
    body = {"messages": (made := with_every_repair([*messages, Q]))}
    roles, every = history_rules.roles(body), history_rules.calls(body)

    assert not history_rules.is_unpaired(body)
    assert not {"system", "developer"} & {*roles[1:]}
    assert not {("user", "user"), ("assistant", "assistant"), ("tool", "user")} & {*pairwise(roles)}
    assert all(one.get("tool_calls") or one["content"] for one in made if one["role"] == "assistant")
    assert all(history_rules.is_object(one["function"]["arguments"]) and len(one["id"]) == 9 for one in every)
    assert len({one["id"] for one in every}) == len(every)
    assert json.dumps(made).count("14") >= sum(one["role"] == "tool" for one in messages)
    assert with_every_repair(made) is made
    assert with_every_repair([*messages, Q, calls("a"), result("a")])[: len(made)] == made


@given(st.data())
def test_a_history_of_any_shape_raises_nothing(data):
    junk = st.sampled_from(
        [None, 1, "", "tool", "assistant", "system", [], [1], {}, [{}], [{"id": [], "function": 1}]]
    )
    keys = st.sampled_from(["role", "content", "tool_calls", "tool_call_id"])
    messages = data.draw(st.lists(st.dictionaries(keys, junk) | MESSAGES, max_size=6))
    asked = replace(request(messages, response_format=FORMAT), refused=frozenset(get_args(Repair)))
    assert plan(asked, model("generic")).request.messages[0]["role"] == "system"
