"""Read one choice of one call: separate it, mend it, and see where it has to end."""

import re
from collections.abc import Callable
from operator import attrgetter
from typing import Literal

from thinkwire.core.events import Delta, Ending, ReplyRepair, Usage
from thinkwire.profiles.formats import FORMATS
from thinkwire.profiles.tool_syntaxes import is_closed_model
from thinkwire.reasoning.cap.monitor import Monitor, tokens_in
from thinkwire.reasoning.cap.quotes import Quotes
from thinkwire.reasoning.cap.reserve import ReserveHold
from thinkwire.reasoning.cap.sentences import LOOK_BACK_TOKENS
from thinkwire.reasoning.cap.stops import AnswerStops
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.repair.lone_closer import closes_a_block
from thinkwire.reasoning.repair.stage import Stage
from thinkwire.reasoning.repair.stages import stages_for
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.separate.splitter import infer_opened

# Beside the endings of the thinking: a stop string ended the answer, the grammar left no room to think,
# or a probe is to be made.
StopReason = Ending | Literal["stop_string", "grammar", "pause"]
_HOLDING, _DONE = attrgetter("holding"), attrgetter("done")


class ChoiceReader:
    """`first` is the choice's first delta, which in a `whole` reply is also its last."""

    def __init__(self, plan: CallPlan, first: Delta, repaired: set[ReplyRepair], *, whole: bool) -> None:
        model, request, limits = plan.model, plan.request, plan.limits
        self._plan = plan
        self._grammar = plan.grammar
        self._repaired = repaired
        self._inside = _starts_inside(plan, first.answer if whole and not first.thinking else "")
        self.separator = separator = Separator(
            first.choice,
            plan.format,
            opened=self._inside and not request.constrained,
            split=model.split and not _has_no_markers(model),
            closer_ids=model.closer_ids,
            twice=model.dialect.thinking_twice,
            expected=_expects_thinking(plan),
        )
        if plan.prefill and plan.prefill.closed:
            separator.start_after_block()
        watched = limits.insists or limits.default_reserve or limits.repeats
        self.monitor, self._reserve = None, None
        if watched:
            quotes = Quotes(plan.asked.messages)
            self.monitor = Monitor(separator, limits, self._opener_tokens(), plan.begun, quotes)
            if limits.default_reserve and request.max_tokens:
                self._reserve = ReserveHold(separator, self.monitor, request.max_tokens)
        self._stages = stages_for(plan, separator, repaired, whole=whole)
        self._stops = AnswerStops(limits.stops, shown=limits.shows_stop) if limits.stops else None
        # The first deltas, while they may be the start of an opener that has lost its special tokens.
        stripped = separator.machine and request.repair and FORMATS.get(model.format.when_stripped)
        self._stripped, self._start = stripped or None, list[Delta]()
        # Nothing but the separator has any work left, so the caller may feed that itself.
        self.plain = False
        # The last delta wrote inside the block, even if that is held back or stays in the answer.
        self.wrote_thinking = False
        # The last run showed a loop.
        self.looping = False
        self._prune()

    @property
    def in_thinking(self) -> bool:
        """Whether there is still thinking to end."""
        separator, held_answer = self.separator, self._reserve and self._reserve.has_answer
        return not (separator.answered or separator.closed or separator.finish or held_answer)

    def can_break(self, unread: Delta) -> bool:
        """Whether the text is sure to be thinking, goes on in this delta, and is not near a limit."""
        separator, plan = self.separator, self._plan
        goes_on = bool(unread.thinking) or not (
            separator.engine_split or (separator.only_assumed and plan.opened is None)
        )
        limits = (plan.limits.tokens, plan.request.max_tokens)
        return (
            goes_on
            and separator.thought
            and all(
                most is None or most - (separator.tokens or separator.generated()) > 2 * LOOK_BACK_TOKENS
                for most in limits
            )
        )

    @property
    def holding(self) -> bool:
        return any(map(_HOLDING, self._stages)) or bool(self._reserve and self._reserve.has_answer)

    def feed(self, delta: Delta, out: list[Delta]) -> StopReason | None:
        """Append what the client may see of the delta. After a reason, nothing more is to be fed."""
        if self._reserve and not self._reserve.done:
            return self._read_each(self._reserve.feed(delta), out)
        return self._read(delta, out)

    def _read_each(self, deltas: list[Delta], out: list[Delta]) -> StopReason | None:
        for at, delta in enumerate(deltas):
            if reason := self._read(delta, out):
                self.separator.discarded += sum(map(tokens_in, deltas[at + 1 :]))
                return reason
        return None

    def _read(self, delta: Delta, out: list[Delta]) -> StopReason | None:
        if self._stripped:
            return self._look_at_start(delta, out)
        separator, deltas = self.separator, list[Delta]()
        if not separator.fed and self._thinks_before_json(delta.answer):
            separator.restart(separator.format, opened=True)
        thinking = separator.feed_and_measure(delta, deltas)
        self.wrote_thinking = bool(thinking)
        limit = self._watch(deltas, thinking) if self.monitor else None
        deltas = self._repair(deltas)
        reason = limit or (self._check(deltas, thinking) if deltas else None)
        out += deltas
        if not reason:
            self._prune()
        return reason

    def feed_run(self, deltas: list[Delta]) -> bool:
        """Take a backlog at once, if it is all thinking that goes on as it is."""
        monitor, separator = self.monitor, self.separator
        if self._reserve and self._reserve.is_holding:
            return False
        if self._grammar != "now" or (run := separator.run_of(deltas)) is None:
            return False
        text = "".join(run.texts)
        if monitor and not monitor.has_room_for(sum(run.tokens)):
            return False
        if not all(stage.passes_thinking(text) for stage in self._stages):
            return False
        separator.feed_run(run, deltas)
        self.looping = bool(monitor and monitor.check_run(text, len(deltas)))
        return True

    def stop_holding(self, out: list[Delta]) -> StopReason | None:
        """A streaming client has waited long enough for what is held in doubt."""
        reason = self.lift_reserve(out) if self._reserve and self._reserve.has_answer else None
        out += self._drain(lambda stage, deltas: stage.stop_holding(deltas))
        return reason

    def lift_reserve(self, out: list[Delta]) -> StopReason | None:
        """Read what is held past the reserve as if there had been none."""
        return (
            self._read_each(self._reserve.lift(), out) if self._reserve and not self._reserve.done else None
        )

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        """Release all text that was held back. No more will come."""
        self._stripped, deltas = None, list[Delta]()
        for delta in self._start:
            self._read(delta, out)
        self._start = []
        if self._stops and (held := self._stops.finish()):
            out.append(Delta(self.separator.choice, answer=held))
        deltas += self.monitor.release() if self.monitor else ()
        self.separator.flush(deltas)
        out += self._repair(deltas)
        out += self._drain(lambda stage, deltas: stage.flush(deltas, usage))

    def _watch(self, deltas: list[Delta], thinking: str) -> Ending | None:
        monitor, separator = self.monitor, self.separator
        assert monitor
        if self.in_thinking:
            # A step with no text may be the closer, which the engine took out.
            return monitor.check(deltas, thinking) if thinking else None
        deltas[:0] = monitor.release()
        # A reply that came whole shows only afterwards that it looped until its context was full.
        ran_out = separator.finish == "length" and not (separator.answered or self._plan.request.max_tokens)
        if ran_out and monitor.check_run("".join(one.thinking for one in deltas), 1):
            separator.take_back_finish(deltas[-1])
            return "loop"
        return None

    def _repair(self, deltas: list[Delta]) -> list[Delta]:
        for stage in self._stages:
            deltas = _through(stage, deltas)
        return deltas

    def _drain(self, release: Callable[[Stage, list[Delta]], None]) -> list[Delta]:
        """What each stage releases still passes those after it."""
        deltas: list[Delta] = []
        for stage in self._stages:
            release(stage, deltas := _through(stage, deltas))
        return deltas

    def _prune(self) -> None:
        if any(map(_DONE, self._stages)):
            self._stages = [stage for stage in self._stages if not stage.done]
        over = self.separator.answered or not (self.monitor or self._plan.limits.rescues)
        self.plain = over and not (self._stages or self._stops or self._stripped) and self._grammar == "now"

    def _check(self, deltas: list[Delta], thinking: str) -> StopReason | None:
        separator, last = self.separator, deltas[-1]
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
        if last.finish == "stop" and not separator.answered and self._owes_answer():
            separator.take_back_finish(last)
            self._repaired.add("unfinished_thinking")
            return "model"
        return None

    def _owes_answer(self) -> bool:
        plan, separator = self._plan, self.separator
        thinks = plan.model.facts.thinks
        if plan.limits.insists:
            return bool(thinks or separator.had_block)
        # A hosted model that says nothing at all may mean it, and a second call there is paid for.
        silent_on_an_engine = thinks and plan.model.dialect.continuations and not plan.answers_only
        return plan.limits.rescues and bool(separator.thought or plan.begun or silent_on_an_engine)

    def _look_at_start(self, delta: Delta, out: list[Delta]) -> StopReason | None:
        assert self._stripped
        self._start.append(delta)
        opener, text = self._stripped.openers[0], "".join(one.answer for one in self._start).lstrip()
        if opener.startswith(text) and not (delta.thinking or delta.calls or delta.finish):
            return None if text or delta.answer else self._pass_start(out, decided=False)
        # As a word of an answer, it would have a space or a punctuation mark after it.
        if re.match(rf"{re.escape(opener)}[^\sa-z.,:;_=/(-]", text):
            self.separator.restart(self._stripped, opened=False)
            self._repaired.add("stripped_markers")
        return self._pass_start(out, decided=True)

    def _pass_start(self, out: list[Delta], *, decided: bool) -> StopReason | None:
        stripped, self._stripped, start, self._start = self._stripped, None, self._start, []
        reason = next(filter(None, (self._read(delta, out) for delta in start)), None)
        if not decided:
            self._stripped, self.plain = stripped, False
        return reason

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


def _through(stage: Stage, deltas: list[Delta]) -> list[Delta]:
    out: list[Delta] = []
    for delta in deltas:
        if stage.done:
            out.append(delta)
        else:
            stage.feed(delta, out)
    return out


def _has_no_markers(model: ModelProfile) -> bool:
    """A closed model's provider sets its thinking apart, so tags in its text are part of the answer."""
    is_open = model.facts.format_name or model.facts.renders
    return model.dialect.splits and not is_open and is_closed_model(model.name)


def _expects_thinking(plan: CallPlan) -> bool:
    """Whether the model is known to think or was asked to, and was not told not to."""
    control = plan.request.control
    asked = control.enabled or control.hides_thinking
    return not plan.answers_only and bool(plan.model.facts.format_name or asked)


def _starts_inside(plan: CallPlan, whole_text: str) -> bool:
    """Whether to take `content` for thinking until a closer comes, or the engine shows that it splits."""
    model, format = plan.model, plan.model.format
    if model.stand_in or (model.dialect.splits and model.options.opened is None and not plan.prefill):
        return False
    if plan.opened is not None:
        return plan.opened
    if plan.likely_opened:
        return True
    # A whole reply shows it: a closer with no opener before it.
    return not plan.answers_only and closes_a_block(whole_text, format) and infer_opened(format, whole_text)
