"""Remove a new block of thinking, or the answer's wrapper, from the start of the answer after a cut."""

import re

from thinkwire.profiles.format import Format
from thinkwire.reasoning.separate.prose import LOOKAHEAD, continues_sentence
from thinkwire.reasoning.separate.splitter import Answer, Machine

# How a model starts its turn again. Most engines drop the special tokens, and leave the role's bare name.
_ROLES = ("assistant", "model")
_HEADER = re.compile(rf"(?:\s|<\|\w+\|>|{'|'.join(_ROLES)})*")
_PARTIAL_TOKEN = re.compile(r"<(?:\|\w*\|?)?")
_MAX_HEADER = 128


class AnswerFilter:
    """Takes one answer in pieces. Once the answer has begun, every marker and role's name is part of it.

    A role's name is a header only if the model's own opener follows it.
    """

    def __init__(self, format: Format) -> None:
        self._format = format
        self._markers = format.openers + format.answer_openers
        # The start of the text, until it is known whether a marker comes first.
        self._start: str | None = ""
        self._machine: Machine | None = None
        # The characters of new thinking that were left out.
        self.hidden = 0

    def feed(self, text: str, *, last: bool) -> str:
        """Return the text that is known to be answer. With `last`, nothing is held back."""
        if self._start is not None:
            text = self._read_start(self._start + text, last)
        if self._machine is None:
            return text
        parts = self._machine.feed(text) + (self._machine.finish() if last else [])
        self.hidden += sum(len(part.text) for part in parts if type(part) is not Answer)
        return "".join(part.text for part in parts if type(part) is Answer)

    def _read_start(self, text: str, last: bool) -> str:
        header = _HEADER.match(text)
        rest = text[header.end() :] if header else text
        marker = next(filter(rest.startswith, self._markers), "")
        after = rest[len(marker) :]
        partial = any(one.startswith(rest) for one in self._markers + _ROLES) or _PARTIAL_TOKEN.fullmatch(
            rest
        )
        if (len(after) < LOOKAHEAD if marker else partial) and not last and len(text) < _MAX_HEADER:
            self._start = text
            return ""
        self._start = None
        if not marker or continues_sentence(after):
            return text
        self._machine = Machine(self._format, opened=False)
        return (
            rest
            if marker in self._format.openers
            else self._format.openers[0] + self._format.closers[0] + rest
        )
