"""Notice a model that stops with no answer and no call, so that the turn can ask for one."""

from thinkwire.core.events import Delta, ReplyRepair
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage


class MissingAnswer(Stage):
    """Takes back the finish of such a choice, and ends its thinking instead."""

    def __init__(self, repaired: set[ReplyRepair], choice: Separator, plan: CallPlan) -> None:
        super().__init__(repaired)
        self._choice, self._plan = choice, plan

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        choice = self._choice
        if choice.answered:
            self.done = bool(delta.calls or delta.answer.strip())
        elif delta.finish == "stop" and not choice.stop_reason and self._owes_answer():
            choice.take_back_finish(delta)
            choice.stop_reason = "model"
            self.repaired.add("unfinished_thinking")
        out.append(delta)

    def _owes_answer(self) -> bool:
        plan, choice = self._plan, self._choice
        thinks = plan.model.facts.thinks
        if plan.limits.explicit:
            return bool(thinks or choice.had_block)
        # A hosted model that says nothing at all may mean it, and a second call there is paid for.
        silent_on_an_engine = thinks and plan.model.dialect.continuations and not plan.start.answers_only
        return bool(choice.thought or plan.begun or silent_on_an_engine)
