"""Count a choice's thinking from the best source that there is."""

import asyncio
from collections.abc import Awaitable, Callable

from thinkwire.core.events import CountSource, Usage
from thinkwire.pipeline.call import Leg
from thinkwire.reasoning.count import methods as tally
from thinkwire.reasoning.count.token_ids import count_token_ids
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN, Separator
from thinkwire.reasoning.separate.splitter import Machine
from thinkwire.upstreams.model import Model


def upstream_count(leg: Leg, usage: Usage | None) -> int | None:
    """The upstream's own count for all of the leg's choices, if it is credible."""
    if usage is None or not usage.reasoning or usage.reasoning > usage.completion:
        return None
    choices = leg.choices.values()
    if not any(choice.thought for choice in choices) and any(choice.blank for choice in choices):
        return None
    # vLLM counts gpt-oss's tool calls as thinking. The ids tell them apart.
    if leg.model.format.headers and any(
        choice.token_ids and choice.finish == "tool_calls" for choice in choices
    ):
        return None
    return usage.reasoning


async def own_count(leg: Leg, choice: Separator, usage: Usage | None) -> tuple[int, CountSource]:
    model = leg.model
    total = usage.completion if usage and usage.completion and len(leg.choices) == 1 else None
    if total and total < choice.tokens:
        total = None
    if choice.engine_split:
        opened = model.stand_in or await model.prompt_opens(leg.request)
        choice.opened = model.format.default_opened(leg.request.control.enabled) if opened is None else opened

    has_ids = bool(choice.token_ids) and choice.meter.usable
    if has_ids and (count := tally.by_marker_ids(choice, model.marker_ids)):
        return count, "token_ids"
    steps = None
    if accounting := model.dialect.accounting:
        steps = tally.by_steps(choice, accounting, model.marker_ids, max(total or 0, choice.tokens))
    if (
        has_ids
        and (model.vocabulary or not (steps and steps.exact))
        and (count := await _by_decoding(choice, model))
    ):
        return count, "token_ids"
    if steps and steps.exact:
        return steps.tokens, "token_ids" if has_ids else "stream"
    if total and tally.is_all_thinking(choice):
        return total, "upstream"
    # Text does not fix its tokenization, so from here on nothing is exact.
    if steps and steps.tokens > 0 and leg.call and not leg.call.whole and not model.vocabulary:
        return steps.tokens, "estimate"
    if total and not model.dialect.shows_thinking:
        # The text is a summary, whose size says nothing. The thinking is what the answer leaves.
        return max(total - choice.answer_chars // BYTES_PER_TOKEN, 1), "estimate"
    if ids := await model.tokenize(choice.thinking_text()):
        return min(len(ids), total or len(ids)), "tokenizer"
    return tally.by_size(choice, total), "estimate"


async def _by_decoding(choice: Separator, model: Model) -> int | None:
    ids = choice.token_ids.tolist()
    if model.vocabulary:
        count = await asyncio.to_thread(count_token_ids, ids, choice.format, model.vocabulary, choice.opened)
    else:
        try:
            count = await _by_engine(ids, choice, model)
        except LookupError:
            return None
    # Ids that decode to no closer, although there was one, are of another model's vocabulary.
    return None if choice.closed and count == len(ids) else count


async def _by_engine(ids: list[int], choice: Separator, model: Model) -> int:
    """Find the markers' tokens by bisection, for an engine that only turns ids into text."""

    async def decode(length: int) -> str:
        text = await model.routes.detokenize(ids[:length])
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
