"""Accumulate a reply's deltas into complete choices, for a non-streaming client."""

from typing import Any

from msgspec import Struct

from thinkwire.core.events import Delta, Json

# Fields whose streamed pieces are concatenated. For any other field, the last value wins.
_CONCATENATED = frozenset(
    {"arguments", "input", "content", "refusal", "token_ids", "annotations", "citations"}
)


class Choice(Struct):
    """The output of one choice so far, with its texts still in pieces."""

    thinking: list[str] = []
    answer: list[str] = []
    calls: dict[int, Json] = {}
    details: list[Json] = []
    finish: str | None = None
    choice_fields: Json = {}
    message_fields: Json = {}


class Fold:
    """A reply so far: its choices by index, and its own fields."""

    def __init__(self) -> None:
        self.choices: dict[int, Choice] = {}
        self.reply_fields: Json = {}

    def add(self, deltas: list[Delta]) -> None:
        self.add_output(deltas)
        for delta in deltas:
            if delta.reply_fields:
                self.reply_fields.update(delta.reply_fields)
            if delta.choice_fields:
                _extend(self.choices[delta.choice].choice_fields, delta.choice_fields)
            if delta.message_fields:
                _extend(self.choices[delta.choice].message_fields, delta.message_fields)

    def add_output(self, deltas: list[Delta]) -> None:
        """Only what the model wrote, and none of the fields that pass through."""
        for delta in deltas:
            choice = self.choices.get(delta.choice) or self.choices.setdefault(delta.choice, Choice())
            if delta.thinking:
                choice.thinking.append(delta.thinking)
            if delta.answer:
                choice.answer.append(delta.answer)
            for call in delta.calls or ():
                _extend(choice.calls.setdefault(call["index"], {}), call)
            if delta.details:
                choice.details += delta.details
            choice.finish = delta.finish or choice.finish


def _extend(target: Json, piece: Json) -> None:
    if not target and dict not in map(type, piece.values()):
        target.update(piece)
        return
    for key, value in piece.items():
        old: Any = target.get(key)
        if isinstance(old, dict) and isinstance(value, dict):
            _extend(old, value)
        elif key in _CONCATENATED and type(old) in (str, list) and type(old) is type(value):
            # With the dict's reference removed, CPython can grow the string in place.
            del target[key]
            old += value
            target[key] = old
        elif old is None or value not in (None, ""):
            target[key] = dict(value) if isinstance(value, dict) else value
