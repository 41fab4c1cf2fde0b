"""Read one choice of one call: separate it, mend it, and see where it has to end."""

from typing import Literal

from msgspec.structs import replace

from thinkwire.core.events import Delta, Ending
from thinkwire.reasoning.cap.monitor import Monitor
from thinkwire.reasoning.cap.stops import AnswerStops
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.repair.trapped_answer import TrappedAnswer
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.separate.splitter import infer_opened

# Beside the endings of the thinking: a stop string ended the answer, or the grammar left no room to think.
StopReason = Ending | Literal["stop_string", "grammar"]


class ChoiceReader:
    """`first` is the choice's first delta, which in a `whole` reply is also its last."""

    def __init__(self, plan: CallPlan, first: Delta, *, whole: bool) -> None:
        model, request, limits = plan.model, plan.request, plan.limits
        self._plan = plan
        self._grammar = plan.grammar
        self._inside = _starts_inside(plan, first.answer if whole else "")
        self.separator = separator = Separator(
            first.choice,
            # Thinking that stays in the answer could not be hidden.
            replace(model.format, inline=False) if request.control.exclude else model.format,
            opened=self._inside and not request.constrained,
            split=model.split,
            closer_ids=model.closer_ids,
            twice=model.dialect.thinking_twice,
        )
        if plan.prefill and plan.prefill.thinking is not None:
            separator.start_after_block()
        self._trapped = None
        if plan.answers_only or request.wants_json:
            wanted, certain = request.fields.get("response_format"), whole and plan.opened is False
            self._trapped = TrappedAnswer(first.choice, off=plan.answers_only, certain=certain, wanted=wanted)
        self._stops = AnswerStops(limits.stops, shown=limits.shows_stop) if limits.stops else None
        self._monitor = Monitor(separator, limits, self._opener_tokens()) if limits.insists else None
        # Nothing but the separator has any work, so the caller may feed that itself.
        self.plain = not (self._trapped or self._stops or self._monitor) and plan.grammar == "now"
        # The last delta wrote inside the block, even if that is held back or stays in the answer.
        self.wrote_thinking = False

    @property
    def in_thinking(self) -> bool:
        """Whether there is still thinking to end."""
        separator = self.separator
        return not (separator.answered or separator.closed or separator.finish)

    def feed(self, delta: Delta, out: list[Delta]) -> StopReason | None:
        """Append what the client may see of the delta. After a reason, nothing more is to be fed."""
        separator, deltas = self.separator, list[Delta]()
        if not separator.fed and self._thinks_before_json(delta.answer):
            separator.open_block()
        thinking = separator.feed_and_measure(delta, deltas)
        self.wrote_thinking = bool(thinking)
        if self._trapped and self._trapped.holding:
            deltas = self._trapped.feed(deltas)
            if self._trapped.freed:
                separator.disown_thinking()
        reason = self._check(deltas, thinking)
        out += deltas
        return reason

    def flush(self, out: list[Delta]) -> None:
        """Release all text that was held back. No more will come."""
        if self._stops and (held := self._stops.finish()):
            out.append(Delta(self.separator.choice, answer=held))
        for holder in (self._monitor, self._trapped, self.separator):
            if holder:
                holder.flush(out)

    def _check(self, deltas: list[Delta], thinking: str) -> StopReason | None:
        separator, last = self.separator, deltas[-1]
        if self._monitor and not self.in_thinking:
            deltas[:0] = self._monitor.release()
        if self._grammar == "try" and (separator.thought or separator.answered):
            self._grammar = "now"
            if not (separator.thought or separator.engine_split):
                deltas.clear()
                return "grammar"
        if self._grammar == "later" and (separator.answered or last.finish == "stop"):
            for delta in deltas:
                delta.answer, delta.calls, delta.finish = "", None, None
            return "model"
        if (
            self._stops
            and (separator.answered or not thinking)
            and self._stops.cut(deltas, after_thinking=separator.had_block)
        ):
            return "stop_string"
        if separator.answered or not self._monitor:
            return None
        if last.finish == "stop" and (self._plan.model.facts.thinks or separator.had_block):
            separator.take_back_finish(last)
            return "model"
        # A step with no text may be the closer, which the engine took out.
        return self._monitor.check(deltas, thinking) if thinking and self.in_thinking else None

    def _thinks_before_json(self, text: str) -> bool:
        """Whether this, the first text, is thinking, from a server that does not enforce the format."""
        return self._inside and self._plan.request.wants_json and text.lstrip()[:1] not in '{["`'

    def _opener_tokens(self) -> int:
        """How many of the tokens that the stream accounts for come before the thinking."""
        model = self._plan.model
        accounting = model.dialect.accounting
        if self._inside or model.stand_in or (accounting and accounting.kind == "logprobs"):
            return 0
        return len(model.facts.marker_ids.get(model.format.openers[0], [0]))


def _starts_inside(plan: CallPlan, whole_text: str) -> bool:
    """Whether to take `content` for thinking until a closer comes, or the engine shows that it splits."""
    model, format = plan.model, plan.model.format
    if model.stand_in or (model.dialect.splits and model.options.opened is None and not plan.prefill):
        return False
    if plan.opened is not None:
        return plan.opened
    if format.default_opened(plan.request.control.enabled):
        return True
    # A whole reply shows it: a closer with no opener before it.
    closed = not plan.answers_only and any(closer in whole_text for closer in format.closers)
    return closed and infer_opened(format, whole_text)
