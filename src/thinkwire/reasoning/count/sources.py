"""Count a choice's thinking from the best source that there is."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from thinkwire.core.events import CountSource, Json, Usage
from thinkwire.profiles.format import Format
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.count import methods
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN, Separator
from thinkwire.reasoning.separate.splitter import Machine


class Engine(Protocol):
    """The engine's token routes that counting uses. Each returns None if it is unavailable."""

    @property
    def has_vocabulary(self) -> bool:
        """Whether the model's tokenizer is at hand, so that `count_ids` answers."""

    async def tokenize(self, text: str) -> list[int] | None: ...

    async def detokenize(self, ids: list[int]) -> str | None: ...

    async def count_ids(self, ids: list[int], format: Format, opened: bool) -> int | None: ...

    async def prompt(self, plan: CallPlan) -> str | None: ...

    async def prompt_size(self, query: Json) -> int | None: ...


def upstream_count(call: CallReader, usage: Usage | None) -> int | None:
    """The upstream's own count for all of the call's choices, if it is credible."""
    if usage is None or not usage.reasoning or usage.reasoning > usage.completion:
        return None
    choices = call.choices.values()
    if not any(choice.thought for choice in choices) and any(choice.blank for choice in choices):
        return None
    # vLLM counts gpt-oss's tool calls as thinking. The ids tell them apart.
    if call.plan.model.format.headers and any(
        choice.token_ids and choice.finish == "tool_calls" for choice in choices
    ):
        return None
    return usage.reasoning


async def own_count(
    call: CallReader, choice: Separator, usage: Usage | None, engine: Engine
) -> tuple[int, CountSource]:
    plan, model = call.plan, call.plan.model
    total = usage.completion if usage and usage.completion and len(call.choices) == 1 else None
    if total and total < choice.tokens:
        total = None
    if choice.engine_split:
        choice.opened = await _was_opened(plan, engine)

    has_ids = bool(choice.token_ids) and choice.meter.usable
    if has_ids and (count := methods.by_marker_ids(choice, model.marker_tokens)):
        return count, "token_ids"
    steps = None
    if accounting := model.dialect.accounting:
        steps = methods.by_steps(choice, accounting, model.facts.marker_ids, max(total or 0, choice.tokens))
    if (
        has_ids
        and (engine.has_vocabulary or not (steps and steps.exact))
        and (count := await _by_decoding(choice, engine))
    ):
        return count, "token_ids"
    if steps and steps.exact:
        return steps.tokens, "token_ids" if has_ids else "stream"
    if total and methods.is_all_thinking(choice):
        return total, "upstream"
    # The same text can be tokenized in several ways, so none of the remaining methods is exact.
    if steps and steps.tokens > 0 and not (call.non_streaming or engine.has_vocabulary):
        return steps.tokens, "estimate"
    if total and not model.dialect.shows_thinking:
        # The provider shows only a summary of the thinking, so count the total minus the answer.
        return max(total - choice.answer_chars // BYTES_PER_TOKEN, 1), "estimate"
    if ids := await engine.tokenize(choice.thinking_text()):
        return min(len(ids), total or len(ids)), "tokenizer"
    return methods.by_size(choice, total), "estimate"


async def _was_opened(plan: CallPlan, engine: Engine) -> bool:
    format = plan.model.format
    if plan.start.opened is not None:
        return plan.start.opened
    # Other engines were asked for the prompt before the call.
    prompt = await engine.prompt(plan) if plan.model.dialect.splits else None
    return plan.start.likely_opened if prompt is None else format.opened_by(prompt)


async def _by_decoding(choice: Separator, engine: Engine) -> int | None:
    ids = choice.token_ids.tolist()
    if (count := await engine.count_ids(ids, choice.format, choice.opened)) is None:
        try:
            count = await _by_engine(ids, choice, engine)
        except LookupError:
            return None
    # Ids that decode to no closer, although there was one, are of another model's vocabulary.
    return None if choice.closed and count == len(ids) else count


async def _by_engine(ids: list[int], choice: Separator, engine: Engine) -> int:
    """Find the markers' tokens by bisection, for an engine that only turns ids into text."""

    async def decode(length: int) -> str:
        text = await engine.detokenize(ids[:length])
        if text is None:
            raise LookupError
        return text

    text = await decode(len(ids))
    machine = Machine(choice.format, choice.opened)
    machine.feed(text)
    machine.finish()
    count = 0
    for start, end in machine.spans:
        head = text[:start]
        first = (
            await _least(len(ids), decode, lambda prefix, head=head: prefix.startswith(head)) if start else 0
        )
        after = await _least(len(ids), decode, lambda prefix, end=end: len(prefix) > end)
        count += max(after - 1 - first, 0)
    return count


async def _least(most: int, decode: Callable[[int], Awaitable[str]], holds: Callable[..., bool]) -> int:
    """The least number of tokens whose text passes the test, or `most + 1`."""
    low, high = 1, most + 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(await decode(middle)) else (middle + 1, high)
    return low
