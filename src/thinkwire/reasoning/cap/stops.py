"""Find a stop string in an answer that comes in pieces."""

from thinkwire.core.events import Delta, ReplyRepair, Usage
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage, ends_text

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
        """Return the text that cannot be part of a stop string. Once `found` is set, the answer has ended."""
        blank = ""
        if self._skips_blanks:
            blank, text = text[: len(text) - len(text.lstrip())], text.lstrip()
            self._skips_blanks = not text
        text = self._held + text
        # The stop string that ends first wins, so that chunk boundaries change nothing.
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


class AnswerStops(Stage):
    """Ends one choice's answer at the first stop string. With `shown`, the string stays in it."""

    def __init__(
        self, repaired: set[ReplyRepair], choice: Separator, stops: tuple[str, ...], *, shown: bool
    ) -> None:
        super().__init__(repaired)
        self._choice, self._stops, self._shown = choice, stops, shown
        self._scanner: StopScanner | None = None

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        choice = self._choice
        if choice.stop_reason == "stop_string":
            return
        out.append(delta)
        # Some formats leave their thinking in the answer's text, and no stop string ends that.
        if choice.stop_reason or (choice.wrote_thinking and not choice.answered):
            return
        if delta.answer:
            scanner = self._scanner or StopScanner(self._stops, after_thinking=choice.had_block)
            self._scanner, delta.answer = scanner, scanner.feed(delta.answer)
            if scanner.found is not None:
                delta.finish, delta.calls, choice.stop_reason = "stop", None, "stop_string"
                delta.answer += scanner.found if self._shown else ""
                # vLLM reports the matched string in this field.
                delta.choice_fields = (delta.choice_fields or {}) | {"stop_reason": scanner.found}
        if self._scanner and ends_text(delta) and not delta.thinking:
            delta.answer += self._scanner.finish()

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if self._scanner and (held := self._scanner.finish()):
            out.append(Delta(self._choice.choice, answer=held))


def partial_start(text: str, stop: str) -> int:
    """Where the text ends in the start of `stop`, or else its length."""
    at = text.find(stop[0], max(len(text) - len(stop) + 1, 0))
    while at >= 0 and not stop.startswith(text[at:]):
        at = text.find(stop[0], at + 1)
    return len(text) if at < 0 else at
