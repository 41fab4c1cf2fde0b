"""Collect the deltas of a tool call until its content block can be streamed."""

import secrets
from dataclasses import dataclass, field

from msgspec.json import encode

from thinkwire.apis.messages.tool_input import ToolInput
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig


@dataclass
class Call:
    """One tool call in progress. `ready` holds input text that can be sent and has not been yet."""

    id: str = ""
    name: str = ""
    input: ToolInput = field(default_factory=ToolInput)
    ready: list[str] = field(default_factory=list)
    started: bool = False

    def add(self, piece: Json) -> None:
        self.id = piece.get("id") or self.id
        self.name = dig(piece, "function.name") or self.name
        if arguments := dig(piece, "function.arguments"):
            self.ready.append(
                self.input.feed(arguments if type(arguments) is str else encode(arguments).decode())
            )

    def block(self) -> Json:
        call_id = self.id or f"toolu_{secrets.token_hex(12)}"
        return {"type": "tool_use", "id": call_id, "name": self.name, "input": {}}

    def take(self) -> str:
        """The input text to send now. Arguments that arrive complete are held, and validated in `rest`."""
        if not self.started and (len(self.ready) < 2 or not self.input.is_open):
            return ""
        self.started, text = True, "".join(self.ready)
        self.ready.clear()
        return text

    def rest(self, *, cut: bool) -> str:
        return self.take() + self.input.end(cut=cut) if self.started else encode(self.input.value).decode()
