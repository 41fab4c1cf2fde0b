"""Free an answer that the engine delivered as thinking, where that is certain."""

from contextlib import suppress
from typing import Any

from thinkwire.core.events import Delta
from thinkwire.core.jsontext import decode_json, dig


class TrappedAnswer:
    """Holds one choice's thinking for as long as it may turn out to be the answer.

    `off` says that the model was not to think at all, and `certain` that its prompt was seen to close the
    block. `wanted` is the request's `response_format`, if that asks for JSON.
    """

    def __init__(self, choice: int, *, off: bool, certain: bool, wanted: Any) -> None:
        self._choice = choice
        self._off = off
        self._certain = certain
        self._wanted = wanted
        self._held: list[str] = []
        self.holding = True
        self.freed = False

    def feed(self, deltas: list[Delta]) -> list[Delta]:
        out: list[Delta] = []
        for delta in deltas:
            if self.holding:
                self._take(delta, out)
            out.append(delta)
        return out

    def _take(self, delta: Delta, out: list[Delta]) -> None:
        if delta.thinking:
            if not (self._held or self._off or delta.thinking.lstrip().startswith(("{", "["))):
                self.holding = False
            else:
                self._held.append(delta.thinking)
                delta.thinking = ""
        if delta.calls or delta.answer.strip():
            self.flush(out)
        elif delta.finish and self._held and self._is_answer(delta.finish):
            delta.answer, self._held, self.freed = "".join(self._held), [], True
        elif delta.finish:
            self.flush(out)

    def flush(self, out: list[Delta]) -> None:
        """It was thinking after all."""
        if self._held:
            out.append(Delta(self._choice, thinking="".join(self._held)))
        self._held, self.holding = [], False

    def _is_answer(self, finish: str) -> bool:
        if self._off:
            return finish == "stop" or self._certain
        with suppress(ValueError):
            value = decode_json("".join(self._held).encode())
            schema = dig(self._wanted, "json_schema.schema")
            if isinstance(value, list):
                return finish == "stop" and dig(schema, "type") == "array"
            keys = dig(schema, "required")
            return finish == "stop" and all(
                str(key) in value for key in (keys if isinstance(keys, list) else ())
            )
        return False
