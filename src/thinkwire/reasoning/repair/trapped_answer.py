"""Recover an answer that the engine sent as thinking."""

import re
from contextlib import suppress
from typing import Any, Literal

from thinkwire.core.events import Delta, ReplyRepair, Usage
from thinkwire.core.jsontext import decode_json, dig
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage

# Why thinking that ends the turn may be the answer:
# - "closed": the rendered prompt closes the block, and the reply is non-streaming.
# - "off": thinking is switched off, or an earlier call has ended it.
# - "tag": a tag in the messages, such as `/no_think`, may have switched it off.
# - "assumed": the prompt is only assumed to open the block, and no marker has come.
# - "json": it is the JSON that was asked for.
HoldReason = Literal["closed", "off", "tag", "assumed", "json"]
_MID_SENTENCE = re.compile(r"^(?![-*#\d])(?:\S+ +){4,}\S*(?:[^\W\d]|,) *\Z")


class TrappedAnswer(Stage):
    """Holds a choice's thinking while it may be the answer, until the turn ends if need be.

    An answer that had gone out as thinking would have to be sent twice. `wanted` is the response format, and
    `hides` says that the caller excluded the thinking.
    """

    def __init__(
        self,
        repaired: set[ReplyRepair],
        choice: Separator,
        reason: HoldReason,
        wanted: Any,
        *,
        must_think: bool,
        hides: bool,
    ) -> None:
        super().__init__(repaired)
        self._choice = choice
        self._reason = reason
        self._wanted = wanted
        self._must_think = must_think
        self._hides = hides
        self._held: list[str] = []

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        if delta.thinking and not self._may_be_answer(delta.thinking):
            self.flush(out, None)
        elif delta.thinking:
            self._held.append(delta.thinking)
            delta.thinking = ""
        if delta.finish and not self.done and self._is_answer(delta.finish):
            delta.answer, self._held = "".join(self._held), []
            self._choice.thinking_to_answer()
            # A block that was only assumed was thinkwire's own mistake, and no fault of the reply.
            if self._reason != "assumed":
                self.repaired.add("trapped_answer")
        if delta.finish or delta.calls or delta.answer.strip():
            self.flush(out, None)
        out.append(delta)

    def passes_thinking(self, text: str) -> bool:
        return False

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if self._held:
            out.append(Delta(self._choice.choice, thinking="".join(self._held)))
        self._held, self.done = [], True

    def _may_be_answer(self, thinking: str) -> bool:
        if self._reason == "assumed":
            return self._choice.block_is_assumed
        return self._reason != "json" or bool(self._held) or thinking.lstrip().startswith(("{", "["))

    def _is_answer(self, finish: str) -> bool:
        choice = self._choice
        if choice.answered or not self._held:
            return False
        if self._reason == "assumed":
            # A model that has to think, and stops in the middle of a sentence, has stopped in mid-thought.
            last_line = choice.thinking_text()[-200:].rpartition("\n")[2]
            return (
                finish == "stop"
                and choice.block_is_assumed
                and not (self._must_think and _MID_SENTENCE.match(last_line))
            )
        if self._reason != "json":
            # Text that the model itself put behind an opener is thinking, even with thinking off.
            if choice.machine and choice.machine.saw_marker and self._hides:
                return False
            return finish == "stop" or self._reason == "closed"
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
