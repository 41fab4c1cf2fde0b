"""Undo providers' own ways of sending thinking, text and tool calls. Each class reads one choice."""

import secrets

from thinkwire.core.events import Json
from thinkwire.reasoning.carry.history import is_sealed


class Increments:
    """Turns texts that may each repeat all before them into increments. The second one shows which it is."""

    def __init__(self) -> None:
        self._so_far: str | None = ""
        self._grew = False

    def __call__(self, text: str) -> str:
        so_far = self._so_far
        if not text or so_far is None:
            return text
        if not text.startswith(so_far) or (text == so_far and not self._grew):
            self._so_far = None
            return text
        self._so_far, self._grew = text, bool(so_far)
        return text[len(so_far) :]


class Details:
    """Joins the pieces of `reasoning_details` into the blocks that have to go back."""

    def __init__(self) -> None:
        self._blocks: list[tuple[Json, str, list[str]]] = []

    def add(self, piece: Json, text: str) -> None:
        key = "summary" if "summary" in piece else "text"
        block, last_key, texts = self._blocks[-1] if self._blocks else ({}, "", [])
        same = last_key == key and all(block.get(name) == piece.get(name) for name in ("type", "index"))
        if not same or "data" in piece or "data" in block or (text and block.get("signature")):
            block, texts = {}, []
            self._blocks.append((block, key, texts))
        block.update({name: value for name, value in piece.items() if value or name not in block})
        texts.append(text)

    @property
    def sealed(self) -> bool:
        """Whether the last block has its signature, and so is complete."""
        return is_sealed([block for block, _, _ in self._blocks[-1:]])

    def whole(self) -> list[Json]:
        return [block | {key: "".join(texts)} if any(texts) else block for block, key, texts in self._blocks]


class Calls:
    """Gives each tool call an id and an index of its own. Gemini numbers none, or all of them 0."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self._by_their_index: dict[object, int] = {}

    def __call__(self, call: Json) -> Json:
        piece = {key: value for key, value in call.items() if value is not None}
        if "function" in piece:
            piece["function"] = {key: value for key, value in piece["function"].items() if value is not None}
        theirs, call_id = piece.get("index"), piece.pop("id", "")
        index = self._by_their_index.get(theirs)
        named = bool(piece.get("function", {}).get("name"))
        if index is None or (named and (call_id != self._ids[index] if call_id else theirs is None)):
            index = self._by_their_index[theirs] = len(self._ids)
            self._ids.append(str(call_id or f"call_{secrets.token_hex(12)}"))
            piece["id"] = self._ids[index]
            piece.setdefault("type", "function")
        piece["index"] = index
        return piece
