"""Remove a closer, or a second copy of the thinking, that an engine left at the start of the answer."""

from thinkwire.profiles.format import Format
from thinkwire.reasoning.separate.prose import LOOKAHEAD, continues_sentence
from thinkwire.reasoning.separate.splitter import Answer, Machine


class LeakedCloser:
    """`copy` splits a second copy of the thinking, where one may come. Once `done`, the rest is answer."""

    def __init__(self, format: Format, copy: Machine | None = None) -> None:
        self._closers = format.closers
        self._copy = copy
        self._held = ""
        self._begun = False
        self.done = False

    def feed(self, text: str, *, last: bool) -> str:
        if self._copy:
            parts = self._copy.feed(text) + (self._copy.finish() if last else [])
            text = "".join(part.text for part in parts if type(part) is Answer)
            self._copy = None if self._copy.done else self._copy
        if not self._begun:
            text = self._without_closer(self._held + text, last)
        self.done = self._begun and self._copy is None
        return text

    def _without_closer(self, text: str, last: bool) -> str:
        self._held, start = "", text.lstrip()
        if not start:
            return text
        if last and not start.startswith(self._closers):
            self._begun = True
            return text
        leaked = next((closer for closer in self._closers if start.startswith(closer)), "")
        after = start[len(leaked) :]
        undecided = len(after) < LOOKAHEAD if leaked else any(one.startswith(start) for one in self._closers)
        if undecided and not last:
            self._held = text
            return ""
        self._begun = True
        return after if leaked and not continues_sentence(after) else text
