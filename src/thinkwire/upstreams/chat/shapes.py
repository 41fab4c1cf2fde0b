"""Normalize providers' nonstandard streams of thinking and text. Each class reads one choice."""

from thinkwire.core.events import Json
from thinkwire.reasoning.carry.history import is_sealed


class Increments:
    """Converts cumulative text to increments. The second chunk shows whether the text is cumulative."""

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
    """Joins the pieces of `reasoning_details` into the blocks that later requests send back."""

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

    def joined(self) -> list[Json]:
        return [block | {key: "".join(texts)} if any(texts) else block for block, key, texts in self._blocks]
