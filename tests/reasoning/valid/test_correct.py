"""The turn's table for corrections: these outcomes in, and those calls, names and errors out."""

import json
from copy import deepcopy

import pytest

from tests.reasoning.models import model
from tests.reasoning.valid.replies import QWEN, Got, calls, ended, having, redone, text, tool, wanting
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta
from thinkwire.reasoning.valid.corrections import MAX_TRIES

SCHEMA = having(n={"type": "integer", "maximum": 8}, s={"type": "string"}) | {"required": ["n"]}
F, G = tool("f", SCHEMA, strict=True), tool("g")
BOTH, LOOSE, JSON = {"tools": [F, G]}, {"tools": [G]}, wanting(SCHEMA)
GOOD, BAD, LONG_BAD = '{"n": 1}', '{"n": 12}', json.dumps({"s": "word " * 80, "n": 12})
OUTAGE = ApiError(503, "Out.")
HOSTED = model("openai", None, "gpt-4o")

# The request, each call's outcome, and then the client's answer and calls, and the repair's name.
CASES = {
    "arguments": (BOTH, [ended(*calls("f", BAD)), redone(GOOD)], "", [("f", GOOD)], "schema"),
    "on the last try": (
        BOTH,
        [ended(*calls("f", BAD)), redone(BAD), redone("{}"), redone(GOOD)],
        "",
        [("f", GOOD)],
        "schema",
    ),
    "one call of three": (
        BOTH,
        [
            ended(*text("So."), *calls("g", "{}"), *calls("f", BAD, 1), *calls("f", '{"n": 2}', 2)),
            redone(GOOD),
        ],
        "So.",
        [("g", "{}"), ("f", GOOD), ("f", '{"n": 2}')],
        "schema",
    ),
    "a long call that came at once": (
        BOTH,
        [ended(*calls("f", LONG_BAD)), redone(GOOD)],
        "",
        [("f", GOOD)],
        "schema",
    ),
    "no object, not strict": (LOOSE, [ended(*calls("g", "[1]")), redone("{}")], "", [("g", "{}")], "schema"),
    "broken arguments": (LOOSE, [ended(*calls("g", "{a}")), redone("{}")], "", [("g", "{}")], "schema"),
    "another tool": (
        BOTH | {"tool_choice": F},
        [ended(*calls("g", "{}")), redone(GOOD)],
        "",
        [("f", GOOD)],
        "tool_choice",
    ),
    "text for a call": (
        BOTH | {"tool_choice": F},
        [ended(*text("No.")), redone(GOOD)],
        "",
        [("f", GOOD)],
        "tool_choice",
    ),
    "a call for text": (
        BOTH | {"tool_choice": "none"},
        [ended(*calls("g", "{}")), redone("Yes.")],
        "Yes.",
        [],
        "tool_choice",
    ),
    "no such tool": (
        LOOSE,
        [ended(*calls("h", "{}")), ended(*calls("g", "{}"))],
        "",
        [("g", "{}")],
        "tool_name",
    ),
    "no such tool, twice": (
        LOOSE,
        [ended(*calls("h", "{}")), ended(*calls("i", "{}"))],
        "",
        [("h", "{}")],
        None,
    ),
    "no such tool, and an outage": (
        LOOSE,
        [ended(*calls("h", "{}")), [OUTAGE]],
        "",
        [("h", "{}")],
        None,
    ),
    "broken arguments after no such tool": (
        LOOSE,
        [ended(*calls("h", "{}"), *calls("g", "{a}", 1)), redone("{}"), ended(*calls("h", "{}"))],
        "",
        [("h", "{}"), ("g", "{}")],
        "schema",
    ),
    "an answer": (JSON, [ended(*text(BAD)), redone(GOOD)], GOOD, [], "schema"),
    "prose for an answer": (JSON, [ended(*text("It is 1.")), redone(GOOD)], GOOD, [], "schema"),
    "a fence with no JSON": (JSON, [ended(*text("```\n{a}\n```")), redone(GOOD)], GOOD, [], "schema"),
    "prose after an answer": (JSON, [ended(*text(f"{GOOD} Or 2.")), redone(GOOD)], GOOD, [], "schema"),
    "an answer after a cut": (
        JSON | {"reasoning": {"max_tokens": 1}},
        [[Delta(thinking="Hm.", tokens=1)] * 3, redone(BAD), redone(GOOD)],
        GOOD,
        [],
        "schema",
    ),
}


@pytest.mark.parametrize(("fields", "outcomes", "answer", "called", "repair"), CASES.values(), ids=CASES)
def test_only_the_invalid_part_is_written_again(fields, outcomes, answer, called, repair, stream):
    got = Got(fields | {"stream": stream}, *deepcopy(outcomes, {id(OUTAGE): OUTAGE}))
    assert (got.error, got.answer, got.calls, got.outcomes) == (None, answer, called, [])
    assert (got.finishes, got.repaired) == (["tool_calls" if called else "stop"], {repair} - {None})
    assert got.thinking.count("Hm.") == 1


def test_a_corrected_call_keeps_its_id_and_its_signature():
    signature = {"google": {"thought_signature": "c2ln"}}
    first, second = ended(*calls("f", BAD, extra_content=signature)), ended(*calls("f", GOOD))
    (call,) = Got(BOTH, first, second, profile=HOSTED).choice().calls.values()
    assert (call["id"], call["extra_content"], call["function"]["arguments"]) == ("call_0", signature, GOOD)


@pytest.mark.parametrize("profile", [QWEN, HOSTED])
@pytest.mark.parametrize(
    ("fields", "reply", "words"),
    [
        (
            BOTH,
            calls("f", BAD),
            "the arguments of `f` are invalid: at `n`, 12 is greater than the maximum of 8",
        ),
        (BOTH, calls("h", "{}"), "there is no tool `h`"),
        (BOTH | {"tool_choice": "required"}, text("No."), "it calls no tool, and one must be called"),
        (BOTH | {"tool_choice": "none"}, calls("g", "{}"), "it calls `g`, which may not be called now"),
        (JSON, text("{}"), 'the answer is invalid: "n" is a required property'),
    ],
)
def test_after_the_last_try_the_error_says_what_is_wrong(profile, fields, reply, words):
    again = [*reply, Delta(finish="stop")]
    got = Got(fields, ended(*deepcopy(reply)), *(deepcopy(again) for _ in range(9)), profile=profile)
    assert (got.error.status, got.error.code, len(got.plans)) == (502, "invalid_output", 1 + MAX_TRIES)
    assert got.error.message.endswith(f"{words}.")
    assert (got.answer, got.calls, got.finishes) == ("", [], [])


@pytest.mark.parametrize(
    ("fields", "reply"),
    [
        (BOTH, calls("f", LONG_BAD, 0, 9)),
        (BOTH, [*calls("f", LONG_BAD, 0, 9), *text("So"), *calls("g", "{}", 1)]),
        (LOOSE, calls("g", LONG_BAD + " or so", 0, 9)),
        (JSON, text(LONG_BAD, 9)),
    ],
)
def test_what_has_been_sent_is_not_corrected_and_never_becomes_whole(fields, reply):
    got = Got(fields, ended(*reply))
    sent = got.calls[0][1] if got.calls else got.answer
    assert (got.error.code, got.finishes, len(got.plans)) == ("invalid_output", [], 1)
    assert "word " * 70 in sent
    assert "}" not in sent


@pytest.mark.parametrize(("status", "code"), [(400, "invalid_output"), (429, None), (503, None)])
def test_a_correction_that_fails_ends_the_turn(status, code):
    got = Got(JSON, ended(*text(BAD)), [ApiError(status, "No.")], profile=HOSTED)
    assert (got.error.code, got.error.status, len(got.plans)) == (code, 502 if code else status, 2)


def test_with_repairs_off_nothing_is_checked():
    got = Got(wanting({"type": "text"}), ended(*text("No.")), repair=False)
    assert (got.error, got.answer) == (None, "No.")
