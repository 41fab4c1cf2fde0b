"""A correct reply that looks like a fault passes unchanged, and only what cannot be wrong streams early."""

import json
from copy import deepcopy

import pytest

from tests.reasoning.driver import HELD_TOO_LONG
from tests.reasoning.models import HELLO, model, request
from tests.reasoning.valid.replies import QWEN, Got, calls, ended, having, piece, redone, text, tool, wanting
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.plan import plan

SCHEMA = having(n={"type": "integer", "maximum": 8}, s={"type": "string"}) | {"required": ["n"]}
F, G, STRICT = tool("f", SCHEMA), tool("g"), tool("f", SCHEMA, strict=True)
BOTH, JSON = {"tools": [STRICT, G]}, wanting(SCHEMA)
HOSTED, CUSTOM = {"type": "web_search"}, {"type": "custom", "custom": {"name": "sql"}}
SQL = Delta(calls=[{"index": 0, "id": "a", "type": "custom", "custom": {"name": "sql", "input": "SELECT"}}])
GOOD, LONG = '{"n": 1}', json.dumps({"s": "word " * 80, "n": 1})
SIGNED = Delta(thinking="More.", details=[{"type": "reasoning.text", "signature": "c2ln"}])
SIGNATURE = {"extra_content": {"google": {"thought_signature": "c2ln"}}}
CALLED_WRITE = [
    *HELLO,
    {"role": "assistant", "tool_calls": calls("write", "")[0].calls},
    {"role": "tool", "tool_call_id": "call_0", "content": "Done."},
]


def only(*tools, mode="auto"):
    return {"type": "allowed_tools", "allowed_tools": {"mode": mode, "tools": list(tools)}}


CORRECT = {
    "a hosted tool's call": ({"tools": [STRICT, HOSTED]}, ended(*calls("search", "{}"))),
    "a hosted tool that is like an offered one": (
        {"tools": [tool("mcp__web__search"), HOSTED]},
        ended(*calls("search", "{}")),
    ),
    "a required hosted tool, run unseen": (
        {"tools": [F, HOSTED], "tool_choice": "required"},
        ended(*text("A")),
    ),
    "a named hosted tool": ({"tools": [F, HOSTED], "tool_choice": HOSTED}, ended(*text("A"))),
    "a custom tool": ({"tools": [STRICT, CUSTOM], "tool_choice": CUSTOM}, ended(SQL)),
    "a provider's own choice": (BOTH | {"tool_choice": {"type": "auto"}}, ended(*calls("g", "{}"))),
    "an allowed tool": (BOTH | {"tool_choice": only(G)}, ended(*calls("g", "{}"))),
    "no call of an allowed tool": (BOTH | {"tool_choice": only(G)}, ended(*text("A"))),
    "text before a required call": (BOTH | {"tool_choice": "required"}, ended(*text("A"), *calls("f", GOOD))),
    "a missing argument, not strict": ({"tools": [F]}, ended(*calls("f", "{}"))),
    "too much, not strict": ({"tools": [F]}, ended(*calls("f", '{"n": 12}'))),
    "a wrong schema, not strict": ({"tools": [tool("f", {"type": "dict"})]}, ended(*calls("f", GOOD))),
    "objects side by side in a string": (BOTH, ended(*calls("f", '{"n": 1, "s": "{}{}"}'))),
    "the same call twice": (BOTH, ended(*calls("f", GOOD), *calls("f", GOOD, 1))),
    "names that differ by case": ({"tools": [tool("F"), F]}, ended(*calls("F", "{}"))),
    "text between calls": (BOTH, ended(*calls("f", LONG, 0, 9), *text("And"), *calls("g", "{}", 1))),
    "signed thinking between calls": (BOTH, ended(*calls("f", LONG, 0, 9), SIGNED, *calls("g", "{}", 1))),
    "a call's signature": (BOTH, ended(*calls("f", LONG, 0, 9, **SIGNATURE))),
    "interleaved calls": (
        BOTH,
        ended(piece(0, '{"n"', "f"), piece(1, "{", "g"), piece(0, ": 1}"), piece(1, "}")),
    ),
    "a call in place of JSON": (BOTH | JSON, ended(*text("I look."), *calls("g", "{}"))),
    "a refusal in place of JSON": (JSON, ended(Delta(message_fields={"refusal": "No."}))),
    "a refusal in place of a call": (
        BOTH | {"tool_choice": F},
        ended(Delta(message_fields={"refusal": "No."})),
    ),
    "filtered JSON": (JSON, ended(*text('{"s": "a'), finish="content_filter")),
    "JSON at the limit": (JSON, ended(*text('{"n": 1'), finish="length")),
    "a call at the limit": (BOTH, ended(*calls("f", '{"n": 1'), finish="length")),
    "text at the limit": (BOTH | {"tool_choice": "required"}, ended(*text("I will"), finish="length")),
    "the rest of a prefill": (
        JSON
        | {"continue_final_message": True, "messages": [*HELLO, {"role": "assistant", "content": '{"n"'}]},
        [*text(": 1}"), Delta(finish="stop")],
    ),
}


def parts(deltas):
    """What a client sees, in its order, however it was cut."""
    found = []
    for delta in deltas:
        texts = [("details", delta.details), ("thinking", delta.thinking), ("answer", delta.answer)]
        for call in delta.calls or ():
            function = call.get("function", {})
            head = {key: one for key, one in call.items() if key not in ("index", "function")}
            texts += (
                (call["index"], head and f"{head}{function.get('name')}"),
                (call["index"], function.get("arguments")),
            )
        for kind, one in *texts, ("fields", delta.message_fields), ("finish", delta.finish):
            if one and found and found[-1][0] == kind:
                found[-1][1] += one
            elif one:
                found.append([kind, one])
    return found


@pytest.mark.parametrize(("fields", "reply"), CORRECT.values(), ids=CORRECT)
def test_a_correct_reply_arrives_as_it_was_written(fields, reply, stream):
    got = Got(fields | {"stream": stream}, deepcopy(reply))
    assert (got.error, parts(got.out), got.repaired) == (None, parts(reply), set())


@pytest.mark.parametrize("fields", [JSON, BOTH | {"tool_choice": "required"}])
def test_thinking_that_stays_in_the_answer_is_neither_checked_nor_lost(fields):
    profile, written = model(format="minimax_m2_append_think"), "Hm.</think>[1]"
    got = Got(fields, redone(written), *[[*calls("g", "{}"), Delta(finish="stop")]] * 2, profile=profile)
    assert (got.answer.removeprefix("<think>"), got.calls) == (written, [("g", "{}")] * ("tools" in fields))


def test_the_clients_stop_string_ends_json_where_it_stands():
    got = Got(JSON | {"stop": ","}, ended(*text('{"n": 1, "s": ""}', 2)))
    assert (got.answer, got.finishes) == ('{"n": 1', ["stop"])


ONE = {"parallel_tool_calls": False}
CONVERTED = {
    "a type": (BOTH, ended(*calls("f", '{"n": "1"}', 0, 3)), [("f", GOOD)], "argument_types"),
    "a type, interleaved": (
        BOTH,
        ended(piece(0, '{"n"', "f"), piece(1, "{}", "g"), piece(0, ': "1"}')),
        [("f", GOOD), ("g", "{}")],
        "argument_types",
    ),
    "run together": (
        BOTH,
        ended(*calls("f", GOOD + '{"n": "2"}')),
        [("f", GOOD), ("f", '{"n": 2}')],
        "tool_arguments",
    ),
    "run into a long call": (
        BOTH,
        ended(*calls("f", f"{LONG}\n{GOOD}{LONG}", 0, 9)),
        [("f", LONG), ("f", GOOD)],
        "tool_arguments",
    ),
    "an empty object first": (BOTH, ended(*calls("f", "{}" + GOOD)), [("f", GOOD)], "tool_arguments"),
    "case": (BOTH, ended(*calls("F", GOOD)), [("f", GOOD)], "tool_name"),
    "a namespace": (
        {"tools": [tool("mcp__db__write")]},
        ended(*calls("Write", "{}")),
        [("mcp__db__write", "{}")],
        "tool_name",
    ),
    "a second call": (
        BOTH | ONE,
        ended(*calls("f", LONG, 0, 9), *calls("f", LONG, 1, 9)),
        [("f", LONG)],
        "tool_choice",
    ),
    "a second call at the limit": (
        BOTH | ONE,
        ended(*calls("g", "{}"), *calls("f", "{", 1), finish="length"),
        [("g", "{}")],
        "tool_choice",
    ),
    "a forbidden call at the limit": (
        BOTH | {"tool_choice": "none"},
        ended(*calls("g", "{}"), finish="length"),
        [],
        "tool_choice",
    ),
    "a forbidden call beside another": (
        BOTH | {"tool_choice": only(G)},
        ended(*calls("f", LONG, 0, 9), *calls("g", "{}", 1)),
        [("g", "{}")],
        "tool_choice",
    ),
}


@pytest.mark.parametrize(("fields", "reply", "expected", "repair"), CONVERTED.values(), ids=CONVERTED)
def test_what_has_one_reading_takes_no_second_call(fields, reply, expected, repair, stream):
    got = Got(fields | {"stream": stream}, deepcopy(reply))
    assert (got.calls, got.finishes, got.repaired) == (expected, [reply[-1].finish], {repair})
    assert list(got.choice().calls) == list(range(len(expected)))
    off = Got(fields | {"stream": stream}, deepcopy(reply), repair=False)
    assert (parts(off.out), off.repaired) == (parts(reply), set())


@pytest.mark.parametrize(
    "fields",
    [
        {"tools": [tool("mcp__db__write"), tool("mcp__disk__write")]},
        {"tools": [tool("mcp__db__write")], "messages": CALLED_WRITE},
    ],
)
def test_a_name_that_may_be_another_tools_is_never_guessed(fields):
    got = Got(fields, ended(*calls("write", "{}")), ended(*calls("write", "{}")))
    assert (got.calls, got.repaired) == ([("write", "{}")], set())


@pytest.mark.parametrize("before", [".", "json\n", " ) "])
def test_a_stray_mark_before_json_is_dropped(before):
    got = Got(JSON, ended(*text(before + GOOD, 1)))
    assert (got.answer.strip(), got.repaired) == (GOOD, {"code_fence"})


def so_far(fields, deltas):
    """All that a streaming client has had of these deltas."""
    reader = CallReader(plan(request(stream=True, **fields), QWEN), set())
    out = [reader.stop_holding() if one is HELD_TOO_LONG else reader.feed([one]) for one in deltas]
    pieces = (call for some in out for one in some for call in one.calls or ())
    return "".join(one.answer for some in out for one in some) + "".join(
        call["function"]["arguments"] for call in pieces
    )


@pytest.mark.parametrize(
    ("fields", "deltas", "expected"),
    [
        (BOTH, text("I look."), "I look."),
        (BOTH, calls("f", LONG[:300], 0, 9), LONG[:300]),
        ({"tools": [F]}, calls("f", LONG[:60], 0, 9), LONG[:60]),
        (JSON, text(LONG[:300], 9), LONG[:300]),
        (BOTH, [*calls("g", ""), *calls("f", LONG[:300], 1)], LONG[:300]),
        (BOTH, [*calls("f", '{"s": "a'), HELD_TOO_LONG, piece(0, "b")], '{"s": "ab'),
        (BOTH | {"tool_choice": "required"}, [*text("Well"), HELD_TOO_LONG, *text(".")], "Well."),
        (BOTH, [*calls("f", GOOD), *text("So"), HELD_TOO_LONG], "So" + GOOD),
        (BOTH, calls("f", GOOD), ""),
        (BOTH, [*calls("f", LONG[:300]), piece(0, LONG[300:])], LONG[:300]),
        (BOTH, calls("f", LONG), ""),
        (BOTH, calls("h", LONG[:300]), ""),
        (BOTH, [*calls("f", "{}"), *calls("f", LONG[:300], 1), HELD_TOO_LONG], ""),
        (BOTH, [*calls("f", "{}"), *text("So"), HELD_TOO_LONG], ""),
        (BOTH | {"tool_choice": G}, [*calls("f", LONG[:300]), HELD_TOO_LONG], ""),
    ],
)
def test_long_strings_stream_and_whole_json_waits_for_its_check(fields, deltas, expected):
    assert so_far(fields, [Delta(thinking="Hm."), *deltas]) == expected


def test_a_call_that_breaks_off_is_not_handed_over():
    got = Got(BOTH, [*text("So"), *calls("f", "{}"), ApiError(502, "Gone.")])
    assert (got.answer, got.calls, got.error.message) == ("So", [], "Gone.")


def test_each_choice_is_checked_on_its_own():
    second = [Delta(1, thinking="So."), Delta(1, answer="{}"), Delta(1, finish="stop")]
    hosted = model("openai", None, "gpt-4o")
    got = Got(JSON | {"n": 2}, ended(*text(GOOD)) + second, redone('{"n": 2}'), profile=hosted)
    assert [(got.choice(at).answer, got.choice(at).finish) for at in (0, 1)] == [
        ([GOOD], "stop"),
        (['{"n": 2}'], "stop"),
    ]
