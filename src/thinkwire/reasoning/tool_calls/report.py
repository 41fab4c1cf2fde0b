"""Collect what the reader finds, and hold the text of calls until it is known whether they end the turn."""

import re

from thinkwire.reasoning.tool_calls.events import Draft
from thinkwire.reasoning.tool_calls.source import Source

_FROM_NEWLINE = re.compile(r"[\r\n].*|\Z", re.DOTALL)


class Report:
    """Takes what has been read from `source`, either as text or as a part of the current run of calls."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._settled: list[str] = []
        # The calls since the last prose. Only the last one may be incomplete.
        self.calls: list[Draft] = []
        self._is_open = False
        # The text since the first of them, and the parts of it that stay text even if they count.
        self.held: list[str] = []
        self.leftover: list[str] = []
        # The text of the latest call, whether or not it counts.
        self.markup: list[str] = []
        # Whitespace that goes with a call if one follows.
        self._gap: list[str] = []
        self._in_prose = False
        # What is being read is known to be text, and is read only to find its end.
        self.muted = False

    @property
    def is_in_prose(self) -> bool:
        return self._in_prose and not self._gap

    def prose(self, text: str) -> None:
        if body := text.rstrip():
            self.release()
            self._emit_text(body)
        space = text[len(body) :]
        if self.is_in_prose:
            newline = _FROM_NEWLINE.search(space)
            assert newline
            self._emit_text(space[: newline.start()])
            space = newline[0]
        if space:
            self._gap.append(space)

    def start(self, name: str, id: str | None) -> None:
        self.calls.append(Draft(name, id))
        self._is_open = True

    def write(self, piece: str) -> None:
        if piece and not self.muted:
            self.calls[-1].pieces.append(piece)

    def end_arguments(self) -> None:
        if self._is_open:
            self.calls[-1].complete = True

    def end(self) -> None:
        """A call, or the wrapper after it, has been read to its end."""
        text = self._take_markup()
        if not self.calls:
            self._emit_text(text)
            return
        self.held += *self._gap, text
        if self.muted and text:
            self.leftover += *self._gap, text
        self._gap.clear()
        self._in_prose = self._is_open = False

    def abandon(self) -> None:
        """The call that is being read has been cut short, or is malformed."""
        if self._is_open:
            self.calls.pop()
        self.muted, self._is_open = True, False

    def release(self) -> None:
        """The turn has gone on, so the calls that were held are text."""
        self._settled += self.held
        self._in_prose |= bool(self.held)
        self.calls, self.held, self.leftover = [], [], []

    def finish(self) -> None:
        (self.held if self.calls else self._settled).extend(self._gap)
        self._gap.clear()

    def take(self) -> str:
        """The text that has become final since the last `take`."""
        if self.muted and not self.calls:
            self._emit_text(self._take_markup())
        text, self._settled = "".join(self._settled), []
        return text

    def _take_markup(self) -> str:
        self.markup.append(text := self._source.take())
        return text

    def _emit_text(self, text: str) -> None:
        if text:
            self._settled += *self._gap, text
            self._gap.clear()
            self._in_prose = True
