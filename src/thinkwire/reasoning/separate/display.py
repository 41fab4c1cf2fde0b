"""Show the thinking to a client that cannot take it in a field: hidden, or in tags before the answer."""

from thinkwire.core.events import Delta

_OPENER, _CLOSER = "<think>", "</think>"


def hidden(deltas: list[Delta]) -> list[Delta]:
    for delta in deltas:
        if delta.choice_fields and (delta.thinking or not (delta.answer or delta.calls or delta.finish)):
            # Logprobs and token ids would reveal the thinking.
            delta.choice_fields.pop("logprobs", None)
            delta.choice_fields.pop("token_ids", None)
        delta.thinking, delta.details = "", None
    return deltas


class Inline:
    """Puts one reply's thinking in think tags, before its answer."""

    def __init__(self) -> None:
        self._open: set[int] = set()

    def __call__(self, deltas: list[Delta]) -> list[Delta]:
        for delta in deltas:
            if delta.thinking:
                delta.answer = delta.thinking if delta.choice in self._open else _OPENER + delta.thinking
                self._open.add(delta.choice)
            if delta.choice in self._open and (
                delta.finish or delta.calls or (delta.answer and not delta.thinking)
            ):
                delta.answer = delta.answer + _CLOSER if delta.thinking else _CLOSER + delta.answer
                self._open.remove(delta.choice)
            delta.thinking = ""
        return deltas
