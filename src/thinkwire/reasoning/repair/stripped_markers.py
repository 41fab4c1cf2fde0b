"""Recognise a block whose markers have lost their special tokens, as Gemma 4's do on some engines."""

import re

from thinkwire.core.events import Delta, ReplyRepair, Usage
from thinkwire.profiles.format import Format
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage, ends_text


class StrippedMarkers(Stage):
    """Holds the first deltas while they may be the opener of the `stripped` format."""

    def __init__(self, repaired: set[ReplyRepair], choice: Separator, stripped: Format) -> None:
        super().__init__(repaired)
        self._choice, self._stripped = choice, stripped
        self._held: list[Delta] = []

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        self._held.append(delta)
        opener, text = self._stripped.openers[0], "".join(one.answer for one in self._held).lstrip()
        if opener.startswith(text) and not (delta.thinking or ends_text(delta)):
            if text or delta.answer:
                return
        else:
            self.done = True
            # As a word of an answer, it would have a space or a punctuation mark after it.
            if re.match(rf"{re.escape(opener)}[^\sa-z.,:;_=/(-]", text):
                self._choice.restart(self._stripped, opened=False)
                self.repaired.add("stripped_markers")
        self.flush(out, None)

    def passes_thinking(self, text: str) -> bool:
        return False

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        out += self._held
        self._held = []
