"""Find a stop string in an answer that comes in pieces."""

from thinkwire.core.events import Delta

MAX_STOPS = 64
MAX_STOP_CHARS = 1024


class StopScanner:
    """Holds back only what may be the start of a stop string."""

    def __init__(self, stops: tuple[str, ...], *, after_thinking: bool) -> None:
        self._stops = stops
        self._held = ""
        # Models write blank lines after the closer. Those belong to the format, and must not end the answer.
        self._skips_blanks = after_thinking
        self.found: str | None = None

    def feed(self, text: str) -> str:
        """The text that is settled. Once `found` is set, nothing more belongs to the answer."""
        blank = ""
        if self._skips_blanks:
            blank, text = text[: len(text) - len(text.lstrip())], text.lstrip()
            self._skips_blanks = not text
        text = self._held + text
        # The first to be completed wins, so that the cutting into pieces changes nothing.
        hits = [(at + len(stop), at, stop) for stop in self._stops if (at := text.find(stop)) >= 0]
        if hits:
            _, at, self.found = min(hits)
            self._held = ""
            return blank + text[:at]
        settled = min(partial_start(text, stop) for stop in self._stops)
        self._held = text[settled:]
        return blank + text[:settled]

    def finish(self) -> str:
        held, self._held = self._held, ""
        return held


class AnswerStops:
    """Ends one choice's answer at the first stop string. With `shown`, the string stays in it."""

    def __init__(self, stops: tuple[str, ...], *, shown: bool) -> None:
        self._stops = stops
        self._shown = shown
        self._scanner: StopScanner | None = None

    def cut(self, deltas: list[Delta], *, after_thinking: bool) -> bool:
        """Change the deltas to what the client may see. True if the last of them now ends the answer."""
        for at, delta in enumerate(deltas):
            if delta.answer:
                self._scanner = scanner = self._scanner or StopScanner(
                    self._stops, after_thinking=after_thinking
                )
                delta.answer = scanner.feed(delta.answer)
                if scanner.found is not None:
                    delta.finish, delta.calls = "stop", None
                    delta.answer += scanner.found if self._shown else ""
                    # Where vLLM names the string that matched.
                    delta.choice_fields = (delta.choice_fields or {}) | {"stop_reason": scanner.found}
                    del deltas[at + 1 :]
                    return True
            if not delta.thinking and (delta.finish or delta.calls):
                delta.answer += self.finish()
        return False

    def finish(self) -> str:
        return self._scanner.finish() if self._scanner else ""


def partial_start(text: str, stop: str) -> int:
    """Where the text ends in the start of `stop`, or else its length."""
    at = text.find(stop[0], max(len(text) - len(stop) + 1, 0))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at
