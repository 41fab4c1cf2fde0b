"""Repair an answer that has a closer with no opener. The text before that closer was thinking."""

import re

from thinkwire.core.events import Delta, ReplyRepair, Usage
from thinkwire.profiles.format import Format
from thinkwire.reasoning.cap.stops import partial_start
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.prose import LOOKAHEAD, Prose, continues_sentence
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage, ends_text

# After a closer, this much whitespace is read in order to see whether an answer follows.
_MAX_BLANKS = 16


def closes_a_block(full_text: str, format: Format) -> bool:
    """Whether the text's first closer ends a block, and is neither a mention nor part of a tool call."""
    if not (found := re.search(format.pattern(format.closers), full_text)):
        return False
    before, prose = full_text[: found.start()], Prose()
    prose.add(before)
    in_call = any(f"\n{marker}" in f"\n{before}" for marker in format.tool_markers)
    after = full_text[found.end() : found.end() + LOOKAHEAD]
    return not (in_call or prose.is_mentioning() or continues_sentence(after))


def may_have_lone_closer(plan: CallPlan, choice: Separator) -> bool:
    """Whether the closer is this model's own, and the output may start inside a block after all."""
    model, format, request = plan.model, plan.model.format, plan.request
    if not model.split or format.headers or choice.format.inline or request.constrained:
        return False
    if choice.opened and not request.control.hides_thinking:
        return False
    known = model.facts.format_name and model.facts.thinks is not False and model.dialect.shows_thinking
    if plan.after_thinking:
        return bool(known or plan.prefill)
    if not (known and (request.repair or request.control.hides_thinking)):
        return False
    # With thinking off, a block is open only if the switch was lost on its way to a template that opens one.
    return not plan.start.answers_only or (plan.start.opened is None and format.default_opened(True))


class LoneCloser(Stage):
    """Looks for the closer in one choice's answer, for a call that `may_have_lone_closer`.

    The text before it becomes thinking if that text was held. Otherwise only the marker is removed.
    """

    def __init__(self, repaired: set[ReplyRepair], choice: Separator, plan: CallPlan) -> None:
        super().__init__(repaired)
        format, request = plan.model.format, plan.request
        self._choice = choice
        self._after_cut = plan.after_thinking
        # The prompt opens the block whatever the request says, so a reply starts with thinking.
        self._always_opened = (
            format.switch is None
            and format.default_opened()
            and plan.start.opened is None
            and not self._after_cut
        )
        thinks = not plan.start.answers_only and (
            format.thinks_by_default or bool(plan.start.thinks or request.control.enabled)
        )
        # The caller excluded the thinking, so text that may be thinking is held until the turn ends.
        self._hides = request.control.hides_thinking and (self._always_opened or self._after_cut or thinks)
        self._holds = self._hides or self._always_opened or not (self._after_cut or request.stream)
        # The text is more likely thinking than answer, so a mention of a marker does not end the search.
        self._expects_thinking = self._always_opened or (self._hides and not self._after_cut)
        self._markers = (format.closers[0], format.openers[0].strip(), *format.tool_markers)
        self._find = re.compile(format.pattern(self._markers)).search
        self._is_closer = re.compile(format.pattern(format.closers[:1])).fullmatch
        self._prose = Prose()
        self._held: list[str] = []
        # What may be the start of a marker, or is a marker that waits for the text after it.
        self._pending = ""
        self._begun = self._has_text = False

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        if delta.part is not None or (
            delta.thinking and not self._after_cut and (self._begun or not self._hides)
        ):
            self._release(out)
        elif delta.answer or ends_text(delta):
            if self._begun or self._begin():
                self._scan(delta, out)
            else:
                self.done = True
        out.append(delta)

    def passes_thinking(self, text: str) -> bool:
        return not self._begun

    def stop_holding(self, out: list[Delta]) -> None:
        if self.holding:
            out.append(Delta(self._choice.choice, answer="".join(self._held)))
            self._held, self._holds, self.holding = [], False, False

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        self._release(out, cut_short=True)

    def _begin(self) -> bool:
        """Whether the text that now starts may be thinking, given what came before it."""
        choice, self._begun = self._choice, True
        if self._after_cut or not (choice.had_block or (choice.machine and choice.machine.saw_marker)):
            return True
        # An engine ends the thinking at the first closer, even at one that the model is quoting.
        self._prose.add(choice.thinking_text())
        return self._hides and choice.engine_split and self._prose.is_quoting()

    def _scan(self, delta: Delta, out: list[Delta]) -> None:
        text, last, at, end = self._pending + delta.answer, ends_text(delta), 0, None
        self._pending = delta.answer = ""
        while found := self._find(text, at):
            self._prose.add(text[at : found.start()])
            at, after = found.start(), text[found.end() : found.end() + _MAX_BLANKS]
            if not last and len(after) < (_MAX_BLANKS if after.isspace() else LOOKAHEAD):
                break
            if not self._is_mentioned(after):
                # After an opener or the start of a call, a closer is not a lone one.
                self.done, end = True, found.end() if self._is_closer(found[0]) else None
                break
            self._prose.add(found[0])
            at, self.done = found.end(), not (self._expects_thinking or self._after_cut)
            if self.done:
                break
        if end is not None:
            return self._close(text[:at], text[end:], delta, out)
        if not (found or last):
            settled = at + min(partial_start(text[at:], marker) for marker in self._markers)
            self._prose.add(text[at:settled])
            at = settled
        if self.done or last:
            self._pending = text
            return self._release(out, cut_short=delta.finish == "length", into=delta)
        self._pending, self._has_text = text[at:], self._has_text or bool(text[:at].strip())
        if self._holds:
            self._held.append(text[:at])
            self.holding = not self._hides
        else:
            delta.answer = text[:at]
        return None

    def _is_mentioned(self, after: str) -> bool:
        # Thinking often ends in a colon, as in "So I will say:".
        by_start = self._prose.is_unfinished if self._expects_thinking else self._prose.is_mentioning
        return by_start() or continues_sentence(after)

    def _close(self, before: str, after: str, delta: Delta, out: list[Delta]) -> None:
        before, self._held, self.holding = "".join(self._held) + before, [], False
        self.repaired.add("lone_closer")
        if self._holds and not self._after_cut:
            self._as_thinking(before, after, out)
            delta.answer = after
        elif self._holds:
            # The model went on thinking after the cut, unless the closer came last.
            delta.answer = after if after.strip() else before
        else:
            apart = (self._has_text or before.strip()) and after.strip() and not after.startswith("\n")
            delta.answer = before + "\n\n" * bool(apart) + after

    def _release(self, out: list[Delta], *, cut_short: bool = False, into: Delta | None = None) -> None:
        text = "".join(self._held) + self._pending
        self._held, self._pending, self.holding, self.done = [], "", False, True
        if text and cut_short and self._hides and self._always_opened:
            self._as_thinking(text, "", out)
        elif into:
            into.answer = text
        elif text:
            out.append(Delta(self._choice.choice, answer=text))

    def _as_thinking(self, text: str, answer: str, out: list[Delta]) -> None:
        self._choice.answer_to_thinking(self._choice.thinking_text() + text, answer=answer)
        if text.strip():
            out.append(Delta(self._choice.choice, thinking=text))
