"""End the answer after an early stop with the settled answer, if the model does not come to an end itself."""

from thinkwire.core.events import Delta, ReplyRepair, Usage
from thinkwire.core.request import Request
from thinkwire.reasoning.cap.answer import AnswerReader
from thinkwire.reasoning.cap.stops import StopScanner
from thinkwire.reasoning.carry.history import text_of
from thinkwire.reasoning.choice import ChoiceReader
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.save.probes import LEAD
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage, ends_text

# How a model starts a sentence when it goes back to reasoning. An answer's length is no sign of that.
_DOUBTS = ("Wait,", "But wait,", "Hmm,", "等等，")
_SENTENCE_STARTS = ("\n", ". ", "。")


class SettledAnswerReader(AnswerReader):
    """Reads the answer after the thinking has settled on a short one, which is `settled`."""

    def __init__(
        self, plan: CallPlan, repaired: set[ReplyRepair], settled: str, *, may_give_up: bool
    ) -> None:
        super().__init__(plan, repaired, 0, may_give_up=may_give_up)
        self._settled = settled

    def add_choice(self, first: Delta, out: list[Delta]) -> ChoiceReader:
        reader = super().add_choice(first, out)
        reader.append(SettledEnding(self._repaired, reader.separator, self.plan.original, self._settled))
        return reader


class SettledEnding(Stage):
    """Ends the answer where the model begins to reason again, or where it runs out of `max_tokens`."""

    def __init__(self, repaired: set[ReplyRepair], choice: Separator, request: Request, settled: str) -> None:
        super().__init__(repaired)
        self._choice, self._settled = choice, settled
        # An answer may quote the question.
        question = text_of(request.messages[-1].get("content"))
        doubts = [doubt for doubt in _DOUBTS if doubt not in question]
        stops = tuple(start + doubt for start in _SENTENCE_STARTS for doubt in doubts)
        self._scanner, self.done = StopScanner(stops, after_thinking=False), not stops

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        scanner = self._scanner
        if scanner.found:
            return
        delta.answer = scanner.feed(delta.answer)
        if scanner.found:
            delta.answer += scanner.found[0].strip()
            delta.finish, self._choice.stop_reason = "stop", "stop_string"
        elif ends_text(delta):
            delta.answer += scanner.finish()
        if scanner.found or delta.finish == "length":
            delta.answer += f"\n\n{LEAD}{self._settled}}}"
            self.repaired.add("settled_answer")
        out.append(delta)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if held := self._scanner.finish():
            out.append(Delta(self._choice.choice, answer=held))
