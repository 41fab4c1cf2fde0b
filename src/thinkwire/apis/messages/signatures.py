"""Encode in a thinking block's signature whatever its visible text lacks, and read that back."""

from collections.abc import Callable
from dataclasses import dataclass

from thinkwire.core.events import Json
from thinkwire.reasoning.carry.history import Carried

_TEXT_KEYS = ("text", "summary")
_ANTHROPIC = "anthropic-claude-v1"
# The key of a sealed detail that holds the offsets of its texts within the block's text.
_SPANS = "thinkwire_spans"


@dataclass
class Signatures:
    """Signs and reads thinking blocks for one caller and one upstream, named by `origin`."""

    seal: Callable[[Carried], str]
    unseal: Callable[[str], Carried | None]
    # What every sealed token starts with.
    prefix: str
    origin: str

    def sign(self, text: str, details: list[Json], *, shown: bool) -> str:
        slim = [_without_text(detail, text) for detail in details]
        return self.seal(Carried("" if shown else text, slim, origin=self.origin if slim else ""))

    def read(self, text: str, signature: str, *, redacted: bool) -> Carried:
        """Recover the thinking of a block that the client sent back.

        The result's `origin` is empty unless this upstream produced the block.
        """
        if signature and not signature.startswith(self.prefix):
            detail = (
                {"type": "reasoning.encrypted", "data": signature}
                if redacted
                else {"type": "reasoning.text", "text": text, "signature": signature}
            )
            return Carried(text, [detail | {"format": _ANTHROPIC}])
        sealed = self.unseal(signature) or Carried()
        text = sealed.text or text
        if sealed.origin != self.origin:
            return Carried(text)
        return Carried(text, [_with_text(detail, text) for detail in sealed.details], origin=self.origin)


def _without_text(detail: Json, text: str) -> Json:
    spans = {
        key: (start, start + len(own))
        for key in _TEXT_KEYS
        if isinstance(own := detail.get(key), str) and own and (start := text.find(own)) >= 0
    }
    return detail | dict.fromkeys(spans, "") | {_SPANS: spans}


def _with_text(detail: Json, text: str) -> Json:
    spans = detail.pop(_SPANS, {})
    return detail | {key: text[start:end] for key, (start, end) in spans.items()}
