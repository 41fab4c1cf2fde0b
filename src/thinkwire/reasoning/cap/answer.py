"""Pass on the answer that follows a cut, and nothing else of its call."""

from thinkwire.core.events import Delta
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.repair.answer_filter import AnswerFilter
from thinkwire.reasoning.separate.separator import Separator

# The client is to see those of its own prompt, from the first call.
_OF_THE_PROMPT = ("prompt_token_ids", "prompt_logprobs", "prompt_text")
# Characters of new thinking, after which another way is worth trying.
_MOST_HIDDEN = 200


class AnswerGate:
    """Lets nothing through until an answer has begun, so that another way to it can still be tried."""

    def __init__(self, plan: CallPlan, index: int) -> None:
        model, format = plan.model, plan.model.format
        self._index = index
        # A grammar leaves no room for a marker, and where messages have headers a tool call needs its own.
        unfit = plan.request.constrained or format.headers or format.inline
        # Without a known format or a block of thinkwire's own, the markers are not this model's.
        filtered = model.split and not unfit and (model.facts.format_name or plan.prefill or model.stand_in)
        self._filter = AnswerFilter(format) if filtered else None
        self._waiting: list[Delta] = []
        self.open = False

    @property
    def thinks_again(self) -> bool:
        return not self.open and self._filter is not None and self._filter.hidden > _MOST_HIDDEN

    def feed(self, deltas: list[Delta], choice: Separator | None) -> list[Delta]:
        """`choice` is the separator that these have come from."""
        for delta in deltas:
            delta.choice = self._index
            for key in _OF_THE_PROMPT if delta.reply_fields else ():
                (delta.reply_fields or {}).pop(key, None)
            if self._filter:
                delta.answer = self._filter.feed(delta.answer, last=bool(delta.finish or delta.calls))
            self.open = self.open or bool(delta.answer.strip() or delta.calls)
            # More thinking would be over the limit.
            if not delta.thinking or delta.finish:
                delta.thinking, delta.details = "", None
                self._waiting.append(delta)
        if choice and not self.open:
            # No other way gets past a refusal, a content filter or the caller's own limit.
            thought = choice.thought or (self._filter and self._filter.hidden)
            ended = choice.finish not in (None, "stop") and not thought
            self.open = ended or (choice.answered and not choice.answer_chars)
        if not self.open:
            return []
        waiting, self._waiting = self._waiting, []
        return waiting
