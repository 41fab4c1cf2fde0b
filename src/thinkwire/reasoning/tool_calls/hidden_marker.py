"""Put back the marker of a list of calls, where llama.cpp has left it out as a special token."""

import re

from thinkwire.core.events import Delta, ReplyRepair
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.stage import Stage

_LIST_START = re.compile(r'\[(?:\{"?)?')


def marker_that_may_be_hidden(plan: CallPlan) -> str | None:
    """The model's own marker, if its calls are a list and the engine's count can show a hidden token."""
    model = plan.model
    accounting = model.dialect.accounting
    if not (plan.recovers_calls and accounting and accounting.kind == "running"):
        return None
    syntax = model.own_tool_syntax
    marker = syntax.section_openers[0] if syntax and syntax.listed and syntax.section_openers else ""
    return marker if marker.startswith("<|") else None


class HiddenCallMarker(Stage):
    """Without the marker, a list that is malformed or follows other text is only JSON, and stays text.

    The engine sends a chunk for each token that it shows, with a running count. So the model wrote the marker
    if the count has gone up by two at the list's first token.
    """

    def __init__(self, repaired: set[ReplyRepair], marker: str) -> None:
        super().__init__(repaired)
        self._marker = marker
        self._after_thinking = False
        # Counted by chunks with no text. A reply's first token is, even if hidden, by the one with the role.
        self._unshown = 0

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        text, tokens = delta.answer, self._unshown + (delta.tokens or 0)
        self._unshown = 0 if text or delta.thinking else tokens
        # The first chunk after the thinking also counts its closer, and a character may take several tokens.
        if text and tokens != 1 and text.isascii() and not self._after_thinking:
            if tokens == 2 and _LIST_START.fullmatch(text):
                delta.answer = self._marker + text
            # If the count also jumps elsewhere, as with speculative decoding, it shows nothing.
            self.done = True
        self._after_thinking = bool(delta.thinking) or (self._after_thinking and not text)
        out.append(delta)

    def passes_thinking(self, text: str) -> bool:
        self._after_thinking = True
        return True
