"""Find the tool calls that a model's text ends on, as the text arrives."""

from functools import lru_cache
from typing import NamedTuple

from thinkwire.profiles.tool_syntax import ToolSyntax
from thinkwire.profiles.tool_syntaxes import TOOL_RESULT, all_tool_syntaxes
from thinkwire.reasoning.tool_calls.events import Draft, ToolCall
from thinkwire.reasoning.tool_calls.grammar import Grammars
from thinkwire.reasoning.tool_calls.reader import Reader
from thinkwire.reasoning.tool_calls.rules import Rules


class Tail(NamedTuple):
    """The end of a text: its last prose, and the calls after that."""

    text: str
    calls: list[ToolCall]
    # The calls as they were written, for a caller that decides against them.
    raw: str
    # The part of `raw` that is no call: one that was cut short, or that the request does not allow.
    leftover: str
    # The text ends in a call that the model meant to make, but that is malformed or names no offered tool.
    broken: bool


class CallParser:
    """The parser of one answer or one block of thinking. Chunk boundaries never change the result.

    `thinking` is what came before the answer. If it makes up a tool's result, the answer has no calls.
    """

    __slots__ = ("_needs_reading", "_reader", "_walk", "line_with_marker")

    def __init__(self, rules: Rules, thinking: str = "") -> None:
        grammars = _grammars(tuple(rules.syntaxes.items()) if rules.syntaxes else ())
        self._needs_reading = grammars.needs_reading
        self.line_with_marker = grammars.line_with_marker
        self._reader = Reader(rules, grammars)
        self._walk = self._reader.read()
        self._reader.ignores_calls = made_up_result(rules, thinking) is not None

    @property
    def has_called(self) -> bool:
        """Whether the text so far has a call, even one that did not end the turn."""
        return self._reader.after_call or bool(self.drafts and self.drafts[-1].complete)

    @property
    def drafts(self) -> list[Draft]:
        """The calls that the text so far ends on."""
        return self._reader.report.calls

    @property
    def is_malformed(self) -> bool:
        """Whether the latest call was meant as one, and cannot be read."""
        return self._reader.malformed is not None

    def passes(self, text: str) -> bool:
        """The fast path. If true, `text` has been taken as prose, and stays as it is. If not, `feed` it."""
        reader = self._reader
        if reader.idle and self._needs_reading(text) is None:
            reader.prose.write(text)
            return True
        return False

    def feed(self, text: str) -> str:
        """The text that is now known to be no call, as it was written."""
        if self.passes(text):
            return text
        self._reader.source.add(text)
        return self._read()

    def finish(self) -> Tail:
        """All that was held back. Call it when the text ends."""
        self._reader.source.ended = True
        text, report = self._read(), self._reader.report
        calls = [draft.joined() for draft in report.calls]
        return Tail(
            text, calls, "".join(report.held), "".join(report.leftover), self._reader.ends_in_broken_call()
        )

    def _read(self) -> str:
        next(self._walk, None)
        return self._reader.report.take()


def made_up_result(rules: Rules, thinking: str) -> int | None:
    """The offset at which the thinking makes up a tool's result after a call, or None."""
    parser, at = None, 0
    for marker in TOOL_RESULT.finditer(thinking):
        parser = parser or CallParser(rules)
        parser.feed(thinking[at : (at := marker.end())])
        if parser.has_called:
            return marker.start()
    return None


@lru_cache(maxsize=16)
def _grammars(own: tuple[tuple[str, ToolSyntax], ...]) -> Grammars:
    return Grammars(all_tool_syntaxes(dict(own)))
