"""Find a stop string in an answer that comes in pieces."""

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


def partial_start(text: str, stop: str) -> int:
    """Where the text ends in the start of `stop`, or else its length."""
    at = text.find(stop[0], max(len(text) - len(stop) + 1, 0))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at
