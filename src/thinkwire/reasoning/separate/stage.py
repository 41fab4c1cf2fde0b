"""The stage that separates a choice's thinking from its answer, and applies the limits on that thinking."""

from thinkwire.core.events import Delta, ReplyRepair, Usage
from thinkwire.reasoning.cap.monitor import Monitor
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage


class Separation(Stage):
    """Stages before this one see the upstream's deltas as they came, and those after it separated ones.

    `may_be_thinking` is for a request for JSON whose prompt opens the block. A grammar would leave no room
    to think, but not every server enforces one, so the first text decides.
    """

    def __init__(
        self,
        repaired: set[ReplyRepair],
        choice: Separator,
        plan: CallPlan,
        monitor: Monitor | None,
        *,
        may_be_thinking: bool,
    ) -> None:
        super().__init__(repaired)
        self._choice, self._plan, self._monitor = choice, plan, monitor
        self._may_be_thinking = may_be_thinking

    @property
    def only_separates(self) -> bool:
        return self._choice.answered or not (self._monitor or self._may_be_thinking)

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        choice, monitor = self._choice, self._monitor
        if self._may_be_thinking and not choice.fed and delta.answer.lstrip()[:1] not in '{["`':
            choice.restart(choice.format, opened=True)
        deltas: list[Delta] = []
        thinking = choice.feed_and_measure(delta, deltas)
        if monitor and not choice.in_thinking:
            self._after_thinking(monitor, deltas)
        elif monitor and thinking:  # A step with no text may be the closer, which the engine took out.
            choice.stop_reason = monitor.check(deltas, thinking)
        out += deltas

    def passes_thinking(self, text: str) -> bool:
        return self._choice.passes_thinking(text)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        out += self._monitor.release() if self._monitor else ()
        self._choice.flush(out)

    def _after_thinking(self, monitor: Monitor, deltas: list[Delta]) -> None:
        choice = self._choice
        deltas[:0] = monitor.release()
        # A non-streaming reply shows only afterwards that it looped until its context was full.
        ran_out = choice.finish == "length" and not (choice.answered or self._plan.request.max_tokens)
        if ran_out and monitor.ends_in_loop("".join(one.thinking for one in deltas)):
            choice.retract_finish(deltas[-1])
            choice.stop_reason = "loop"
