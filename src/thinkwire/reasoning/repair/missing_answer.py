"""Notice a model that stops with no answer and no call, so that the turn can ask for one."""

from thinkwire.core.events import Delta, ReplyRepair
from thinkwire.core.jsontext import dig
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage


class MissingAnswer(Stage):
    """Removes the finish of such a choice, and marks it as cut."""

    def __init__(self, repaired: set[ReplyRepair], choice: Separator, plan: CallPlan) -> None:
        super().__init__(repaired)
        self._choice, self._plan = choice, plan

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        choice = self._choice
        if choice.answered:
            self.done = bool(delta.calls or delta.answer.strip())
        elif delta.finish == "stop" and not choice.stop_reason:
            if self._needs_answer():
                choice.retract_finish(delta)
                choice.stop_reason = "model"
                self.repaired.add("unfinished_thinking")
            elif self._is_worth_repeating():
                choice.retract_finish(delta)
                choice.stop_reason = "empty"
                self.repaired.add("empty_reply")
        out.append(delta)

    def _is_worth_repeating(self) -> bool:
        """Nothing is a right reply after a prefill that was complete, or at a stop string."""
        plan, request = self._plan, self._plan.original
        may_be_right = request.fields.get("stop") or dig(request.messages[-1:], "0.role") == "assistant"
        is_first = request.choices == 1 and not (plan.after_thinking or self._choice.broken_markup)
        return plan.limits.retries_if_empty > 0 and is_first and not may_be_right

    def _needs_answer(self) -> bool:
        plan, choice = self._plan, self._choice
        thinks = plan.model.facts.thinks
        if plan.limits.explicit:
            return bool(thinks or choice.had_block)
        # An engine can be made to answer, by a closed block. A hosted model can only be asked again.
        silent_on_an_engine = thinks and plan.model.dialect.continuations and not plan.start.answers_only
        return bool(choice.thought or plan.resumed_thinking or silent_on_an_engine)
