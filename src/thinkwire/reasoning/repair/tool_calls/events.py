"""What the parser of tool calls reports."""

import msgspec


class Text(msgspec.Struct, frozen=True, gc=False):
    """A piece of the text around the calls. Never empty."""

    text: str


class CallStart(msgspec.Struct, frozen=True, gc=False):
    """A call to an offered tool seems to begin. `CallEnd` or `NotACall` will settle it."""

    name: str
    id: str | None = None


class Arguments(msgspec.Struct, frozen=True, gc=False):
    """A piece of the call's arguments. By `CallEnd`, the pieces have joined to a JSON object."""

    piece: str


class CallEnd(msgspec.Struct, frozen=True, gc=False):
    """The call is complete."""


class NotACall(msgspec.Struct, frozen=True, gc=False):
    """What began with the last `CallStart` was cut short, malformed or only mentioned. This was its text."""

    raw: str


Event = Text | CallStart | Arguments | CallEnd | NotACall


class ToolCall(msgspec.Struct, frozen=True, gc=False):
    """A whole call. `arguments` is the text of a JSON object, and `id` is set if the model wrote one."""

    name: str
    arguments: str
    id: str | None = None


class CallJoiner:
    """Turns the parser's events into texts and whole calls."""

    def __init__(self) -> None:
        self._start = CallStart("")
        self._pieces: list[str] = []

    def feed(self, events: list[Event]) -> list[str | ToolCall]:
        joined: list[str | ToolCall] = []
        for event in events:
            match event:
                case Text(text) | NotACall(text):
                    joined.append(text)
                case CallStart():
                    self._start, self._pieces = event, []
                case Arguments(piece):
                    self._pieces.append(piece)
                case CallEnd():
                    joined.append(ToolCall(self._start.name, "".join(self._pieces), self._start.id))
        return joined
