"""Read the call that follows ended thinking."""

from thinkwire.core.events import Delta, ReplyRepair
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.cap.answer import AnswerGate
from thinkwire.reasoning.plan import CallPlan


class AnswerReader(CallReader):
    """With `may_give_up`, another continuation method is left, so a model that thinks again is stopped."""

    def __init__(self, plan: CallPlan, repaired: set[ReplyRepair], choice: int, *, may_give_up: bool) -> None:
        super().__init__(plan, repaired)
        self._gate = AnswerGate(plan, choice)
        self._may_give_up = may_give_up

    @property
    def succeeded(self) -> bool:
        return self._gate.open

    @property
    def can_repeat(self) -> bool:
        return not self._gate.open

    def feed(self, deltas: list[Delta]) -> list[Delta]:
        return self._gated(super().feed(deltas))

    def stop_holding(self) -> list[Delta]:
        return self._gated(super().stop_holding())

    def flush(self) -> list[Delta]:
        return self._gated(super().flush())

    def _gated(self, deltas: list[Delta]) -> list[Delta]:
        deltas = self._gate.feed(deltas, self.choices.get(0))
        if self._may_give_up and self._gate.thinks_again:
            self.close_after = 0
        return deltas
