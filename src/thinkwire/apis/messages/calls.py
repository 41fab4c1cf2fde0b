"""Gather the pieces of a tool call, which may have to wait for its block."""

import secrets
from dataclasses import dataclass, field

from msgspec.json import encode

from thinkwire.apis.messages.tool_input import ToolInput
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig


@dataclass
class Call:
    """One call so far, with the text of its input that is ready and has not been written."""

    id: str = ""
    name: str = ""
    input: ToolInput = field(default_factory=ToolInput)
    ready: list[str] = field(default_factory=list)
    begun: bool = False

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
        """Arguments that have all come before any was written are judged whole, at the end."""
        if not self.begun and (len(self.ready) < 2 or not self.input.is_open):
            return ""
        self.begun, text = True, "".join(self.ready)
        self.ready.clear()
        return text

    def rest(self, *, cut: bool) -> str:
        return self.take() + self.input.end(cut=cut) if self.begun else encode(self.input.value).decode()
