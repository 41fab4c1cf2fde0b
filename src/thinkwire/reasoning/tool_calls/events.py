"""A tool call as the parser reports it: while it is being written, and whole."""

import msgspec


class ToolCall(msgspec.Struct, frozen=True, gc=False):
    """A whole call. `arguments` is the text of a JSON object, and `id` is set if the model wrote one."""

    name: str
    arguments: str
    id: str | None = None


class Draft(msgspec.Struct, eq=False):
    """A call that counts if the turn ends on it. Once it is `whole`, its pieces join to a JSON object."""

    name: str
    id: str | None
    pieces: list[str] = []
    whole: bool = False

    def joined(self) -> ToolCall:
        return ToolCall(self.name, "".join(self.pieces), self.id)
