"""Split an output into thinking, answer and tool calls, as it arrives."""

from msgspec.structs import replace

from thinkwire.profiles.format import Format
from thinkwire.reasoning.separate.splitter import Answer, Machine, Thinking
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.parser import CallParser
from thinkwire.reasoning.tool_calls.rules import Rules
from thinkwire.reasoning.tool_calls.schema import offered_tools
from thinkwire.reasoning.valid.convert import converted
from thinkwire.reasoning.valid.places import arguments_place

Part = Thinking | Answer | ToolCall


class CallSplitter:
    """The splitter, followed by the parser of tool calls. It gives the calls when the output ends."""

    def __init__(self, format: Format, opened: bool, rules: Rules) -> None:
        # A tool-call marker would end the thinking even where a call is only considered.
        self._machine = Machine(replace(format, tool_markers=()), opened)
        self._rules = rules
        self._thinking: CallParser | None = None
        self._answer: CallParser | None = None
        self._thought: list[str] = []
        self._has_answer = False

    def feed(self, text: str) -> list[Part]:
        parts = self._parse(self._machine.feed(text))
        return parts if self._machine.in_thinking else parts + self._close_block()

    def finish(self) -> list[Part]:
        parts = self._parse(self._machine.finish())
        parts += self._close_block(ends_turn=not self._has_answer)
        if self._answer:
            tail = self._answer.finish()
            parts += *_part(Answer, tail.text), *tail.calls, *_part(Answer, tail.leftover)
        return [self._converted(part) if isinstance(part, ToolCall) else part for part in parts]

    def _converted(self, call: ToolCall) -> ToolCall:
        place = arguments_place(offered_tools(self._rules.tools)[call.name])
        return replace(call, arguments=converted(call.arguments, place))

    def _parse(self, events: list[Thinking | Answer]) -> list[Part]:
        parts: list[Part] = []
        for event in events:
            if isinstance(event, Thinking):
                self._thinking = self._thinking or CallParser(self._rules)
                self._thought.append(event.text)
                parts += _part(Thinking, self._thinking.feed(event.text))
            else:
                self._answer = self._answer or CallParser(self._rules, "".join(self._thought))
                self._has_answer |= not event.text.isspace()
                parts += self._close_block() + _part(Answer, self._answer.feed(event.text))
        return parts

    def _close_block(self, *, ends_turn: bool = False) -> list[Part]:
        block, self._thinking = self._thinking, None
        if block is None:
            return []
        tail = block.finish()
        if ends_turn and not tail.leftover:
            return [*_part(Thinking, tail.text), *tail.calls]
        return _part(Thinking, tail.text + tail.raw)


def _part(kind: type[Thinking | Answer], text: str) -> list[Part]:
    return [kind(text)] if text else []
