"""Track one choice's early stop: where to probe, what the probes answered, and what they cost."""

import re

from thinkwire.core.events import Delta, Probing, Summary
from thinkwire.core.jsontext import dig
from thinkwire.reasoning.cap.sentences import STOP, TAIL_CHARS
from thinkwire.reasoning.save.probes import ProbeReader, read_probe
from thinkwire.reasoning.save.rule import STEP_RULE, Probe, Rule
from thinkwire.reasoning.save.tool_steps import StepProbeReader, read_step_probe

_RULE = Rule()
_STOP_WITH_NO_SPACE = re.compile(r"[。！？]\Z")
# Some scripts mark no sentences. There, and in a long formula, any space is a break after this many tokens.
_PATIENCE = 48
# An engine reads at least this many tokens of a prompt in the time that it generates one.
_READ_SPEED = 4
# The timeouts of a probe and of a tool step's. They allow for a slow model with other requests in its queue.
_PROBE_SECONDS, _STEP_SECONDS = 30, 120


class EarlyStop:
    """The state of one choice's early stop. A `holdout` is probed like any other, but is never cut.

    On a `tool_step`, a probe writes the whole reply. Otherwise it gives a short answer in a box.
    """

    def __init__(self, *, holdout: bool, tool_step: bool = False) -> None:
        self.probing = Probing(holdout=holdout)
        self.tool_step, self._rule = tool_step, STEP_RULE if tool_step else _RULE
        self.probe_seconds = _STEP_SECONDS if tool_step else _PROBE_SECONDS
        self.tokens = self._at = 0
        self.nested = False
        # If the token after a break is like ".\n", this is its text before the newline, which ends the
        # sentence.
        self.full_stop = ""
        self._probes: list[Probe] = []
        # The token count from which the next break is used. None while a probe runs, or if none is needed.
        self._due: int | None = self._rule.next_probe(())
        self._tail = ""
        self.is_probing = False
        # The latest probe's uncached and generated tokens, and the most that the engine had cached.
        self._last_cost, self._cached = (0, 0), 0

    @property
    def cuts(self) -> bool:
        """Whether the thinking is to end at its next break."""
        return self.probing.settled_at is not None and not self.probing.holdout

    @property
    def settled_text(self) -> str:
        return self._probes[-1].text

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
        self._due, self._at, self.is_probing = None, self.tokens, True

    def end_probe(self, reader: ProbeReader | StepProbeReader | None) -> None:
        """Take a probe's reply. There is no reader if the probe failed."""
        self.is_probing, probes, rule = False, self._probes, self._rule
        if reader and reader.accepted:
            self._charge(reader.reported, reader.generated)
        finished = reader if reader and reader.close_after is None else None
        probe = self._read(finished) if finished else Probe(self._at)
        self.probing.failed += not finished
        if self.probing.cut_at:
            # This is a holdout's last probe, made after all of its thinking.
            self.probing.changed = (probe is None or probe.answer != probes[-1].answer) if finished else None
            return
        if probe is None:
            self._due = self.tokens
            return
        # What the engine read again, for lack of a prefix cache or because that holds only large blocks. The
        # first probe is exempt, since it may find the prompt itself uncached.
        reread = self._last_cost[0] - (self._at - probes[-1].at) if probes else 0
        probes.append(probe)
        self.probing.settled_at = rule.settled_at(probes)
        if probe.too_long:
            return
        if self.probing.settled_at is None:
            self._due = max(rule.next_probe(probes), self._at + reread // _READ_SPEED)
        elif self.probing.holdout:
            self.probing.cut_at = self.tokens
        else:
            self._due = self.tokens

    def abandon_probe(self, thinking: Summary, generated: int) -> None:
        """The probe reports no usage now, so its prompt is reckoned from that of the `thinking` call."""
        self.is_probing, self._cached = False, max(self._cached, _cached_tokens(thinking))
        self._charge(Summary(prompt_tokens=_prompt_tokens(thinking) + self._at), generated)

    def refund_probe(self) -> None:
        """The latest probe has become the reply, and is counted as that."""
        self.probing.prompt -= self._last_cost[0]
        self.probing.completion -= self._last_cost[1]

    def _charge(self, reported: Summary, generated: int) -> None:
        """Count a probe. All of its prompt counts, but for what the engine has said that it has cached."""
        if usage := reported.usage:
            self._cached, generated = _cached_tokens(reported), usage.completion
        self._last_cost = max(_prompt_tokens(reported) - self._cached, 0), generated
        self.probing.prompt += self._last_cost[0]
        self.probing.completion += generated

    def _read(self, reader: ProbeReader | StepProbeReader) -> Probe | None:
        """None if nested braces call for a retry."""
        if isinstance(reader, StepProbeReader):
            return read_step_probe(self._at, reader)
        probe, cut_short = read_probe(self._at, reader.deltas)
        if cut_short and not self.nested:
            self.nested = True
            return None
        return probe


def _prompt_tokens(reported: Summary) -> int:
    return (reported.usage and reported.usage.prompt) or reported.prompt_tokens or 0


def _cached_tokens(reported: Summary) -> int:
    cached = reported.usage and dig(reported.usage.fields, "prompt_tokens_details.cached_tokens")
    return cached if type(cached) is int else 0
