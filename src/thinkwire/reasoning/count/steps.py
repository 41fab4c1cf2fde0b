"""Record how many tokens came with each piece of a stream's text."""

from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import NamedTuple


class TokenCount(NamedTuple):
    """A number of tokens, and whether it is exact."""

    tokens: int
    exact: bool


class Steps:
    """The steps of one choice, as running totals of characters and of tokens.

    A step with no characters is a marker that the engine took out, or the start of a character.
    """

    def __init__(self) -> None:
        # Index 0 is the start, so that every step has one before it.
        self._chars = array("I", [0])
        self._tokens = array("I", [0])
        self._complete = True

    def add(self, chars: int, tokens: int | None) -> None:
        if tokens is None:
            if chars:
                self._complete = False
        elif self._complete:
            self._chars.append(self._chars[-1] + chars)
            self._tokens.append(self._tokens[-1] + tokens)

    def extend(self, chars: Iterable[int], tokens: Iterable[int]) -> None:
        for totals, steps in ((self._chars, chars), (self._tokens, tokens)) if self._complete else ():
            totals.fromlist(list(accumulate(steps, initial=totals.pop())))

    def __len__(self) -> int:
        return len(self._chars)

    def truncate(self, steps: int) -> None:
        del self._chars[steps:], self._tokens[steps:]

    def drop(self, chars: int) -> int:
        """Forget the steps that have any of the last characters. Returns the tokens of the others."""
        end = self._chars[bisect_right(self._chars, max(self._chars[-1] - chars, 0)) - 1]
        self.truncate(bisect_left(self._chars, end) + 1)
        return self._tokens[-1]

    def invalidate(self) -> None:
        """Mark the steps as unusable, because they no longer show where the thinking is."""
        self._complete = False

    def forget_text(self) -> None:
        self._chars = array("I", [0] * len(self._chars))

    @property
    def usable(self) -> bool:
        """Whether there was text, and all of it came with its tokens."""
        return self._complete and self._chars[-1] > 0

    def between(self, spans: list[tuple[int, int]], *, open_until: int | None) -> TokenCount:
        """Count within spans of the text. A token that overlaps a span's edge is left out.

        `open_until` is the choice's total of tokens, if the last span was never closed.
        """
        count, exact = 0, True
        for span in spans:
            start, end = (min(edge, self._chars[-1]) for edge in span)
            first = bisect_left(self._chars, start)
            exact &= self._chars[first] == start or self._size(first) == 1
            if open_until is not None and span is spans[-1]:
                count += open_until - self._tokens[first]
                continue
            after = bisect_right(self._chars, end)
            last = bisect_left(self._chars, self._chars[after - 1])
            exact &= self._chars[last] == end or self._size(after) == 1
            count += max(self._tokens[last] - self._tokens[first], 0)
        return TokenCount(count, exact)

    def first_chars(self) -> int:
        """The characters in the first step that had any."""
        return self._chars[bisect_right(self._chars, 0)]

    def first_text(self) -> tuple[int, int]:
        """The tokens before the first step with text, and those in it."""
        step = bisect_right(self._chars, 0)
        return self._tokens[step - 1], self._size(step)

    def last_text(self) -> tuple[int, int, bool]:
        """The tokens through the last step with text, those in it, and whether more steps followed."""
        step = bisect_left(self._chars, self._chars[-1])
        return self._tokens[step], self._size(step), self._tokens[-1] > self._tokens[step]

    def _size(self, step: int) -> int:
        return self._tokens[step] - self._tokens[step - 1]
