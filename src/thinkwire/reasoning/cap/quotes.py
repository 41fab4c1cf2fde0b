"""Tell thinking that quotes a repetitive prompt, such as a log, from thinking that loops."""

import re
from functools import cached_property

from thinkwire.core.events import Json
from thinkwire.reasoning.carry.history import text_of

_NUMBER, _NOT_A_WORD = re.compile(r"\d+"), re.compile(r"[\W_]+")
# A shorter sample, such as one common word, would be found in any prompt.
_LEAST_SAMPLE = 24
_SAMPLES = 4
# A model may quote a passage, and then go through it once more.
_TIMES_QUOTED = 2


class Quotes:
    """Looks for repeated text in the messages. They are read only once something repeats."""

    def __init__(self, messages: list[Json]) -> None:
        self._messages = messages

    def length(self, unit: str) -> int:
        """For how many characters `unit` can repeat and still be a quote. 0 if the prompt lacks it.

        A quote changes spacing and adds labels, so half of the unit's words are enough for a match.
        """
        prompt, words = self._words, _words(unit)
        if not words:
            prompt, words = self._text, unit
        size = max(len(words) // 2, _LEAST_SAMPLE)
        repeated = words * (size // len(words) + 2)
        starts = (len(words) * part // _SAMPLES for part in range(_SAMPLES))
        matches = max(prompt.count(repeated[start : start + size]) for start in starts)
        units_per_match = size // len(words) + 1
        return _TIMES_QUOTED * matches * units_per_match * len(unit)

    @cached_property
    def _text(self) -> str:
        return "\n".join(text_of(message.get("content")) for message in self._messages)

    @cached_property
    def _words(self) -> str:
        return _words(self._text)


def _words(text: str) -> str:
    """The text without spacing, punctuation and case, and with all numbers alike."""
    return _NOT_A_WORD.sub("", _NUMBER.sub("0", text)).casefold()
