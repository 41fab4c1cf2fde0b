"""Whenever a limit, a deadline or the hold's timer comes, no text is lost or doubled, and all is billed."""

from random import Random

import pytest

from tests.reasoning.driver import Turn
from tests.reasoning.models import model, request
from tests.reasoning.test_turn import Silent
from thinkwire.core.events import Delta, Summary, Usage
from thinkwire.reasoning.count.usage import combine, summarize
from thinkwire.reasoning.turn import turn

PHRASE, AFTER_CUT = "\n\nSo:", "It is 4"


class RandomTurn(Turn):
    """Its model writes the same thinking and answer for every choice, in reads of random sizes."""

    def start(self, chance, in_tags):
        self.chance, self.generated, self.interrupted = chance, 0, False
        thinking = [f" t{at}" + "." * (chance.random() < 0.1) for at in range(chance.randint(1, 150))]
        answer = [f" a{at}" for at in range(chance.randint(1, 40))]
        self.full_thinking, self.full_answer = "".join(thinking), "".join(answer)
        if in_tags:
            self.tokens = [("answer", text) for text in ("<think>", *thinking, "</think>", *answer)]
        else:
            self.tokens = [("thinking", text) for text in thinking] + [("answer", text) for text in answer]

    def _call(self, call, reader):
        self.plans.append(call)
        tokens = [("answer", AFTER_CUT)] if call.after_thinking else self.tokens
        written, choices = tokens[: call.request.max_tokens], range(call.request.choices)
        deltas = [Delta(at, tokens=1, **{key: text}) for key, text in written for at in choices]
        deltas += [Delta(at, finish="stop" if written == tokens else "length") for at in choices]
        while deltas and reader.close_after is None:
            event = self.chance.random()
            if event < 0.01:
                self.interrupted |= self.replies[0].end_thinking("time")
            elif event < 0.1 and reader.holding:
                self.out += reader.stop_holding()
                self.interrupted = True
            else:
                read, deltas = deltas[: (size := self.chance.choice([1, 1, 3, 20]))], deltas[size:]
                self.generated += sum(delta.tokens or 0 for delta in read)
                reader.accepted = True
                self.out += reader.feed(read)
        if not deltas:
            reader.reported = Summary(usage=Usage(prompt=5, completion=len(written) * len(choices)))
        self.out += reader.flush()
        return reader


@pytest.mark.parametrize("in_tags", [False, True])
async def test_each_choice_gets_one_reply(in_tags):
    profile = model(options={"closing_phrase": PHRASE})
    for seed in range(250):
        chance = Random(seed)
        budget = chance.choice([None, None, chance.randint(1, 150)])
        choices, max_tokens = 1 if budget else chance.choice([1, 2]), chance.randint(20, 200)
        asked = request(stream=True, n=choices, max_tokens=max_tokens, reasoning={"max_tokens": budget})
        run = RandomTurn([])
        run.start(chance, in_tags)
        run.run(turn(asked, run.replies), profile)

        prefills = [call.prefill.thinking for call in run.plans if call.prefill]
        for choice in range(choices):
            own = [delta for delta in run.out if delta.choice == choice]
            thinking, answer = ("".join(getattr(one, key) for one in own) for key in ("thinking", "answer"))
            finishes = [delta.finish for delta in own if delta.finish]
            assert finishes == [own[-1].finish], seed
            assert run.full_thinking.startswith(thinking.removesuffix(PHRASE)), seed
            if answer == AFTER_CUT:
                assert not thinking or thinking in prefills, seed
            elif finishes == ["stop"]:
                assert (thinking, answer) == (run.full_thinking, run.full_answer), seed
            else:
                assert run.full_answer.startswith(answer), seed
            if not (budget or run.interrupted):
                assert answer == run.full_answer if len(run.tokens) <= max_tokens else answer, seed
        summary = combine([await summarize(reply, Silent()) for reply in run.replies])
        assert summary.usage.completion <= max_tokens * choices, seed
        # A cut in the middle of a read leaves the rest of that read uncounted.
        assert run.generated - 20 <= summary.billed.completion <= run.generated, seed
