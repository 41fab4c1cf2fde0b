"""Track one choice's early stop: where to probe, what the probes answered, and what they cost."""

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
# A probe's uncached tokens may include the thinking since the last probe. If there are this many more, the
# engine has no prefix cache, and probing would cost too much.
_MOST_NEW_TOKENS = 64
_LEAD_TOKENS = 10


class EarlyStop:
    """The state of one choice's early stop. A `holdout` is probed like any other, but is never cut."""

    def __init__(self, *, holdout: bool) -> None:
        self.probing = Probing(holdout=holdout)
        self.tokens = self._at = 0
        self.nested = False
        # If the token after a break is like ".\n", this is its text before the newline, which ends the
        # sentence.
        self.full_stop = ""
        self._probes: list[Probe] = []
        # The token count from which the next break is used. None while a probe runs, or if none is needed.
        self._due: int | None = _RULE.next_probe(())
        self._tail = ""

    @property
    def cuts(self) -> bool:
        """Whether the thinking is to end at its next break."""
        return self.probing.settled_at is not None and not self.probing.holdout

    def take(self, delta: Delta) -> None:
        """Count a delta that was passed on as thinking."""
        text = delta.thinking or delta.answer
        self.tokens += delta.tokens or bool(text)
        self._tail = (self._tail + text)[-TAIL_CHARS:]

    def breaks_before(self, delta: Delta) -> bool:
        """Whether a probe or a cut is due, and a sentence ends just before this delta.

        A break never follows whitespace, because templates trim that from a prefill.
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
        """Take a probe's reply. No deltas mean that the probe failed."""
        probe, new_tokens = self._read(deltas, usage)
        self.probing.failed += not deltas
        if self.probing.cut_at:
            # This is a holdout's last probe, made after all of its thinking.
            self.probing.changed = (
                (probe is None or probe.answer != self._probes[-1].answer) if deltas else None
            )
            return
        if probe is None:
            self._due = self.tokens
            return
        # The first probe is exempt, since it may find the prompt itself uncached.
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
        """Return the probe and its uncached prompt tokens. It is None if nested braces call for a retry."""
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
