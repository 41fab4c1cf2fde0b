"""Decide from the probes so far whether the answer has settled, and when to probe next."""

from collections.abc import Sequence
from itertools import takewhile

from msgspec import Struct


class Probe(Struct, frozen=True):
    """The answer after `at` tokens of thinking, or None if the model gave no short answer."""

    at: int
    answer: str | None = None
    probability: float = 0
    # A short answer as the model wrote it. `answer` is its normal form.
    text: str = ""
    # The reply to a request with tools did not fit in a probe.
    too_long: bool = False


class Rule(Struct, frozen=True, kw_only=True):
    """The defaults were chosen on other questions than docs/measurements/models.md measures them on."""

    # An answer counts as sure from this probability on.
    sure: float = 0.9
    # It has settled once it has been sure for this many tokens, or this share of longer thinking.
    steady: int = 40
    steady_share: float = 1 / 10
    # The first probe, and the gap after one that was not sure.
    first: int = 32
    gap: int = 48
    gap_share: float = 1 / 6
    # After one that gave no short answer, the next comes when the thinking is this many times as long.
    back_off: int = 5

    def settled_at(self, probes: Sequence[Probe]) -> int | None:
        """The position at which the current answer first appeared, if it has held long enough since."""
        if not (run := self._sure_run(probes)):
            return None
        return run[-1].at if run[0].at >= self._steady_until(run[-1].at) else None

    def next_probe(self, probes: Sequence[Probe]) -> int:
        """The tokens of thinking after which the next break is probed."""
        if not probes:
            return self.first
        at = probes[-1].at
        if probes[-1].answer is None:
            return max(at * self.back_off, at + self.gap)
        if run := self._sure_run(probes):
            return self._steady_until(run[-1].at)
        return at + max(self.gap, round(at * self.gap_share))

    def _steady_until(self, at: int) -> int:
        return at + max(self.steady, round(at * self.steady_share))

    def _sure_run(self, probes: Sequence[Probe]) -> list[Probe]:
        """The last probes that are sure of one answer, latest first."""
        answer = probes[-1].answer if probes else None
        agree = takewhile(lambda one: one.answer == answer and one.probability >= self.sure, reversed(probes))
        return list(agree) if answer else []


# A call that is sure at all is usually sure within the first sentences. A probe writes the whole call, so
# after one that is not sure, the next comes only when the thinking has cost several times as much.
STEP_RULE = Rule(sure=0.5, first=16, steady=16, steady_share=1 / 2, gap=256, gap_share=1, back_off=2)
