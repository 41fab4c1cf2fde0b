"""Pass one choice of one call through its list of stages."""

from collections.abc import Callable
from operator import attrgetter

from thinkwire.core.events import Delta, ReplyRepair, Usage
from thinkwire.reasoning.cap.monitor import monitor_for, tokens_in
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import Run
from thinkwire.reasoning.separate.stage import Separation
from thinkwire.reasoning.separate.start import separator_for, starts_inside
from thinkwire.reasoning.stage import Stage
from thinkwire.reasoning.stages import stages_after, stages_before
from thinkwire.reasoning.valid.stage import Validation

_HOLDING = attrgetter("holding")


class ChoiceReader:
    """`first` is the choice's first delta. In a `non_streaming` reply it is also the last."""

    def __init__(
        self, plan: CallPlan, first: Delta, repaired: set[ReplyRepair], *, non_streaming: bool
    ) -> None:
        inside = starts_inside(plan, first, non_streaming=non_streaming)
        self.separator = choice = separator_for(plan, first, inside=inside)
        # The thinking and the answer have both arrived, in separate fields, so no limit needs watching.
        complete = non_streaming and bool(first.thinking and (first.calls or first.answer.strip()))
        self.monitor = monitor = None if complete else monitor_for(plan, choice, inside=inside)
        may_be_thinking = inside and plan.request.wants_json
        self._separation = Separation(repaired, choice, plan, monitor, may_be_thinking=may_be_thinking)
        self.stages: list[Stage] = [
            *stages_before(plan, choice, monitor, repaired),
            self._separation,
            *stages_after(plan, choice, repaired, non_streaming=non_streaming, complete=complete),
        ]
        self.validation: Validation | None = None
        if plan.contract and plan.grammar != "later":
            self.validation = Validation(repaired, choice, plan.contract, stream=plan.original.stream)
            self.stages.append(self.validation)
        # The separator is the only stage with work left, so the caller may feed it directly.
        self.plain = complete and len(self.stages) == 1

    @property
    def holding(self) -> bool:
        return any(map(_HOLDING, self.stages))

    def append(self, stage: Stage) -> None:
        self.stages.append(stage)
        self.plain = False

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        """Append what the client may see of the delta. Once the choice has a `stop_reason`, feed no more."""
        self._pass(self.stages, [delta], out)

    def feed_run(self, run: Run) -> bool:
        """Process a run in one step, which is much faster. False if a stage or a cut needs each delta."""
        monitor = self.monitor
        if monitor and (not monitor.chunks or monitor.would_near_limit(sum(run.tokens))):
            return False
        for stage in self.stages:
            if not stage.passes_thinking(run.text):
                return False
        if monitor and not monitor.take_run(run):
            return False
        self.separator.feed_run(run)
        return True

    def stop_holding(self, out: list[Delta]) -> None:
        self._release(lambda stage, deltas: stage.stop_holding(deltas), out)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        if self.plain:
            return self.separator.flush(out)
        return self._release(lambda stage, deltas: stage.flush(deltas, usage), out)

    def _release(self, release: Callable[[Stage, list[Delta]], None], out: list[Delta]) -> None:
        """Call `release` on each stage, and pass what it releases through the later stages."""
        stages = self.stages
        for at, stage in enumerate(stages):
            released: list[Delta] = []
            if not stage.done:
                release(stage, released)
            if released:
                self._pass(stages[at + 1 :], released, out)

    def _pass(self, stages: list[Stage], deltas: list[Delta], out: list[Delta]) -> None:
        separation, any_done = self._separation, False
        for at, stage in enumerate(stages):
            if stage is separation and len(deltas) > 1:
                return self._pass_singly(stages[at:], deltas, out)
            fed: list[Delta] = []
            for delta in deltas:
                if stage.done:
                    fed.append(delta)
                else:
                    stage.feed(delta, fed)
            deltas, any_done = fed, any_done or stage.done
        out += deltas
        if any_done:
            self.stages = [stage for stage in self.stages if not stage.done]
        self.plain = len(self.stages) == 1 and separation.only_separates
        return None

    def _pass_singly(self, stages: list[Stage], deltas: list[Delta], out: list[Delta]) -> None:
        """Later stages read the separator's state, so each delta that was held passes them all in turn."""
        separator, earlier_reason = self.separator, self.separator.stop_reason
        for at, delta in enumerate(deltas):
            self._pass(stages, [delta], out)
            if separator.stop_reason != earlier_reason:
                separator.discarded += sum(map(tokens_in, deltas[at + 1 :]))
                break
