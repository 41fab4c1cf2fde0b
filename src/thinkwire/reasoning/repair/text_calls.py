"""Give the client a real tool call for one that the engine left as text."""

from thinkwire.core.events import Delta, Json, ReplyRepair, Usage
from thinkwire.core.ids import random_hex
from thinkwire.reasoning.repair.stage import Stage, ends_text
from thinkwire.reasoning.repair.tool_calls.events import (
    Arguments,
    CallEnd,
    CallStart,
    Event,
    NotACall,
    Text,
)
from thinkwire.reasoning.repair.tool_calls.parser import CallParser
from thinkwire.reasoning.separate.separator import Separator


class _Calls:
    """Numbers one choice's calls, and writes their events as the pieces of a chat stream."""

    def __init__(self) -> None:
        self.count = 0

    def piece(self, event: CallStart | Arguments) -> Json:
        if isinstance(event, Arguments):
            return {"index": self.count - 1, "function": {"arguments": event.piece}}
        self.count += 1
        head = {"index": self.count - 1, "id": event.id or f"call_{random_hex(12)}", "type": "function"}
        return head | {"function": {"name": event.name, "arguments": ""}}


class CallsInAnswer(Stage):
    """A call is held until it is complete, since one that is cut short stays text.

    Once a streaming client has waited long enough, the call goes out as it comes.
    """

    def __init__(self, repaired: set[ReplyRepair], index: int, parser: CallParser) -> None:
        super().__init__(repaired)
        self._index = index
        self._parser: CallParser | None = parser
        self._calls = _Calls()
        # The call that has begun and not ended, unless that is already being sent.
        self._held: list[CallStart | Arguments] = []
        self._sending = self._sent_in_part = False

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        if self._parser and (delta.answer or ends_text(delta)):
            events = self._parser.feed(delta.answer)
            if ends_text(delta):
                events, self._parser = events + self._parser.finish(), None
            delta.answer = ""
            if len(events) == 1 and isinstance(events[0], Text) and not delta.calls:
                delta.answer = events[0].text
            else:
                self._take(events, out)
        for call in (delta.calls or ()) if self._calls.count else ():
            call["index"] += self._calls.count  # The engine's own come after those in the text.
        if delta.finish == "stop" and self._calls.count:
            delta.finish = "length" if self._sent_in_part else "tool_calls"
        out.append(delta)

    def stop_holding(self, out: list[Delta]) -> None:
        if self._held:
            self._sending = True
            self._send(out)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if self._parser:
            events, self._parser = self._parser.finish(), None
            self._take(events, out)

    def _take(self, events: list[Event], out: list[Delta]) -> None:
        for event in events:
            if isinstance(event, Text):
                out.append(Delta(self._index, answer=event.text))
            elif isinstance(event, NotACall):
                # One that the client has had the start of stays a call, with arguments that are not whole.
                out += [] if self._sending else [Delta(self._index, answer=event.raw)]
                self._held, self._sending, self._sent_in_part = [], False, self._sending or self._sent_in_part
            elif isinstance(event, CallEnd):
                self._send(out)
                self._sending = False
            else:
                self._held.append(event)
        if self._sending:
            self._send(out)
        self.holding = bool(self._held)

    def _send(self, out: list[Delta]) -> None:
        out += (Delta(self._index, calls=[self._calls.piece(event)]) for event in self._held)
        self._held, self.holding = [], False
        self.repaired.add("tool_call")


class CallsInThinking(Stage):
    """A call counts only if the turn ends on it. With anything after it, it was merely considered."""

    def __init__(self, repaired: set[ReplyRepair], choice: Separator, parser: CallParser) -> None:
        super().__init__(repaired)
        self._choice = choice
        self._parser = parser
        self._passed = 0
        # The thinking that the client has not had, and the calls in it.
        self._raw: list[str] = []
        self._events: list[CallStart | Arguments] = []

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        if delta.thinking and not self.passes_thinking(delta.thinking):
            self._raw.append(delta.thinking)
            delta.thinking = self._settled(self._parser.feed(delta.thinking))
        if delta.finish == "stop" and not self._choice.answered and self._raw:
            delta.thinking += self._settled(self._parser.finish())
            self._call(delta, out)
        if self._choice.answered or delta.finish:
            if delta.thinking:
                out.append(Delta(delta.choice, thinking=delta.thinking))
                delta.thinking = ""
            self.flush(out, None)
        out.append(delta)

    def passes_thinking(self, text: str) -> bool:
        return not self._raw and self._parser.passes(text)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if self._raw:
            out.append(Delta(self._choice.choice, thinking="".join(self._raw)))
        self._raw, self.done = [], True

    def _settled(self, events: list[Event]) -> str:
        """What is now known to be thinking."""
        for event in events:
            self._events = [] if isinstance(event, Text | NotACall) else self._events
            self._events += [event] if isinstance(event, CallStart | Arguments) else []
        settled, self._passed = self._parser.text_end - self._passed, self._parser.text_end
        if not settled:
            return ""
        raw = "".join(self._raw)
        self._raw = [raw[settled:]] if len(raw) > settled else []
        return raw[:settled]

    def _call(self, last: Delta, out: list[Delta]) -> None:
        if not self._events:
            return
        if last.thinking:
            out.append(Delta(last.choice, thinking=last.thinking))
        calls = _Calls()
        out += (Delta(last.choice, calls=[calls.piece(event)]) for event in self._events)
        self._choice.end_in_call(sum(map(len, self._raw)))
        last.thinking, last.answer, last.finish, self._raw = "", "", "tool_calls", []
        self.repaired.add("tool_call")
