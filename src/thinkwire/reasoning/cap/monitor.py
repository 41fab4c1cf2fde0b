"""Watch one choice's thinking as it streams, and say when it has reached a limit."""

import sys

from thinkwire.core.events import Delta, Ending
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.cap.loops import LoopDetector, RepeatDetector
from thinkwire.reasoning.cap.quotes import Quotes
from thinkwire.reasoning.cap.sentences import SentenceCut, look_back_from
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN, Run, Separator

NO_LIMIT = sys.maxsize


class Monitor:
    """The stream's token count includes `opener_tokens` for the opener, which are not thinking.

    `resumed_thinking` is the thinking of earlier calls, in which a loop may have started.
    """

    def __init__(
        self,
        choice: Separator,
        limits: ThinkingLimits,
        opener_tokens: int,
        resumed_thinking: str,
        quotes: Quotes,
    ) -> None:
        self._choice = choice
        self._ending = limits.tokens_are
        self._opener_tokens = opener_tokens
        self._loops = (
            LoopDetector(quotes) if limits.loops else RepeatDetector(quotes) if limits.repeats else None
        )
        if self._loops and resumed_thinking:
            self._loops.feed(resumed_thinking)
        self.spent = self.chunks = self._bytes = 0
        # The chunk at which a refused run showed a loop.
        self._loops_at = 0
        self.budget = limits.budget_past_reserve
        # An upstream that was given the limit may enforce it itself, so the cut comes one token later.
        self._most = (
            None if limits.tokens is None or limits.native_enforced else limits.tokens + limits.native
        )
        self._sentences = SentenceCut(choice, self._most) if self._most and not limits.native else None

    def check(self, deltas: list[Delta], thinking: str) -> Ending | None:
        """Count `thinking`, and return the limit that it reaches. `deltas` is changed to what may be sent."""
        tokens = self._choice.tokens
        if not self.chunks and tokens:
            # The opener cannot have taken more tokens than have come before this one.
            self._opener_tokens = min(self._opener_tokens, tokens - 1)
        self.chunks += 1
        self._bytes += len(thinking.encode())
        # If the stream has no token counts, assume at least one token for each chunk.
        spent = tokens - self._opener_tokens if tokens else max(self.chunks, self._bytes // BYTES_PER_TOKEN)
        self.spent = spent
        if self._sentences:
            self._sentences.step(deltas, thinking, spent)
        if self._most is not None and spent >= self._most:
            deltas += self._sentences.cut() if self._sentences else ()
            return self._ending
        looping = self.chunks >= self._loops_at if self._loops_at else self.ends_in_loop(thinking)
        return "loop" if looping else None

    def take_run(self, run: Run) -> bool:
        """Count a run that does not come near the limit. False if a loop shows within it.

        Its deltas are then checked one by one, so that the place of the cut does not depend on the reads.
        """
        if self._loops and (pieces := self._loops.feed_each(run.texts)):
            self._loops_at = self.chunks + pieces
            return False
        self.chunks += len(run.texts)
        self.spent = self._choice.tokens + sum(run.tokens) - self._opener_tokens
        if self._sentences:
            self._sentences.step([], run.text, self.spent)
        return True

    def ends_in_loop(self, thinking: str) -> bool:
        return self._loops is not None and self._loops.feed(thinking)

    def would_near_limit(self, tokens: int) -> bool:
        """Whether this many more tokens would reach the stretch before the limit in which a cut is placed."""
        spent = self._choice.tokens or self.spent
        return self._most is not None and spent + tokens >= look_back_from(self._most)

    def room(self) -> int:
        """The tokens that are left before the stretch in which a cut is placed."""
        return NO_LIMIT if self._most is None else max(look_back_from(self._most) - self.spent, 0)

    def lift_reserve(self) -> None:
        """From here on only the budget limits the thinking, if there is one."""
        self._most, self._ending = self.budget, "budget"
        self._sentences = SentenceCut(self._choice, self._most) if self._most else None

    @property
    def chars_without_repeats(self) -> int | None:
        """After a loop: the length of the thinking without its repeats, where that is known."""
        return self._loops.chars_without_repeats if isinstance(self._loops, RepeatDetector) else None

    def release(self) -> list[Delta]:
        """Return the deltas that were held in case of a cut."""
        return self._sentences.release() if self._sentences else []


def monitor_for(plan: CallPlan, choice: Separator, *, inside: bool) -> Monitor | None:
    """None if no limit has to be watched. `inside` says that the output starts inside the block."""
    model, limits, opener_tokens = plan.model, plan.limits, 0
    if not (limits.explicit or limits.default_reserve or limits.repeats):
        return None
    accounting = model.dialect.accounting
    if not (inside or (accounting and accounting.kind == "logprobs")):
        opener_tokens = len(model.facts.marker_ids.get(model.format.openers[0], [0]))
    return Monitor(choice, limits, opener_tokens, plan.resumed_thinking, Quotes(plan.original.messages))


def tokens_in(delta: Delta) -> int:
    """The delta's token count, or an estimate from its size that is rounded up."""
    return delta.tokens or -(-len((delta.thinking + delta.answer).encode()) // BYTES_PER_TOKEN)
