"""Take JSON out of the code fence that a server which enforces no format has left it in."""

import re

from thinkwire.core.events import Delta, ReplyRepair, Usage
from thinkwire.core.jsontext import decode_json
from thinkwire.reasoning.stage import Stage, ends_text

_LANGUAGE = re.compile(r"\A(?:json[5c]?\b)?", re.IGNORECASE)
# Punctuation from the end of the thinking, or the name of the language without its fence.
_STRAY_MARKS = re.compile(r'\A\s*(?:[^\w\s{\["]{1,4}|json)\s*(?=[{\[])')


class CodeFence(Stage):
    """For a request that asked for JSON. An answer that does not start as JSON is held to its end."""

    def __init__(self, repaired: set[ReplyRepair], index: int) -> None:
        super().__init__(repaired)
        self._index = index
        self._held: list[str] = []

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        if self._held or delta.answer.lstrip()[:1] not in '{["':
            self._held.append(delta.answer)
            delta.answer = ""
        elif delta.answer.strip():
            self.done = True
        if ends_text(delta) and self._held:
            delta.answer, self._held = self._unfenced("".join(self._held)), []
        out.append(delta)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if self._held:
            out.append(Delta(self._index, answer="".join(self._held)))
        self._held = []

    def _unfenced(self, text: str) -> str:
        if "```" in text:
            inside = text.partition("```")[2]
            inside = _LANGUAGE.sub("", inside.rpartition("```")[0] if "```" in inside else inside).strip()
        elif (inside := _STRAY_MARKS.sub("", text)) == text:
            return text
        try:
            decode_json(inside.encode())
        except ValueError:
            return text
        self.repaired.add("code_fence")
        return inside
