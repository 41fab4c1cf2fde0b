"""Cut thinking at the end of a sentence, where one ends shortly before the budget."""

import re

from thinkwire.core.events import Delta
from thinkwire.reasoning.separate.separator import Mark, Separator

# A cut may go back by a third of the budget, and by this many tokens at most.
_SHARE, LOOK_BACK_TOKENS = 3, 32
# A full stop after a number at the start of a line is a list marker, and ends no sentence.
STOP = re.compile(r"(?<!\n\d)(?<!\n\d\d)[.!?…][\"'”’)\]*]*\Z")
_CERTAIN_STOP = re.compile(r"(?:[。！？।؟]|[.!?…][\"'”’)\]*]*[ \n]|[^:\s]\n\n)\n*\Z")
TAIL_CHARS = 16


def look_back_from(budget: int) -> int:
    """The first token at which the end of a sentence is near enough to the budget to cut there."""
    return budget - min(budget // _SHARE, LOOK_BACK_TOKENS)


class SentenceCut:
    """Near the budget, holds what follows the last sentence's end until it is known that it will be kept."""

    def __init__(self, choice: Separator, budget: int) -> None:
        self._choice = choice
        self._first_token = look_back_from(budget)
        self._tail = ""
        self._held: list[Delta] = []
        self._end: Mark | None = None
        # A full stop ends a sentence only if a space follows it: it may be a decimal point.
        self._maybe_end: Mark | None = None

    def step(self, deltas: list[Delta], thinking: str, spent: int) -> None:
        """Take the `thinking` that `deltas` wrote. `deltas` is changed to what may be sent now."""
        self._tail = (self._tail + thinking)[-TAIL_CHARS:]
        if spent < self._first_token:
            return
        free: list[Delta] = []
        if self._maybe_end and thinking[0].isspace():
            self._end, free, self._held = self._maybe_end, self._held, []
        self._maybe_end = self._choice.mark() if STOP.search(self._tail) else None
        self._held += deltas
        if "".join(delta.thinking for delta in deltas) != thinking:
            self._end = self._maybe_end = None  # Another stage holds some of it.
        elif _CERTAIN_STOP.search(self._tail):
            self._end, free, self._held = self._choice.mark(), free + self._held, []
        deltas[:] = free if self._end else free + self.release()

    def cut(self) -> list[Delta]:
        """At the budget: take the thinking back to the last end, if there is one. Returns what is kept."""
        if self._end and not (self._maybe_end and not self._tail[-2:-1].isdigit()):
            self._choice.rewind(self._end)
            self._held = []
        return self.release()

    def release(self) -> list[Delta]:
        held, self._held = self._held, []
        return held
