"""The library's calls: the core, with formats looked up by name."""

from collections.abc import Iterable
from functools import lru_cache
from operator import index
from typing import Any, NamedTuple, SupportsIndex

from thinkwire.profiles.format import Format
from thinkwire.profiles.formats import find_format
from thinkwire.reasoning.count.token_ids import count_token_ids
from thinkwire.reasoning.count.vocabulary import TokenError, Vocabulary
from thinkwire.reasoning.separate.splitter import Answer, Machine, Thinking, infer_opened


class Parts(NamedTuple):
    """An output's thinking and its answer, with whitespace as generated. A missing part is None."""

    reasoning: str | None
    content: str | None


class Splitter:
    """Splits one streamed output. `opened` says whether the prompt opened the block."""

    def __init__(self, parser: str, *, opened: bool | None = None) -> None:
        format = find_format(parser)
        self._machine = Machine(format, format.default_opened() if opened is None else opened)

    def feed(self, text: str) -> list[Thinking | Answer]:
        """The events that the next chunk settles. Text that may be the start of a marker waits."""
        return self._machine.feed(text)

    def finish(self) -> list[Thinking | Answer]:
        """The last events. Call it when the output ends."""
        return self._machine.finish()


def split(raw: str, parser: str, *, opened: bool | None = None) -> Parts:
    """Split a whole output. Without `opened`, a closer with no opener before it means an opened block."""
    return split_in_format(raw, find_format(parser), opened)


def split_in_format(raw: str, format: Format, opened: bool | None) -> Parts:
    machine = Machine(format, infer_opened(format, raw) if opened is None else opened)
    events = machine.feed(raw) + machine.finish()
    return Parts(
        reasoning="".join(event.text for event in events if isinstance(event, Thinking)) or None,
        content="".join(event.text for event in events if isinstance(event, Answer)) or None,
    )


def count_reasoning_tokens(
    token_ids: Iterable[SupportsIndex], parser: str, tokenizer: Any, *, opened: bool | None = None
) -> int:
    """How many of an output's tokens lie strictly between the markers, to the end if it is unclosed.

    `tokenizer` is one of `tokenizers` or of Transformers. It is remembered, so do not edit it afterwards.
    """
    format = find_format(parser)
    try:
        ids = list(map(index, token_ids))
    except TypeError as error:
        raise TokenError(f"`token_ids` must be a flat sequence of integers: {error}") from None
    return count_token_ids(ids, format, _vocabulary(_Identity(tokenizer)), opened)


class _Identity:
    """A cache key for a tokenizer, which may be neither hashable nor weakly referable."""

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer

    def __hash__(self) -> int:
        return id(self.tokenizer)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.tokenizer is self.tokenizer


@lru_cache(maxsize=4)
def _vocabulary(key: _Identity) -> Vocabulary:
    return Vocabulary(key.tokenizer)
