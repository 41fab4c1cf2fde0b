"""A tool call as the parser reports it: while it is being written, and once it is complete."""

import msgspec


class ToolCall(msgspec.Struct, frozen=True, gc=False):
    """A complete call. `arguments` is the text of a JSON object, and `id` is set if the model wrote one."""

    name: str
    arguments: str
    id: str | None = None


class Draft(msgspec.Struct, eq=False):
    """A call in progress, which counts only if the turn ends on it. Its pieces join to its arguments."""

    name: str
    id: str | None
    pieces: list[str] = []
    complete: bool = False

    def joined(self) -> ToolCall:
        return ToolCall(self.name, "".join(self.pieces), self.id)
