"""Count the tokens of an output's thinking from its token ids."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate, groupby

from thinkwire.profiles.format import Format
from thinkwire.reasoning.count.vocabulary import BROKEN, Vocabulary
from thinkwire.reasoning.separate.splitter import Machine, infer_opened

_MAX_CHARACTER_BYTES = 4


def count_token_ids(ids: Sequence[int], format: Format, vocabulary: Vocabulary, opened: bool | None) -> int:
    """The tokens strictly between the markers: one that overlaps a marker is not counted.

    A block that is never closed counts to the last id, even if that is an end-of-sequence token.
    """
    output = _Output(ids, vocabulary)
    machine = Machine(format, infer_opened(format, output.text) if opened is None else opened)
    machine.feed(output.text)
    machine.finish()
    return sum(
        max(output.tokens_within(end) - output.tokens_before(start), 0) for start, end in machine.spans
    )


class _Output:
    """Token ids and their text, with the way back from a character offset to a token."""

    def __init__(self, ids: Sequence[int], vocabulary: Vocabulary) -> None:
        self._ids = ids
        self._decode = vocabulary.decode
        # A segment is the least that decodes alone: one token, or a run of tokens that split characters.
        self._first_tokens: list[int] = []
        segments: list[str] = []
        first = 0
        for broken, group in groupby(vocabulary.pieces(ids), BROKEN.__eq__):
            pieces = list(group)
            stop = first + len(pieces)
            self._first_tokens += [first] if broken else range(first, stop)
            segments += [self._decode(ids[first:stop])] if broken else pieces
            first = stop
        self._first_tokens.append(len(ids))
        self._offsets = list(accumulate(map(len, segments), initial=0))
        self.text = "".join(segments)

    def tokens_before(self, offset: int) -> int:
        """How many tokens start before `offset`."""
        segment = bisect_left(self._offsets, offset)
        if self._offsets[segment] == offset:
            return self._first_tokens[segment]
        return self._cut(segment - 1, offset)[1]

    def tokens_within(self, offset: int) -> int:
        """How many tokens end at or before `offset`."""
        segment = bisect_right(self._offsets, offset) - 1
        if self._offsets[segment] == offset:
            return self._first_tokens[segment]
        return self._cut(segment, offset)[0]

    def _cut(self, segment: int, offset: int) -> tuple[int, int]:
        """The token boundaries on each side of an offset inside a segment; equal if it is on one."""
        first, stop = self._first_tokens[segment : segment + 2]
        if stop - first == 1:
            return first, stop
        head = self.text[self._offsets[segment] : offset]

        def covers_head(end: int) -> bool:
            # With byte fallback, one cut character garbles the whole run, so look back for a clean cut.
            ends = range(end, max(end - _MAX_CHARACTER_BYTES, first), -1)
            return any(self._decode(self._ids[first:cut]).startswith(head) for cut in ends)

        end = bisect_left(range(stop), True, lo=first + 1, key=covers_head)
        return (end if self._decode(self._ids[first:end]) == head else end - 1), end
