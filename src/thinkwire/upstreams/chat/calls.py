"""Tell a choice's tool calls apart, whatever a provider does with their ids, indexes and names."""

from dataclasses import dataclass, field

from thinkwire.core.events import Json
from thinkwire.core.ids import random_hex
from thinkwire.core.jsontext import decode_json

# A call is looked at so often for its end, so that a long one is not read again and again.
_MOST_LOOKS = 16


@dataclass
class _Call:
    index: int
    their_id: str
    name: str
    arguments: list[str] = field(default_factory=list)
    looks: int = 0

    def is_whole(self) -> bool:
        if not (self.arguments and self.arguments[-1].rstrip().endswith("}")) or self.looks == _MOST_LOOKS:
            return False
        try:
            decode_json("".join(self.arguments).encode())
        except ValueError:
            self.looks += 1
            return False
        return True


class Calls:
    """Gives each call an id and an index of its own, and its name once.

    Gemini numbers none, or all of them 0. Others send no id, repeat the name, or send a whole call twice.
    """

    def __init__(self) -> None:
        self._count = 0
        self._by_index: dict[object, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def read(self, given: Json, *, whole: bool) -> Json:
        """The piece to pass on. In a `whole` reply, each is a call of its own."""
        piece = {key: value for key, value in given.items() if value is not None}
        function = {key: value for key, value in piece.get("function", {}).items() if value is not None}
        theirs, their_id = piece.get("index"), str(piece.pop("id", "")).strip()
        name, arguments = function.get("name") or "", function.get("arguments")
        text = arguments if isinstance(arguments, str) else ""
        call = None if whole else self._by_index.get(theirs)
        if call is None and text and their_id and not whole:
            twin = self._by_id.get(their_id)
            is_repeat = twin and (twin.name, "".join(twin.arguments)) == (name, text) and twin.is_whole()
            call = twin if is_repeat else None
        if call is None or (name and (their_id != call.their_id if their_id else theirs is None)):
            call = self._begin(piece, their_id, name)
        elif (text.startswith("{") or (name and name != call.name)) and call.is_whole():
            if name in ("", call.name) and text == "".join(call.arguments):
                function, text = {"arguments": ""}, ""
            else:
                function["name"] = name = name or call.name
                call = self._begin(piece, their_id, name)
        elif name in ("", call.name):
            function.pop("name", None)
        self._by_index[theirs] = call
        call.arguments += [text] if text else []
        return piece | {"index": call.index} | ({"function": function} if "function" in piece else {})

    def _begin(self, piece: Json, their_id: str, name: str) -> _Call:
        call, self._count = _Call(self._count, their_id, name), self._count + 1
        piece["id"] = their_id if their_id and their_id not in self._by_id else f"call_{random_hex(12)}"
        piece.setdefault("type", "function")
        self._by_id[their_id] = call
        return call
