"""Split an output into thinking, answer and tool calls, as it arrives."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from msgspec.structs import replace

from thinkwire.profiles.format import Format
from thinkwire.profiles.tool_syntax import ToolSyntax
from thinkwire.reasoning.repair.tool_calls.events import CallJoiner, Event, ToolCall
from thinkwire.reasoning.repair.tool_calls.parser import CallParser, TrailingCalls
from thinkwire.reasoning.separate.splitter import Answer, Machine, Thinking

Part = Thinking | Answer | ToolCall


class CallSplitter:
    """The splitter, followed by the parser of tool calls. It gives each call whole."""

    def __init__(
        self,
        format: Format,
        opened: bool,
        tools: Iterable[Any],
        syntaxes: Mapping[str, ToolSyntax] | None = None,
    ) -> None:
        # A tool-call marker would end the thinking even where a call is only considered.
        self._machine = Machine(replace(format, tool_markers=()), opened)
        self._new_parser: Callable[[], CallParser] = partial(CallParser, tools, syntaxes, format)
        self._answer = self._new_parser()
        self._joiner = CallJoiner()
        self._thinking: TrailingCalls | None = None
        self._has_answer = False

    def feed(self, text: str) -> list[Part]:
        parts = self._parse(self._machine.feed(text))
        return parts if self._machine.in_thinking else parts + self._close_block()

    def finish(self) -> list[Part]:
        parts = self._parse(self._machine.finish())
        if self._thinking and not self._has_answer:
            text, calls = self._thinking.finish()
            parts += *_thinking(text), *calls
            self._thinking = None
        return parts + self._close_block() + self._answered(self._answer.finish())

    def _parse(self, events: list[Thinking | Answer]) -> list[Part]:
        parts: list[Part] = []
        for event in events:
            if isinstance(event, Thinking):
                self._thinking = self._thinking or TrailingCalls(self._new_parser())
                parts += _thinking(self._thinking.feed(event.text))
            else:
                self._has_answer |= not event.text.isspace()
                parts += self._close_block() + self._answered(self._answer.feed(event.text))
        return parts

    def _close_block(self) -> list[Part]:
        block, self._thinking = self._thinking, None
        return _thinking(block.release()) if block else []

    def _answered(self, events: list[Event]) -> list[Part]:
        return [Answer(part) if isinstance(part, str) else part for part in self._joiner.feed(events)]


def _thinking(text: str) -> list[Part]:
    return [Thinking(text)] if text else []
