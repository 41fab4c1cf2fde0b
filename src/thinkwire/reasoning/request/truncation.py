"""Shorten a history that does not fit the model's context, in steps that keep its prefix cached.

A cut depends only on the history and a stride, so every replica makes the same one and nothing is stored.
Cuts lie at multiples of the stride from the conversation's start, so one stays put while the history grows
by a whole stride. Strides are powers of two, so a finer stride's cuts include those of every coarser one.
"""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate, pairwise

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.errors import Failure
from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import text_of
from thinkwire.reasoning.request.turns import joined
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN

# A guess for an image or a file, whose bytes say nothing of its tokens.
_ATTACHMENT_TOKENS = 1500
_MIN_STRIDE = 128
# The most tokens that are kept free for the reply. A small window keeps a quarter.
_REPLY_TOKENS = 8192
_GAP = {"role": "user", "content": "[Earlier messages were left out here to fit the context window.]"}


def attachments_of(message: Json) -> int:
    content = message.get("content")
    return sum("text" not in part for part in content) if isinstance(content, list) else 0


def rough_tokens(messages: list[Json]) -> int:
    size = sum(len(encode(_written(message))) for message in messages)
    return size // BYTES_PER_TOKEN + sum(map(attachments_of, messages)) * _ATTACHMENT_TOKENS


def reply_tokens(max_tokens: int | None, window: int | None) -> int:
    """The tokens that a truncated prompt leaves for the reply."""
    most = max_tokens or _REPLY_TOKENS
    return min(most, window // 4) if window else most


def without_middle(text: str, tokens: int) -> str:
    """The text in about so many tokens. Its start and its end say the most, so they are kept."""
    data, half = text.encode(), max(tokens * BYTES_PER_TOKEN // 2, 1)
    note = b"\n[%d bytes left out]\n" % (len(data) - 2 * half)
    if len(data) <= 2 * half + len(note):
        return text
    return (data[:half] + note + data[-half:]).decode(errors="ignore")


def truncated_histories(messages: list[Json]) -> Iterator[list[Json]]:
    """Ever shorter histories. Each keeps the system message, the first user message and the last step."""
    roles = [message["role"] for message in messages[:2]]
    lead = 2 if roles == ["system", "user"] else int(roles[:1] in (["system"], ["user"]))
    starts = [
        at for at in range(lead, len(messages)) if at == lead or _starts_step(*messages[at - 1 : at + 1])
    ]
    steps = [messages[start:end] for start, end in pairwise([*starts, len(messages)])]
    ends = list(accumulate(map(rough_tokens, steps)))
    stride, shortest = 2 ** ends[-1].bit_length() if ends else 0, rough_tokens(messages)
    while (stride := stride // 2) >= _MIN_STRIDE:
        # From one to two strides are kept, and the rest of the step in which they begin.
        first = bisect_right(ends, (ends[-1] // stride - 1) * stride)
        step = _with_short_results(steps[first], 2 * stride)
        if first + 1 < len(steps) and rough_tokens(step) > 3 * stride:
            first, step = first + 1, steps[first + 1]
        kept = step + messages[starts[first] + len(step) :]
        history = _spliced(messages[:lead], messages[lead : starts[first]], kept, stride)
        if (size := rough_tokens(history)) < shortest:
            shortest = size
            yield history


def truncated(request: Request, histories: Iterator[list[Json]]) -> Request | None:
    """The request with the next of these histories, or None if there is no shorter one."""
    if (messages := next(histories, None)) is None:
        return None
    notes = replace(request.notes, adapted=request.notes.adapted | {"input.truncated"})
    return replace(request, messages=messages, notes=notes)


def lacks_room(failure: Failure, request: Request) -> bool:
    """Whether the prompt exceeded the context, or left the reply less of it than truncation would."""
    if failure.kind == "limit_too_high" and failure.context_window:
        return failure.max_tokens < reply_tokens(request.max_tokens, failure.context_window)
    return failure.kind == "context_overflow"


def _starts_step(before: Json, message: Json) -> bool:
    """A step is a user's text, or an assistant's message with the results of its calls.

    A result's attachments, and the result of a call of an unknown kind, are in a user message.
    """
    if message["role"] == "user":
        return before["role"] != "tool" and not attachments_of(message)
    return bool(message["role"] != "tool")


def _with_short_results(step: list[Json], tokens: int) -> list[Json]:
    results = [message for message in step if message["role"] == "tool"]
    if rough_tokens(results) <= tokens:
        return step
    return [
        message | {"content": without_middle(text_of(message["content"]), tokens // len(results))}
        if message["role"] == "tool"
        else message
        for message in step
    ]


def _spliced(head: list[Json], dropped: list[Json], kept: list[Json], stride: int) -> list[Json]:
    """Mark the gap. The user's last words in it are kept, since they may be the task in hand."""
    if not dropped:
        return head + kept
    requests, room = list[Json](), stride
    for message in reversed(dropped):
        if message["role"] == "user" and (text := text_of(message["content"])):
            request = {"role": "user", "content": without_middle(text, stride)}
            if (room := room - rough_tokens([request])) < 0 and requests:
                break
            requests.append(request)
    # Strict templates take no two user messages in a row.
    before = len(head) - (bool(head) and head[-1]["role"] == "user")
    after = int(kept[0]["role"] == "user")
    return [*head[:before], joined([*head[before:], *requests[::-1], _GAP, *kept[:after]]), *kept[after:]]


def _written(message: Json) -> list[object]:
    thinking = message.get("reasoning_content") or message.get("reasoning")
    return [message["role"], text_of(message["content"]), thinking or "", message.get("tool_calls", "")]
