"""Markup of a broken call is never the answer, and text that only looks like it arrives as it was written."""

import pytest

from tests.reasoning.driver import HELD_TOO_LONG
from tests.reasoning.models import model
from tests.reasoning.valid.replies import Got, ended, redone, text, tool
from thinkwire.core.errors import ApiError

TOOLS = {"tools": [tool("tide")]}
GOOD = '<tool_call>\n{"name": "tide", "arguments": {"port": "Brest"}}\n</tool_call>'
MALFORMED, UNKNOWN = GOOD.replace('"Brest"', "Brest"), GOOD.replace("tide", "wind")
UNREAD = '<tool_call>\ntide(port="Brest")\n</tool_call>'
CALLED = [("tide", '{"port": "Brest"}')]
FAULTS = pytest.mark.parametrize("markup", [MALFORMED, UNKNOWN, UNREAD])
SIZES = pytest.mark.parametrize("size", [1, 7, 999])


@FAULTS
@SIZES
@pytest.mark.parametrize("before", ["", "One moment."])
def test_a_broken_call_is_made_again(markup, size, before):
    got = Got(TOOLS, ended(*text(f"{before}\n{markup}".lstrip(), size)), redone(GOOD))
    assert (got.answer, got.calls, got.finishes, got.repaired) == (
        before,
        CALLED,
        ["tool_calls"],
        {"tool_call"},
    )


@SIZES
def test_so_is_one_in_a_syntax_with_no_marker(size):
    call, llama = '{"name": "tide", "parameters": {"port": "Brest"}}', model(format=None, name="Llama-3.1-8B")
    got = Got(TOOLS, ended(*text(call.replace('"Brest"', "Brest"), size)), redone(call), profile=llama)
    assert (got.answer, got.calls) == ("", CALLED)


def test_a_correction_that_is_broken_too_is_no_answer():
    got = Got(TOOLS, ended(*text(MALFORMED)), *(redone(f"So.\n{MALFORMED}") for _ in range(9)))
    assert (got.error.code, got.answer, got.finishes) == ("invalid_output", "", [])


@FAULTS
@SIZES
def test_a_mention_a_cut_and_a_reply_with_repairs_off_stay_text(markup, size):
    for answer, finish, repair in [
        (f"{markup}\n\nThat one is wrong.", "stop", True),
        (f"It reads:\n```\n{markup}\n```", "stop", True),
        (markup, "length", True),
        (markup, "stop", False),
    ]:
        got = Got(TOOLS, ended(*text(answer, size), finish=finish), repair=repair)
        assert (got.answer, got.finishes, got.repaired) == (answer, [finish], set())


def test_held_markup_is_released_after_the_wait_or_a_failure():
    answer = f"{MALFORMED}\nThat one is wrong"
    got = Got(TOOLS, ended(*text(answer), HELD_TOO_LONG, *text(".")))
    assert [one.answer for one in got.out if one.answer] == [answer, "."]
    assert Got(TOOLS, [*text(answer), ApiError(502, "Gone.")]).answer == answer
