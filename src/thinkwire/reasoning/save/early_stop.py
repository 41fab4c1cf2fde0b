"""Follow one choice's thinking for its early stop: where to probe, and what the probes said and cost."""

import re

from thinkwire.core.events import Delta, Probing, Usage
from thinkwire.core.jsontext import dig
from thinkwire.reasoning.cap.sentences import STOP, TAIL_CHARS
from thinkwire.reasoning.save.probes import read_probe
from thinkwire.reasoning.save.rule import Probe, Rule

_RULE = Rule()
_STOP_WITH_NO_SPACE = re.compile(r"[。！？]\Z")
# Some scripts mark no sentences. There, and in a long formula, any space is a break after this many tokens.
_PATIENCE = 48
# An engine may read the thinking since the last probe again. With this many tokens more, it has no cache.
_MOST_NEW_TOKENS = 64
_LEAD_TOKENS = 10


class EarlyStop:
    """A `holdout` is probed like any other, and never cut."""

    def __init__(self, *, holdout: bool) -> None:
        self.probing = Probing(holdout=holdout)
        self.tokens = self._at = 0
        self.nested = False
        # At a break before a line's last token: the full stop that this token has too.
        self.full_stop = ""
        self._probes: list[Probe] = []
        # None while a probe is out, and when no more are wanted.
        self._due: int | None = _RULE.next_probe(())
        self._tail = ""

    @property
    def cuts(self) -> bool:
        """Whether the thinking is to end at its next break."""
        return self.probing.settled_at is not None and not self.probing.holdout

    def take(self, delta: Delta) -> None:
        """The delta has gone on as thinking."""
        text = delta.thinking or delta.answer
        self.tokens += delta.tokens or bool(text)
        self._tail = (self._tail + text)[-TAIL_CHARS:]

    def breaks_before(self, delta: Delta) -> bool:
        """Whether a break that is waited for lies before it.

        The thinking never ends in whitespace there, since templates trim that from a turn that is to go on.
        """
        text, tail = delta.thinking or delta.answer, self._tail
        if self._due is None or self.tokens < self._due or not (text and tail) or tail[-1].isspace():
            return False
        if delta.finish or (delta.thinking and delta.answer):
            return False
        if "\n" in text:
            return not (text.strip()[:1].isalnum() or ":" in text or tail.endswith(":"))
        spaced = text[0] == " " and (STOP.search(tail) or self.tokens >= self._due + _PATIENCE)
        return bool(spaced or (_STOP_WITH_NO_SPACE.search(tail) and text[0].isalnum()))

    def begin_probe(self) -> None:
        self._due, self._at = None, self.tokens

    def end_probe(self, deltas: list[Delta], usage: Usage | None) -> None:
        """With no deltas, it has failed."""
        probe, new_tokens = self._read(deltas, usage)
        if self.probing.cut_at:
            # A holdout's last, after all of its thinking.
            self.probing.changed = (
                (probe is None or probe.answer != self._probes[-1].answer) if deltas else None
            )
            return
        if probe is None:
            self._due = self.tokens
            return
        # The first may find the prompt itself uncached.
        uncached = self._probes and new_tokens > self._at - self._probes[-1].at + _MOST_NEW_TOKENS
        self._probes.append(Probe(self._at) if uncached else probe)
        self.probing.settled_at = _RULE.settled_at(self._probes)
        if self.probing.settled_at is None:
            self._due = _RULE.next_probe(self._probes)
        elif self.probing.holdout:
            self.probing.cut_at = self.tokens
        else:
            self._due = self.tokens

    def _read(self, deltas: list[Delta], usage: Usage | None) -> tuple[Probe | None, int]:
        """The probe, unless it has to be made again for its braces, and the new tokens of its prompt."""
        cached = dig(usage.fields, "prompt_tokens_details.cached_tokens") if usage else None
        new_tokens = (
            max(usage.prompt - cached, 0) if usage and type(cached) is int else _LEAD_TOKENS * bool(deltas)
        )
        self.probing.prompt += new_tokens
        self.probing.completion += usage.completion if usage else sum(delta.tokens or 1 for delta in deltas)
        probe, cut_short = read_probe(self._at, deltas)
        if cut_short and not self.nested:
            self.nested = True
            return None, new_tokens
        return probe, new_tokens
