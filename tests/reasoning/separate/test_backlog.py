"""A backlog that is taken at once leaves a separator as if it had come token by token."""

import itertools
import random
from copy import deepcopy

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.reasoning.models import model, request
from thinkwire.core.events import Delta
from thinkwire.profiles.formats import FORMATS
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.plan import plan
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


def state(choice, last=0):
    steps = choice.meter.usable and (choice.meter.first_text(), choice.meter.last_text())
    facts = (choice.tokens, choice.token_ids, choice.last_thinking[last:], choice.answered, choice.finish)
    return choice.thinking_text(), steps, facts


def feed_backlog(choice, deltas, out):
    """Gives the number of deltas that were taken as a run."""
    taken = 0
    if (run := choice.run_of(deltas)) and choice.passes_thinking(run.text):
        choice.feed_run(run)
        out += run.deltas
        taken = len(run.deltas)
    for delta in deltas[taken:]:
        choice.feed(delta, out)
    return taken


@given(READS)
def test_it_makes_no_difference(reads):
    by_run, by_one, runs_out, ones_out = separator(), separator(), [], []
    for read in reads:
        deltas = [deepcopy(delta) for delta in read]
        feed_backlog(by_run, deltas, runs_out)
        for delta in read:
            by_one.feed(deepcopy(delta), ones_out)
    assert (runs_out, state(by_run)) == (ones_out, state(by_one))


@pytest.mark.parametrize("name", FORMATS)
def test_nor_does_it_where_the_thinking_comes_between_markers(name):
    format, chance, runs = FORMATS[name], random.Random(name), 0
    markers = (*format.openers, *format.closers, *format.tool_markers, *format.enders)
    rare = [piece for marker in markers for piece in (marker, marker[:1], marker[:3], marker[3:]) if piece]
    for _ in range(20):
        by_run, by_one = (Separator(0, format, opened=True, split=True) for _ in range(2))
        runs_out, ones_out = [], []
        for _ in range(12):
            texts = [chance.choice(rare if chance.random() < 0.1 else ["a", " π", "\n"]) for _ in range(4)]
            deltas = [Delta(answer=text, tokens=1, token_ids=[len(text)]) for text in texts]
            for delta in deepcopy(deltas):
                by_one.feed(delta, ones_out)
            runs += feed_backlog(by_run, deltas, runs_out)
        by_run.flush(runs_out)
        by_one.flush(ones_out)
        # Token by token, the last piece also has what was held back as a possible marker.
        assert (texts_of(runs_out), state(by_run, -1)) == (texts_of(ones_out), state(by_one, -1))
        assert by_run.machine.spans == by_one.machine.spans
    assert bool(runs) != format.inline


def texts_of(deltas):
    return "".join(one.thinking for one in deltas), "".join(one.answer for one in deltas)


def test_only_the_choices_own_thinking_is_taken():
    choice, token = separator(), Delta(thinking="ab", tokens=2, token_ids=[1, 2])
    assert not choice.run_of([token])  # The first shows that the engine splits.
    choice.feed(deepcopy(token), [])
    choice.feed_run(choice.run_of([token, token, Delta(1, thinking="c", tokens=1, token_ids=[3]), token]))
    assert (choice.thinking_text(), choice.tokens, choice.meter.last_text()) == ("ababab", 6, (6, 2, False))


@pytest.mark.parametrize("field", ["thinking", "answer"])
@pytest.mark.parametrize(
    ("fields", "ending"),
    [
        ({"reasoning": {"max_tokens": 70}}, "budget"),
        ({"reasoning": {"break_loops": True}}, "loop"),
        ({}, "loop"),
        ({"max_tokens": 100}, "reserve"),
    ],
)
def test_the_place_of_a_cut_does_not_depend_on_the_reads(field, fields, ending):
    profile = model("generic", "deepseek_r1", options={"opened": True})

    def read(words, sizes):
        reader, out, at = CallReader(plan(request(**fields), profile), set()), [], 0
        deltas = [
            Delta(tokens=1, token_ids=[7], **{field: word}) for word in words[: fields.get("max_tokens")]
        ]
        deltas.append(Delta(finish="length"))
        while at < len(deltas) and reader.close_after is None:
            start, at = at, at + next(sizes)
            out += reader.feed(deltas[start:at])
        return texts_of(out), reader.choices[0].tokens, reader.stop_reasons.get(0)

    for seed in range(20):
        chance = random.Random(seed)
        start = chance.choices([" so", " then", ".", "\n1", " x = 3", ".\n\n"], k=chance.randrange(50, 70))
        words = ["Well", *start, *[" Wait, let", " me check", " that once more", "."] * 40]
        singly = read(words, itertools.repeat(1))
        assert read(words, (chance.randint(1, 80 if seed % 2 else 6) for _ in words)) == singly
        assert singly[2] == ending
