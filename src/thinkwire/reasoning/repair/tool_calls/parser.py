"""Turn the tool calls that a model wrote as text into calls, as the text arrives."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from thinkwire.profiles.format import Format
from thinkwire.profiles.tool_syntax import ToolSyntax
from thinkwire.profiles.tool_syntaxes import all_tool_syntaxes
from thinkwire.reasoning.repair.tool_calls.events import CallJoiner, Event, Text, ToolCall
from thinkwire.reasoning.repair.tool_calls.grammar import Grammars
from thinkwire.reasoning.repair.tool_calls.reader import Reader


class CallParser:
    """The parser of one answer. How the text is cut into pieces never changes the result.

    `tools` is the request's list. `syntaxes` are the user's own, which are tried before the known ones.
    `format` is the model's, if it is known: gpt-oss's final message is no call, however like one it looks.
    """

    __slots__ = ("_needs_reading", "_reader", "_walk")

    def __init__(
        self,
        tools: Iterable[Any],
        syntaxes: Mapping[str, ToolSyntax] | None = None,
        format: Format | None = None,
    ) -> None:
        grammars = _grammars(tuple(syntaxes.items()) if syntaxes else ())
        self._needs_reading = grammars.needs_reading
        self._reader = Reader(tools, grammars, format)
        self._walk = self._reader.read()

    @property
    def text_end(self) -> int:
        """How much of what did not simply pass leads up to the end of the last text."""
        return self._reader.report.text_end

    def passes(self, text: str) -> bool:
        """The fast path. If true, `text` has been taken as prose, and stays as it is. If not, `feed` it."""
        reader = self._reader
        if reader.idle and self._needs_reading(text) is None:
            reader.prose.write(text)
            return True
        return False

    def feed(self, text: str) -> list[Event]:
        """The events that `text` settles."""
        if self.passes(text):
            return [Text(text)] if text else []
        self._reader.source.add(text)
        return self._read()

    def finish(self) -> list[Event]:
        """The events for whatever was held back. Call it when the text ends."""
        self._reader.source.ended = True
        return self._read()

    def _read(self) -> list[Event]:
        next(self._walk, None)
        return self._reader.report.take()


class TrailingCalls:
    """Watches thinking for calls that it ends on. One that more prose follows was only considered."""

    def __init__(self, parser: CallParser) -> None:
        self._parser = parser
        self._joiner = CallJoiner()
        self._calls: list[ToolCall] = []
        self._held: list[str] = []
        self._passed = 0

    def passes(self, text: str) -> bool:
        """The fast path, as the parser's."""
        return self._parser.passes(text)

    def feed(self, text: str) -> str:
        """The thinking that is settled, as it was written."""
        if self.passes(text):
            return text
        self._held.append(text)
        return self._settled(self._parser.feed(text))

    def release(self) -> str:
        """All that was held back. Call it if the block is closed after all."""
        return "".join(self._held)

    def finish(self) -> tuple[str, list[ToolCall]]:
        """The last of the thinking, and the calls after it. Call it if the output ends inside the block."""
        return self._settled(self._parser.finish()), self._calls

    def _settled(self, events: list[Event]) -> str:
        for part in self._joiner.feed(events):
            if isinstance(part, ToolCall):
                self._calls.append(part)
            else:
                self._calls.clear()
        if not (count := self._parser.text_end - self._passed):
            return ""
        text = "".join(self._held)
        self._held = [text[count:]]
        self._passed += count
        return text[:count]


def calls_at_end(
    text: str,
    tools: Iterable[Any],
    syntaxes: Mapping[str, ToolSyntax] | None = None,
    format: Format | None = None,
) -> tuple[str, list[ToolCall]] | None:
    """For thinking that was never closed: the text before the whole calls that it ends on, and those."""
    trailing = TrailingCalls(CallParser(tools, syntaxes, format))
    prose = trailing.feed(text)
    rest, calls = trailing.finish()
    return (prose + rest, calls) if calls else None


@lru_cache(maxsize=16)
def _grammars(own: tuple[tuple[str, ToolSyntax], ...]) -> Grammars:
    return Grammars(all_tool_syntaxes(dict(own)))
