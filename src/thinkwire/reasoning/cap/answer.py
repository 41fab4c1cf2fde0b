"""Pass on the answer that follows a cut, and nothing else of its call."""

from msgspec.structs import replace

from thinkwire.core.events import Delta, ReplyRepair
from thinkwire.core.fold import Choice, Fold
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.choice import ChoiceReader
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.repair.answer_filter import AnswerFilter
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage, ends_text
from thinkwire.reasoning.valid.draft import Draft

# Fields about the prompt. The client gets the first call's, which describe the prompt that it sent.
_PROMPT_FIELDS = ("prompt_token_ids", "prompt_logprobs", "prompt_text")
# If the model writes this many characters of new thinking, the next continuation method is tried.
_MOST_HIDDEN = 200


class AnswerReader(CallReader):
    """Reads the call that answers for `choice`.

    With `may_give_up`, another continuation method is left, so a model that thinks again is stopped.
    """

    def __init__(self, plan: CallPlan, repaired: set[ReplyRepair], choice: int, *, may_give_up: bool) -> None:
        super().__init__(plan, repaired)
        self._choice, self._may_give_up = choice, may_give_up
        self._gate: AnswerGate | None = None

    @property
    def succeeded(self) -> bool:
        return bool(self._gate and (self._gate.open or super().invalid_drafts()))

    @property
    def can_retry(self) -> bool:
        return not self.succeeded

    def invalid_drafts(self) -> list[Draft]:
        return [replace(draft, choice=self._choice) for draft in super().invalid_drafts()]

    def add_choice(self, first: Delta, out: list[Delta]) -> ChoiceReader:
        reader = super().add_choice(first, out)
        self._gate = AnswerGate(self._repaired, reader.separator, self.plan, self._choice)
        reader.append(self._gate)
        return reader

    def feed(self, deltas: list[Delta]) -> list[Delta]:
        out = super().feed(deltas)
        if self._may_give_up and self._gate and self._gate.thinks_again:
            self.close()
        return out


class HeldAnswerReader(AnswerReader):
    """Keeps all of an answer, since the client gets it only once it has been checked."""

    def __init__(self, plan: CallPlan, repaired: set[ReplyRepair]) -> None:
        super().__init__(plan, repaired, 0, may_give_up=False)
        self.deltas: list[Delta] = []

    @property
    def can_retry(self) -> bool:
        return True

    @property
    def succeeded(self) -> bool:
        return super().succeeded and not any(one.broken_markup for one in self.choices.values())

    @property
    def generated(self) -> int:
        usage = self.reported.usage
        return usage.completion if usage else sum(one.generated() for one in self.choices.values())

    @property
    def written(self) -> Choice:
        fold = Fold()
        fold.add_output(self.deltas)
        return fold.choices.get(0) or Choice()

    def feed(self, deltas: list[Delta]) -> list[Delta]:
        self.deltas += super().feed(deltas)
        return []

    def flush(self) -> list[Delta]:
        self.deltas += super().flush()
        return []

    def stop_holding(self) -> list[Delta]:
        self.holding = False
        return []


class AnswerGate(Stage):
    """Lets nothing through until an answer has begun, so that another method can still be tried."""

    def __init__(self, repaired: set[ReplyRepair], choice: Separator, plan: CallPlan, index: int) -> None:
        super().__init__(repaired)
        self._choice = choice
        model, format = plan.model, plan.model.format
        self._index = index
        # A grammar allows no marker, and in a format with message headers a tool call needs its header.
        unfit = plan.request.constrained or format.headers or format.inline
        # Without a known format or a block of thinkwire's own, the markers are not this model's.
        filtered = model.split and not unfit and (model.facts.format_name or plan.prefill)
        self._filter = AnswerFilter(format) if filtered else None
        self._waiting: list[Delta] = []
        self.open = False

    @property
    def thinks_again(self) -> bool:
        return not self.open and self._filter is not None and self._filter.hidden > _MOST_HIDDEN

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        delta.choice = self._index
        for key in _PROMPT_FIELDS if delta.reply_fields else ():
            (delta.reply_fields or {}).pop(key, None)
        if self._filter:
            delta.answer = self._filter.feed(delta.answer, last=ends_text(delta))
        self.open = self.open or bool(delta.answer.strip() or delta.calls) or self._is_final(delta)
        # Any new thinking is dropped, since it would exceed the limit.
        if not delta.thinking or delta.finish:
            delta.thinking, delta.details = "", None
            self._waiting.append(delta)
        if self.open:
            out += self._waiting
            self._waiting = []

    def passes_thinking(self, text: str) -> bool:
        return False

    def _is_final(self, delta: Delta) -> bool:
        """Whether a refusal, a content filter or `max_tokens` ended the call. No other method would help."""
        choice = self._choice
        thought = choice.thought or (self._filter and self._filter.hidden)
        ended = delta.finish not in (None, "stop") and not thought
        return ended or (choice.answered and not choice.answer_chars)
