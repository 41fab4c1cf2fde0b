"""Count a finished choice's thinking from what its separator kept."""

from collections.abc import Mapping, Sequence
from contextlib import suppress

from thinkwire.profiles.dialect import Accounting
from thinkwire.reasoning.count.steps import TokenCount
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN, Separator

MarkerIds = Mapping[str, Sequence[int]]


def by_marker_ids(choice: Separator, single: Mapping[str, int]) -> int | None:
    """Count between the markers' token ids. `single` has the id of each marker that is one token."""
    format, ids = choice.format, choice.token_ids
    if format.openers[0] not in single or format.closers[0] not in single:
        return None
    if format.reopens or format.headers or format.enders:
        return None
    # The first closer among the ids was only quoted, if it is part of the thinking.
    if format.closers[0] in choice.thinking_text():
        return None
    # The opener is first, or second after a newline. Later it is a quote.
    start = 0
    for at, token in enumerate(ids[: 1 if choice.opened else 2]):
        if token in map(single.get, format.openers):
            start = at + 1
            break
    end = None
    for marker in format.closers + format.tool_markers:
        if marker in single:
            with suppress(ValueError):
                end = ids.index(single[marker], start, len(ids) if end is None else end)
    if end is None:
        # If the block was closed without a marker's id, the model wrote the marker in ordinary tokens.
        return None if choice.closed else len(ids) - start
    return end - start


def by_steps(
    choice: Separator, accounting: Accounting, marker_ids: MarkerIds, total: int
) -> TokenCount | None:
    """Count by the tokens that came with each delta. `total` is all that the choice generated."""
    if not choice.meter.usable:
        return None
    if choice.machine is None:
        return _by_steps_of_field(choice, accounting, marker_ids, total)
    spans = choice.machine.spans
    if not spans:
        return None
    # An opener that came in one step with more text was the prompt's, echoed by the engine: not a token.
    echoed = accounting.kind == "running" and choice.opened and spans[0][0] < choice.meter.first_chars()
    if echoed or choice.format.inline:
        spans = [(0, spans[0][1]), *spans[1:]]
    return choice.meter.between(spans, open_until=total if choice.ended_inside else None)


def _by_steps_of_field(
    choice: Separator, accounting: Accounting, marker_ids: MarkerIds, total: int
) -> TokenCount:
    """Count where the engine removed the markers, by inferring their positions from the steps around them."""
    format = choice.format
    batched = accounting.kind == "token_ids"
    before, first_size = choice.meter.first_text()
    end, last_size, silence_after = choice.meter.last_text()
    exact = not choice.interleaved and not format.plain_markers

    start = 0
    if accounting.kind == "logprobs" and not before:
        # Tokens that the engine swallowed are missing from the steps, and only the total has them.
        # Beyond the markers and the end of the turn, one of them may be whitespace in the block. Where the
        # prompt wrote the opener, the whitespace that the format has after its closer is expected instead.
        usual = 1 + choice.answered + (bool(format.after_closer) if choice.opened else 1)
        exact &= total - choice.tokens <= usual
        total = total if choice.opened else total - 1
    elif before + first_size > 1 and not choice.opened:
        opener = marker_ids.get(format.openers[0])
        start = len(opener) if opener else 1
        # What a model writes before its opener cannot be told from whitespace after it.
        known = bool(opener) and not format.before_opener
        exact &= known or before + first_size == 2 or (batched and before == 1)

    if (choice.finish or choice.answered) and any(
        closer.startswith(choice.last_thinking) for closer in format.closers
    ):
        # The engine held this text as a possible closer, so it came with the token after it.
        end -= 1
    elif batched and choice.answered:
        exact &= last_size == 1 or silence_after
    if not choice.answered and total > end:
        if choice.finish == "stop" and total == end + 1:
            end = total  # Only the end of the turn followed: the block was never closed.
        exact &= choice.finish == "stop"
    return TokenCount(end - start, exact and end > start)


def is_all_thinking(choice: Separator) -> bool:
    """Whether the prompt opened the block and the model never closed it."""
    spans = choice.machine.spans if choice.machine else []
    starts_at_once = len(spans) == 1 and (spans[0][0] == 0 or choice.format.inline)
    return choice.ended_inside and starts_at_once


def by_size(choice: Separator, total: int | None) -> int:
    """An estimate: the thinking's share of the generated tokens, or else a usual rate."""
    text = choice.thinking_text()
    if not total:
        return max(round(len(text.encode()) / BYTES_PER_TOKEN), 1)
    share = len(text) / (choice.answer_chars + (0 if choice.format.inline and choice.machine else len(text)))
    # The closer and the end of the turn are in the total, and in neither text.
    return max(round(share * (total - 2 if choice.closed else total)), 1)
