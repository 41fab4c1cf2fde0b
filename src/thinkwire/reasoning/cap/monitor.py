"""Watch one choice's thinking as it streams, and say when it has reached a limit."""

from thinkwire.core.events import Delta, Ending
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.cap.loops import LoopDetector, RepeatDetector
from thinkwire.reasoning.cap.quotes import Quotes
from thinkwire.reasoning.cap.sentences import LOOK_BACK_TOKENS, SentenceCut, look_back_from
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN, Separator


class Monitor:
    """`opener_tokens` of those that the stream accounts for come before the thinking.

    `begun` is the thinking of earlier calls, in which a loop may have started.
    """

    def __init__(
        self, choice: Separator, limits: ThinkingLimits, opener_tokens: int, begun: str, quotes: Quotes
    ) -> None:
        self._choice = choice
        self._ending = limits.tokens_are
        self._opener_tokens = opener_tokens
        self._loops = (
            LoopDetector(quotes) if limits.loops else RepeatDetector(quotes) if limits.repeats else None
        )
        if self._loops and begun:
            self._loops.feed(begun)
        self.spent = self.chunks = self._bytes = 0
        self.budget = limits.budget_past_reserve
        # An upstream that has the limit gets the chance to keep it: only the token after it is too many.
        self._most = None if limits.tokens is None or limits.native_holds else limits.tokens + limits.native
        self._sentences = SentenceCut(choice, self._most) if self._most and not limits.native else None

    def check(self, deltas: list[Delta], thinking: str) -> Ending | None:
        """`deltas` wrote `thinking` inside the block, and are changed to what the client may see now."""
        tokens = self._choice.tokens
        if not self.chunks and tokens:
            # The opener cannot have taken more tokens than have come before this one.
            self._opener_tokens = min(self._opener_tokens, tokens - 1)
        self.chunks += 1
        self._bytes += len(thinking.encode())
        # With no account of the tokens, a chunk holds at least one.
        spent = tokens - self._opener_tokens if tokens else max(self.chunks, self._bytes // BYTES_PER_TOKEN)
        self.spent = spent
        if self._sentences:
            self._sentences.step(deltas, thinking, spent)
        if self._most is not None and spent >= self._most:
            deltas += self._sentences.cut() if self._sentences else ()
            return self._ending
        return "loop" if self._loops and self._loops.feed(thinking) else None

    def check_run(self, thinking: str, chunks: int) -> Ending | None:
        """`check` for many deltas, which `has_room_for` allowed."""
        self.chunks, self.spent = self.chunks + chunks, self._choice.tokens - self._opener_tokens
        return "loop" if self._loops and self._loops.feed(thinking) else None

    def would_near_limit(self, tokens: int) -> bool:
        """Whether so many more would reach the last sentences before the limit, where a cut is placed."""
        spent = self._choice.tokens or self.spent
        return self._most is not None and spent + tokens >= look_back_from(self._most)

    def lift_reserve(self) -> None:
        """From here on only the budget limits the thinking, if there is one."""
        self._most, self._ending = self.budget, "budget"
        self._sentences = SentenceCut(self._choice, self._most) if self._most else None

    def has_room_for(self, tokens: int) -> bool:
        """Whether so many more, of a stream that accounts for them, stay well below the limit."""
        if self._most is None:
            return True
        return bool(self.chunks) and self._choice.tokens + tokens < self._most - LOOK_BACK_TOKENS

    @property
    def sound_chars(self) -> int | None:
        """After a loop: the length of the thinking without its repeats, where that is known."""
        return self._loops.sound_chars if isinstance(self._loops, RepeatDetector) else None

    def release(self) -> list[Delta]:
        """What was held back for a cut that did not come."""
        return self._sentences.release() if self._sentences else []


def monitor_for(plan: CallPlan, choice: Separator, *, inside: bool) -> Monitor | None:
    """None if no limit has to be watched. `inside` says that the output starts inside the block."""
    model, limits, opener_tokens = plan.model, plan.limits, 0
    if not (limits.explicit or limits.default_reserve or limits.repeats):
        return None
    accounting = model.dialect.accounting
    if not (inside or (accounting and accounting.kind == "logprobs")):
        opener_tokens = len(model.facts.marker_ids.get(model.format.openers[0], [0]))
    return Monitor(choice, limits, opener_tokens, plan.begun, Quotes(plan.original.messages))


def tokens_in(delta: Delta) -> int:
    """By the stream's account, or else by the size of its text, rounded up."""
    return delta.tokens or -(-len((delta.thinking + delta.answer).encode()) // BYTES_PER_TOKEN)
