"""A backlog that is taken at once leaves a separator as if it had come token by token."""

from copy import deepcopy

from hypothesis import given, settings
from hypothesis import strategies as st

from thinkwire.core.events import Delta
from thinkwire.profiles.formats import FORMATS
from thinkwire.reasoning.separate.separator import Separator

IDS = st.lists(st.integers(0, 2**32 - 1), min_size=1, max_size=3)
THINKING = st.builds(
    lambda text, ids: Delta(thinking=text, tokens=len(ids), token_ids=ids), st.text("a π\n", min_size=1), IDS
)
OTHERS = [
    Delta(thinking="x"),
    Delta(tokens=1, token_ids=[7]),
    Delta(thinking="x", answer="4", tokens=1, token_ids=[7]),
    Delta(thinking="x", finish="length", tokens=1, token_ids=[7]),
    Delta(thinking="x", message_fields={"refusal": "No"}, tokens=1, token_ids=[7]),
]
READS = st.lists(st.lists(THINKING | THINKING | st.sampled_from(OTHERS), min_size=1, max_size=4), max_size=5)


def separator():
    return Separator(0, FORMATS["qwen3"], opened=False, split=True)


def state(choice):
    steps = choice.meter.usable and (choice.meter.first_text(), choice.meter.last_text())
    facts = (choice.tokens, choice.token_ids, choice.last_thinking, choice.answered, choice.finish)
    return choice.thinking_text(), steps, facts


@settings(derandomize=True, deadline=None, max_examples=300)
@given(READS)
def test_it_makes_no_difference(reads):
    by_run, by_one, runs_out, ones_out = separator(), separator(), [], []
    for read in reads:
        deltas = [deepcopy(delta) for delta in read]
        if run := by_run.run_of(deltas):
            by_run.feed_run(run)
            runs_out += deltas
        else:
            for delta in deltas:
                by_run.feed(delta, runs_out)
        for delta in read:
            by_one.feed(deepcopy(delta), ones_out)
    assert (runs_out, state(by_run)) == (ones_out, state(by_one))


def test_only_the_choices_own_thinking_is_taken():
    choice, token = separator(), Delta(thinking="ab", tokens=2, token_ids=[1, 2])
    assert not choice.run_of([token])  # The first shows that the engine splits.
    choice.feed(deepcopy(token), [])
    assert not choice.run_of([token, Delta(1, thinking="c", tokens=1, token_ids=[3])])
    choice.feed_run(choice.run_of([token, token]))
    assert (choice.thinking_text(), choice.tokens, choice.meter.last_text()) == ("ababab", 6, (6, 2, False))
