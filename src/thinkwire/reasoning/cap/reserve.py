"""Keep the default reserve for the answer only where the reply turns out to need it."""

from thinkwire.core.events import Delta, ReplyRepair, Usage
from thinkwire.reasoning.cap.monitor import Monitor, tokens_in
from thinkwire.reasoning.cap.stops import StopScanner
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage


class ReserveHold(Stage):
    """Holds the upstream's deltas, unread, from just before the reserve until the reply's end is known.

    If the reply ends within `max_tokens`, the reserve is lifted and they are read as if there had been none.
    If it runs out, they are read with the reserve in force, which cuts the thinking where the reserve begins.
    The same happens if the model stops in mid-thought, unless that thinking may be a tool call or the answer.
    """

    def __init__(
        self, repaired: set[ReplyRepair], choice: Separator, monitor: Monitor, plan: CallPlan
    ) -> None:
        super().__init__(repaired)
        self._choice, self._monitor, self._max_tokens = choice, monitor, plan.request.max_tokens or 0
        self._held: list[Delta] = []
        # The choice's tokens including the held ones: an estimate, and a lower bound.
        self._tokens = self._least_tokens = 0
        self._tail = ""
        self._may_end_turn = plan.recovers_calls or plan.request.wants_json or plan.start.tag == "off"
        # The upstream is not sent the stop strings, so it may run out of tokens after one has matched.
        self._stops = StopScanner(plan.limits.stops, after_thinking=True) if plan.limits.stops else None

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        choice, monitor = self._choice, self._monitor
        if not self._held:
            if not choice.in_thinking:
                self._lift(out)
            if self.done or not monitor.would_near_limit(tokens_in(delta)):
                return out.append(delta)
            self._tokens, self._least_tokens = monitor.spent, choice.tokens or monitor.chunks
        self._held.append(delta)
        self._tokens += tokens_in(delta)
        self._least_tokens += delta.tokens or bool(delta.thinking or delta.answer)
        if self._stops and (self.holding or choice.engine_split):
            self._stops.feed(delta.answer)
            if self._stops.found:
                return self._lift(out)
        # Thinking can wait until the reply ends, but a streaming client should not wait long for an answer.
        self.holding = choice.answer_is_held = self.holding or self._ends_thinking(delta)
        over_budget = monitor.budget is not None and self._tokens >= monitor.budget and not self.holding
        unanswered = delta.finish == "stop" and not (
            self.holding or self._may_end_turn or choice.block_is_assumed
        )
        if delta.finish == "length" or over_budget or (unanswered and choice.thought):
            self._release(out)
        elif delta.finish or self._least_tokens > self._max_tokens:
            # Some providers do not count the thinking against `max_tokens`. No reserve is needed there.
            self._lift(out)
        return None

    def passes_thinking(self, text: str) -> bool:
        return not self._held

    def stop_holding(self, out: list[Delta]) -> None:
        if self.holding:
            self._lift(out)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if self._choice.stop_reason:
            self._choice.discarded += sum(map(tokens_in, self._held))
            self._held = []
        elif self._held:
            self._lift(out)

    def _lift(self, out: list[Delta]) -> None:
        self._monitor.lift_reserve()
        self._release(out)

    def _release(self, out: list[Delta]) -> None:
        out += self._held
        self._held, self.done = [], True
        self.holding = self._choice.answer_is_held = False

    def _ends_thinking(self, delta: Delta) -> bool:
        if delta.calls or self._choice.engine_split:
            return bool(delta.calls or delta.answer.strip())
        closers, text = self._choice.format.closers, self._tail + delta.answer
        self._tail = text[-max(map(len, closers)) :]
        return any(closer in text for closer in closers)
