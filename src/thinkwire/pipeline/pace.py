"""Estimate the tokens that an upstream had generated, but not yet sent, when the client disconnected."""

from thinkwire.core.events import Summary, Usage
from thinkwire.core.record import Record
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.count.usage import rough_prompt

# Tokens per second: the default for a model that has not been timed, and the most that is assumed.
_USUAL, _FASTEST = 50, 3000
# A shorter reply is not timed, because fixed overheads dominate its duration.
_LEAST_TOKENS = 32
# The largest estimate for a request without `max_tokens`.
_MOST_TOKENS = 32_768
_MEMORY, _MODELS = 0.9, 1024


class Paces:
    """Each model's recent tokens per second, including the time spent on queueing and prefill."""

    def __init__(self) -> None:
        self._sums: dict[str, tuple[float, float]] = {}

    def learn(self, record: Record, choices: int) -> None:
        if record.completion_tokens >= _LEAST_TOKENS and len(record.attempts) == 1:
            tokens, seconds = self._sums.pop(record.model, (0, 0))
            self._sums[record.model] = (
                tokens * _MEMORY + min(record.completion_tokens, _MOST_TOKENS) / choices,
                seconds * _MEMORY + record.attempts[0].seconds,
            )
            if len(self._sums) > _MODELS:
                del self._sums[next(iter(self._sums))]

    def tokens(self, model: str, seconds: float, most: int | None) -> int:
        """The tokens that one choice generates in `seconds`, up to `most`."""
        tokens, took = self._sums.get(model, (_USUAL, 1))
        return min(round(seconds * tokens / max(took, tokens / _FASTEST)), most or _MOST_TOKENS)

    def add_unseen(self, summary: Summary, call: CallReader) -> None:
        """Add to `summary` the tokens that a cancelled call had probably generated and not yet sent."""
        usage, billed = summary.usage or Usage(), summary.billed or Usage()
        plan, request = call.plan, call.plan.request
        if not call.accepted:
            prompt = rough_prompt(request)
            usage.prompt, billed.prompt = usage.prompt or prompt, billed.prompt + prompt
        non_streaming = call.non_streaming if call.accepted else not plan.stream
        if non_streaming or not (plan.model.dialect.shows_thinking or plan.start.thinks is False):
            each = self.tokens(plan.model.full_name, call.cancelled_after or 0, request.max_tokens)
            tokens = each * request.choices
            unseen = max(tokens - sum(choice.generated() for choice in call.choices.values()), 0)
            usage.completion, billed.completion = usage.completion + unseen, billed.completion + unseen
        elif call.unread_seconds:
            each = self.tokens(plan.model.full_name, call.unread_seconds, request.max_tokens)
            billed.completion += each * request.choices
