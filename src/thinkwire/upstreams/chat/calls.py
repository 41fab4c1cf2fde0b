"""Normalize the ids, indexes and names of a choice's tool calls, which providers send inconsistently."""

from dataclasses import dataclass, field

from thinkwire.core.events import Json
from thinkwire.core.ids import random_hex
from thinkwire.core.jsontext import decode_json

# Limits how often a call's arguments are parsed to see if they are complete, to keep the cost linear.
_MAX_PARSES = 16


@dataclass
class _Call:
    index: int
    upstream_id: str
    name: str
    arguments: list[str] = field(default_factory=list)
    failed_parses: int = 0

    def is_complete(self) -> bool:
        if (
            not (self.arguments and self.arguments[-1].rstrip().endswith("}"))
            or self.failed_parses == _MAX_PARSES
        ):
            return False
        try:
            decode_json("".join(self.arguments).encode())
        except ValueError:
            self.failed_parses += 1
            return False
        return True


class Calls:
    """Gives each call a unique id and index, and sends its name once.

    Gemini sends no index, or 0 for every call. Others omit the id, repeat the name, or send a call twice.
    """

    def __init__(self) -> None:
        self._count = 0
        self._by_index: dict[object, _Call] = {}
        self._by_id: dict[str, _Call] = {}

    def read(self, given: Json, *, non_streaming: bool) -> Json:
        """Normalize one tool call delta. In a non-streaming reply, each one is a separate call."""
        piece = {key: value for key, value in given.items() if value is not None}
        function = {key: value for key, value in piece.get("function", {}).items() if value is not None}
        upstream_index, upstream_id = piece.get("index"), str(piece.pop("id", "")).strip()
        name, arguments = function.get("name") or "", function.get("arguments")
        text = arguments if isinstance(arguments, str) else ""
        call = None if non_streaming else self._by_index.get(upstream_index)
        if call is None and text and upstream_id and not non_streaming:
            earlier = self._by_id.get(upstream_id)
            is_repeat = (
                earlier
                and (earlier.name, "".join(earlier.arguments)) == (name, text)
                and earlier.is_complete()
            )
            call = earlier if is_repeat else None
        if call is None or (
            name and (upstream_id != call.upstream_id if upstream_id else upstream_index is None)
        ):
            call = self._begin(piece, upstream_id, name)
        elif (text.startswith("{") or (name and name != call.name)) and call.is_complete():
            if name in ("", call.name) and text == "".join(call.arguments):
                function, text = {"arguments": ""}, ""
            else:
                function["name"] = name = name or call.name
                call = self._begin(piece, upstream_id, name)
        elif name in ("", call.name):
            function.pop("name", None)
        self._by_index[upstream_index] = call
        call.arguments += [text] if text else []
        return piece | {"index": call.index} | ({"function": function} if "function" in piece else {})

    def _begin(self, piece: Json, upstream_id: str, name: str) -> _Call:
        call, self._count = _Call(self._count, upstream_id, name), self._count + 1
        piece["id"] = (
            upstream_id if upstream_id and upstream_id not in self._by_id else f"call_{random_hex(12)}"
        )
        piece.setdefault("type", "function")
        self._by_id[upstream_id] = call
        return call
