"""Keep text from the client while it may prove to be a broken tool call."""

import re


class HeldMarkup:
    """Holds an answer's text from a call's marker on, if that starts a line outside a code fence.

    It is given only text that the parser has found to be no valid call.
    """

    def __init__(self, line_with_marker: re.Pattern[str]) -> None:
        self._line_with_marker = line_with_marker
        self.passed: list[str] = []
        self.held: list[str] = []
        self._in_fence, self._counted = False, 0

    def feed(self, text: str, *, is_malformed: bool) -> str:
        """The part that goes on now. A call that `is_malformed` may have no marker if it starts the text."""
        start = 0 if self.held else self._start_in(text)
        if start is None:
            start = 0 if is_malformed and not self.passed else len(text)
        self.passed += filter(None, [text[:start]])
        self.held += filter(None, [text[start:]])
        return text[:start]

    def release(self) -> str:
        self.passed += self.held
        text, self.held = "".join(self.held), []
        return text

    def _start_in(self, text: str) -> int | None:
        before = self.passed[-1][-1] if self.passed else "\n"
        at, in_fence = 0, None
        for found in self._line_with_marker.finditer(before + text):
            start = max(found.start() - 1, 0)
            in_fence = self._passed_ends_in_fence() if in_fence is None else in_fence
            in_fence ^= text.count("```", at, start) % 2 == 1
            if not in_fence:
                return start
            at = start
        return None

    def _passed_ends_in_fence(self) -> bool:
        self._in_fence ^= "".join(self.passed[self._counted :]).count("```") % 2 == 1
        self._counted = len(self.passed)
        return self._in_fence
