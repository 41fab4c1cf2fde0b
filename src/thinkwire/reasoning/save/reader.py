"""Read thinking that is probed for an early stop."""

from collections.abc import Callable

from thinkwire.core.events import Delta, ReplyRepair
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.cap.sentences import LOOK_BACK_TOKENS
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.save.early_stop import EarlyStop
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.steps import Flow


class ProbedReader(CallReader):
    """At a break in the thinking it starts a probe, or ends the thinking if the answer has settled."""

    def __init__(
        self,
        plan: CallPlan,
        repaired: set[ReplyRepair],
        early_stop: EarlyStop,
        probe: Callable[[str], Flow[None]],
    ) -> None:
        super().__init__(plan, repaired)
        self._early_stop, self._probe = early_stop, probe
        # Thinking is held back while it may be a tool call, and a break would split that call.
        self._is_held = False

    def feed(self, deltas: list[Delta]) -> list[Delta]:
        early_stop, out = self._early_stop, list[Delta]()
        for delta in deltas:
            choice = self.choices.get(0)
            thinks = not self.stop_reasons and (choice is None or choice.in_thinking)
            if thinks and choice and early_stop.breaks_before(delta) and self._can_break(choice, delta):
                self._at_break(delta)
            if thinks and not self.stop_reasons:
                early_stop.take(delta)
            out += (passed := super().feed([delta]))
            self._is_held = early_stop.tool_step and not any(one.thinking for one in passed)
        return out

    def flush(self) -> list[Delta]:
        # Both refer to the reply that holds this reader, and the cycle would keep the request in memory.
        del self._probe
        self.side_flow = None
        return super().flush()

    def _can_break(self, choice: Separator, unread: Delta) -> bool:
        """Whether the text is sure to be thinking, goes on in this delta, and is not near a limit."""
        plan = self.plan
        may_be_answer = choice.engine_split or (choice.block_is_assumed and plan.start.opened is None)
        spent = choice.tokens or choice.generated()
        limits = (most for most in (plan.limits.tokens, plan.request.max_tokens) if most is not None)
        has_room = all(most - spent > 2 * LOOK_BACK_TOKENS for most in limits)
        return (
            choice.thought and has_room and not self._is_held and bool(unread.thinking or not may_be_answer)
        )

    def _at_break(self, unread: Delta) -> None:
        early_stop = self._early_stop
        line, newline, _ = (unread.thinking or unread.answer).partition("\n")
        early_stop.full_stop = line if newline else ""
        if early_stop.cuts:
            self.stop_reasons[0] = "settled"
            return
        early_stop.begin_probe()
        if self.plan.model.dialect.cache_per_slot:
            self.stop_reasons[0] = "pause"
        else:
            self.side_flow = self._probe(self.thinking_text(0) + early_stop.full_stop)
