"""Let a model think before a constrained answer, on engines whose grammar constrains all output."""

from thinkwire.core.events import Delta, ReplyRepair
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage


class GrammarTrial(Stage):
    """For a call with the grammar. If the answer begins with no thinking before it, the call is abandoned."""

    def __init__(self, repaired: set[ReplyRepair], choice: Separator) -> None:
        super().__init__(repaired)
        self._choice = choice

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        choice = self._choice
        self.done = choice.thought or (choice.answered and choice.engine_split)
        if choice.answered and not self.done:
            choice.stop_reason = choice.stop_reason or "grammar"
        else:
            out.append(delta)

    def passes_thinking(self, text: str) -> bool:
        return False


class ThinkingOnly(Stage):
    """For a call without the grammar. It ends where the answer begins, which another call then writes."""

    def __init__(self, repaired: set[ReplyRepair], choice: Separator) -> None:
        super().__init__(repaired)
        self._choice = choice

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        choice = self._choice
        if choice.answered or choice.finish == "stop":
            delta.answer, delta.calls, delta.finish = "", None, None
            choice.stop_reason = choice.stop_reason or "model"
        out.append(delta)
