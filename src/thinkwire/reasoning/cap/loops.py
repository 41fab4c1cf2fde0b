"""Detect that streamed thinking has begun to repeat itself."""

import re
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator
from itertools import accumulate, groupby, islice

from thinkwire.reasoning.cap.quotes import Quotes

# Lengths are in characters, unless they say bytes.
_STRIDE = 16  # The text is checked at each multiple of this, so that chunk boundaries change nothing.
_WINDOW = 12_288
_PROBE = 64  # The shortest ending whose earlier occurrence suggests a period.
_REPEATS = 3
_INTO_NEXT = 24  # Three repeats count as a loop only once the fourth is this long.

# How long each kind of repetition must last. Kinds that are common in normal text must last longer.
_PROSE = 128
_NUMBERED_STEPS = 256
_NUMBERED_PROSE = 512
_WORD_OR_CODE = 1024
_NUMBERED_ITEM = _NO_LETTERS = 2048

# UTF-8 bytes say how much a text holds, in any script, better than characters do.
_PHRASE_BYTES = 16
_SENTENCE_BYTES = 48

# For RepeatDetector: the interval between checks, the window, and how long a repetition must last.
_CHECK_EVERY, _SURE_WINDOW = 128, 16_384
_SURE_REPEATS, _SURE_PROSE, _SURE_OTHER = 6, 512, 4096

_MASK = "0"
_NUMBER = re.compile(r"\d+")
_STEP_LABEL = re.compile(r"\n[^0\n]{0,12}0[^0\s]?[.:)：、](?!0)")  # "7." or "Step 7:", once masked.
_CODE_OR_TABLE = re.compile(r"[,;|{})\]]\r?\n|\n |\t|,[A-Za-z]")


class _Detector:
    """The base of both detectors: a repetition that may be a quote of the prompt is not a loop."""

    def __init__(self, quotes: Quotes | None) -> None:
        self._quotes = quotes
        # The characters taken so far, and the count up to which the thinking may be a quote.
        self._read = self._quote_ends = 0

    def feed(self, text: str) -> bool:
        """Take the next piece of the thinking. True from the moment that it is in a loop."""
        raise NotImplementedError

    def feed_each(self, pieces: list[str]) -> int:
        """Like `feed` for each piece, but faster. Gives how many it took to find a loop, or 0."""
        ends, start = [0, *accumulate(map(len, pieces))], 0
        while start < len(pieces):
            stop = bisect_left(ends, ends[start] + self._chars_until_check(), start + 1)
            if self.feed("".join(pieces[start:stop])):
                return stop
            start = stop
        return 0

    def _chars_until_check(self) -> int:
        raise NotImplementedError

    def _is_quote(self, text: str, period: int, window: int) -> bool:
        """Whether the repetition that ends the reversed `text` is a quote. Checks pause during one."""
        span = _whole_span(text, period)
        outlasted_a_pause = self._quote_ends and span + period > window
        left = self._quotes.length(text[:period][::-1]) - span if self._quotes else 0
        if left < 0 or not self._quotes or outlasted_a_pause:
            return False
        self._quote_ends = self._read + left
        return True


class LoopDetector(_Detector):
    """Watches one block of thinking, keeping only its most recent characters."""

    def __init__(self, quotes: Quotes | None = None) -> None:
        super().__init__(quotes)
        self._pending = ""
        # Both are reversed, so that the distance to the previous occurrence of the ending is one `find`.
        self._text = ""
        self._masked = ""
        self._looping = False

    def feed(self, text: str) -> bool:
        pending = self._pending + text
        start = 0
        while len(pending) - start >= _STRIDE:
            self._looping = self._looping or self._advance(pending[start : start + _STRIDE][::-1])
            start += _STRIDE
        self._pending = pending[start:]
        return self._looping

    def _chars_until_check(self) -> int:
        return _STRIDE - len(self._pending)

    def _advance(self, piece: str) -> bool:
        self._text = piece + self._text[: _WINDOW - _STRIDE]
        # The newest masked character is masked again, to join a number that lies across two strides.
        self._masked = _NUMBER.sub(_MASK, piece + self._masked[:1]) + self._masked[1 : _WINDOW - _STRIDE]
        self._read += _STRIDE
        return self._read > self._quote_ends and (self._repeats_exactly() or self._repeats_but_for_a_number())

    def _repeats_exactly(self) -> bool:
        for unit in _repeated_units(self._text, _PROSE):
            prose = _is_prose(unit, 1 / 4) and _size(unit) >= _PHRASE_BYTES
            if prose or _repeats(self._text, len(unit), _WORD_OR_CODE if _letters(unit) else _NO_LETTERS):
                return not self._is_quote(self._text, len(unit), _WINDOW)
        return False

    def _repeats_but_for_a_number(self) -> bool:
        for unit in _repeated_units(self._masked, _NUMBERED_STEPS):
            period, least = len(unit), _least_numbered(unit)
            if _MASK in unit and _repeats(self._masked, period, least) and _is_prose(unit, 1 / 2):
                # The last few repeats come first: they rule out arithmetic cheaply.
                counts = _REPEATS, _span(period, least) // period
                if all(_one_number_changes(self._text, unit.count(_MASK), count) for count in counts):
                    return not self._is_quote(self._masked, period, _WINDOW)
        return False


def _repeated_units(text: str, least: int) -> Iterator[str]:
    """What the reversed `text` ends by repeating, in reading order.

    A paragraph may repeat a sentence within itself, so the probe grows: once it is as long as the
    period, its previous occurrence is exactly one period back.
    """
    probe, tried = _PROBE, 0
    while (period := text.find(text[:probe], 1)) > 0:
        if period != tried and _repeats(text, period, least):
            yield text[:period][::-1]
        probe, tried = 2 * probe, period


def _span(period: int, least: int) -> int:
    return max(_REPEATS * period + _INTO_NEXT, least)


def _repeats(text: str, period: int, least: int) -> bool:
    span = _span(period, least)
    return len(text) >= span and text.startswith(text[: span - period], period)


def _whole_span(text: str, period: int) -> int:
    """The length of all whole repeats that the reversed `text` ends in."""
    span = period
    while text.startswith(text[:period], span):
        span += period
    return span


def _least_numbered(unit: str) -> int:
    if _size(unit) < _SENTENCE_BYTES:
        return _NUMBERED_ITEM
    before, newline, after = unit.partition("\n")
    only_labels = _MASK not in _STEP_LABEL.sub("", newline + after + before)
    return _NUMBERED_STEPS if only_labels else _NUMBERED_PROSE


def _one_number_changes(text: str, each: int, repeats: int) -> bool:
    """Whether the last repeats of the reversed `text`, with `each` numbers in each, work nothing out.

    Numbers that move by the same amount are one number: a counter, or a value that is named twice.
    """
    found = islice(_NUMBER.finditer(text), text[0].isdecimal(), None)  # The newest may be unfinished.
    numbers = [int(match[0][:18][::-1]) for match in islice(found, each * repeats)]
    moves = (new - old for new, old in zip(numbers, numbers[each:], strict=False) if new != old)
    return len(numbers) == each * repeats and sum(1 for _ in groupby(moves)) <= repeats


def _is_prose(unit: str, letter_share: float) -> bool:
    # A unit may begin anywhere in a line, so its end is joined to its start.
    return not _CODE_OR_TABLE.search(unit + unit[:2]) and _letters(unit) >= letter_share * len(unit)


def _letters(unit: str) -> int:
    """Marks count too: they are the vowels of Thai and Hindi."""
    return sum(unicodedata.category(character)[0] in "LM" for character in unit)


def _size(unit: str) -> int:
    return len(unit.encode(errors="replace"))


class RepeatDetector(_Detector):
    """The default detector. It finds only word-for-word repeats that last longer than in any normal text."""

    def __init__(self, quotes: Quotes | None = None) -> None:
        super().__init__(quotes)
        self._pieces: list[str] = []
        self._waiting = 0
        self._text = ""  # Reversed, as in LoopDetector.
        # Set once there is a loop: the length of the thinking up to the end of the first repeat.
        self.chars_without_repeats: int | None = None

    def feed(self, text: str) -> bool:
        self._pieces.append(text)
        self._waiting += len(text)
        if self._waiting >= _CHECK_EVERY and self.chars_without_repeats is None:
            self._text = ("".join(self._pieces)[: -_SURE_WINDOW - 1 : -1] + self._text)[:_SURE_WINDOW]
            self._read, self._waiting, self._pieces = self._read + self._waiting, 0, []
            if self._read > self._quote_ends:
                self._judge()
        return self.chars_without_repeats is not None

    def _chars_until_check(self) -> int:
        return _CHECK_EVERY - self._waiting

    def _judge(self) -> None:
        text = self._text
        for unit in _repeated_units(text, _SURE_PROSE):
            period = len(unit)
            prose = _is_prose(unit, 1 / 4) and _size(unit) >= _PHRASE_BYTES
            span = max(_SURE_REPEATS * period, _SURE_PROSE if prose else _SURE_OTHER)
            if _repeats(text, period, span):
                if not self._is_quote(text, period, _SURE_WINDOW):
                    self.chars_without_repeats = self._read - _whole_span(text, period) + period
                return
