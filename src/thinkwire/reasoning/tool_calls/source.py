"""Read a text that is still arriving. A reader is a generator, which yields to wait for the next piece."""

import re
from collections.abc import Generator
from typing import TypeVar

from thinkwire.reasoning.tool_calls.patterns import Pattern

T = TypeVar("T")
Wait = Generator[None, None, T]

_SPACE = re.compile(r"\s*+")


class Malformed(Exception):
    """What was being read is no call: it breaks its syntax, or the text ends in it."""


class Source:
    """A cursor in the text. It never moves back and lookahead is bounded, so reading takes linear time."""

    __slots__ = ("_mark", "_passed", "at", "ended", "text")

    def __init__(self, text: str = "", *, ended: bool = False) -> None:
        self.text = text
        self.at = 0
        self.ended = ended
        # What was read and is not yet taken: all of `_passed`, and `text` from `_mark`.
        self._passed: list[str] = []
        self._mark = 0

    def add(self, piece: str) -> None:
        if self.at > self._mark:
            self._passed.append(self.text[self._mark : self.at])
        self.text, self.at, self._mark = self.text[self.at :] + piece, 0, 0

    def take(self) -> str:
        """All that was read since the last time."""
        text, self._mark = self.text[self._mark : self.at], self.at
        if self._passed:
            text = "".join(self._passed) + text
            self._passed.clear()
        return text

    @property
    def next(self) -> str:
        """The next character, or nothing if it has not come."""
        return self.text[self.at : self.at + 1]

    def read(self, count: int = 1) -> str:
        self.at += count
        return self.text[self.at - count : self.at]

    def read_run(self, run: re.Pattern[str]) -> str:
        """As much of a run of characters as has come."""
        found = run.match(self.text, self.at)
        return self.read(found.end() - self.at) if found else ""

    def read_to(self, finder: re.Pattern[str]) -> str:
        """The text up to what may be a marker, or all that has come."""
        found = finder.search(self.text, self.at)
        return self.read((found.start() if found else len(self.text)) - self.at)

    def more(self) -> Wait[None]:
        """Wait for more text. If the text has ended, the call is malformed."""
        if self.ended:
            raise Malformed
        yield

    def wait_for(self, count: int) -> Wait[None]:
        while len(self.text) - self.at < count and not self.ended:
            yield

    def skip_space(self) -> Wait[str]:
        """The next character after any whitespace, which is left to be read. Nothing at the end."""
        while True:
            if (character := self.next).isspace():
                self.read_run(_SPACE)
            elif character or self.ended:
                return character
            else:
                yield

    def expect(self, character: str) -> Wait[None]:
        if (yield from self.skip_space()) != character:
            raise Malformed
        self.at += 1

    def peek(self, pattern: Pattern) -> Wait[re.Match[str] | None]:
        """The match here, once no further text can change it."""
        while not self.ended and pattern.undecided.match(self.text, self.at):
            yield
        return pattern.matcher.match(self.text, self.at)

    def match(self, pattern: Pattern) -> Wait[re.Match[str] | None]:
        if found := (yield from self.peek(pattern)):
            self.at = found.end()
        return found

    def ends_in(self, pattern: Pattern) -> bool:
        """Whether all that is left of a finished text is a start of `pattern`."""
        return self.ended and pattern.undecided.match(self.text, self.at) is not None

    def close(self, closer: Pattern) -> Wait[bool]:
        """Read a closer. At the end of the text it may be missing, since engines drop a stop token."""
        found = yield from self.peek(closer)
        if self.ends_in(closer):
            self.at = len(self.text)
            return True
        self.at = found.end() if found else self.at
        return found is not None
