"""What has happened so far in one reply: its calls, its thinking and its repairs."""

from thinkwire.core.events import Delta, Ending, ReplyRepair
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.cap.answer import AnswerReader, HeldAnswerReader
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.request.refusals import Refusals
from thinkwire.reasoning.save.early_stop import EarlyStop
from thinkwire.reasoning.save.ending import SettledAnswerReader
from thinkwire.reasoning.save.probes import ProbeReader
from thinkwire.reasoning.save.tool_steps import StepProbeReader
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN
from thinkwire.reasoning.valid.draft import Draft

# The repairs that end the thinking, after which a further call gets the answer.
_RESCUES: tuple[ReplyRepair, ...] = ("loop", "answer_reserve", "unfinished_thinking")


class Reply:
    """The turn fills it, and usage is summed from it. A deadline or the client may end its thinking."""

    # The latest call in which the model could think.
    thinking: CallReader
    # The latest call that corrected an invalid draft.
    correction: HeldAnswerReader

    def __init__(self, plan: CallPlan) -> None:
        self.plan = plan
        self.calls: list[CallReader] = []
        self.repaired: set[ReplyRepair] = set()
        # The calls that were made only for a repair, each with its name.
        self.repair_calls: list[tuple[ReplyRepair, CallReader]] = []
        self.refusals = Refusals()
        self.early_stop: EarlyStop | None = None
        if plan.limits.early_stop:
            self.early_stop = EarlyStop(
                holdout=plan.original.control.holdout, tool_step=plan.original.may_call
            )
        # The calls whose thinking a later call resumed, and the reader of the latest probe.
        self.paused: list[CallReader] = []
        self.probe: ProbeReader | StepProbeReader | None = None
        self.expect_thinking(plan)

    @property
    def has_output(self) -> bool:
        return any(call.has_output for call in self.calls)

    @property
    def can_retry(self) -> bool:
        """Whether the last call can be retried, because the client has received none of its output."""
        return not self.calls or self.calls[-1].can_retry

    @property
    def is_paused(self) -> bool:
        return self.thinking.stop_reasons.get(0) == "pause"

    @property
    def has_settled(self) -> bool:
        return self.thinking.stop_reasons.get(0) == "settled"

    def expect_thinking(self, call: CallPlan) -> None:
        """Use an empty reader until the call starts, so that its thinking can be cut even before then."""
        self.thinking = CallReader(call, self.repaired)
        if call.start.skips_thinking:
            self.thinking.stop_reasons = dict.fromkeys(range(call.original.choices), "budget")

    def add_thinking(self, reader: CallReader) -> CallReader:
        reader.inherit_cuts(self.thinking)
        self.calls.append(reader)
        self.thinking = reader
        return reader

    def expect_probe(self) -> None:
        """Use an empty reader until the probe's call starts, so that it can be cancelled even before then."""
        self.probe = ProbeReader(self.plan)

    def probe_reader(self, call: CallPlan) -> ProbeReader | StepProbeReader:
        assert self.probe
        reader = StepProbeReader(call) if call.contract else ProbeReader(call)
        reader.close_after, self.probe = self.probe.close_after, reader
        return reader

    def abandon_probe(self) -> None:
        """Close a probe that the thinking has outlasted, and count what it has cost."""
        if self.early_stop and self.early_stop.is_probing:
            generated = self.probe.generated if self.probe else 0
            self.early_stop.abandon_probe(self.thinking.reported, generated)
            if self.probe:
                self.probe.close()

    def adopt_probe(self, tokens_left: int | None) -> list[Delta]:
        """The reply that a tool step has settled on, if there is one and it fits in `max_tokens`."""
        probe = self.probe
        if not (self.early_stop and self.has_settled and isinstance(probe, StepProbeReader)):
            return []
        if tokens_left is not None and probe.generated > tokens_left:
            return []
        self.early_stop.refund_probe()
        self.calls.append(probe)
        self.repaired |= probe.repaired
        return probe.deltas

    def answer_reader(self, choice: int, last_candidate: CallPlan, call: CallPlan) -> CallReader:
        may_give_up = call.prefill != last_candidate.prefill
        reader: AnswerReader
        if self.early_stop and self.has_settled and (settled := self.early_stop.settled_text):
            reader = SettledAnswerReader(call, self.repaired, settled, may_give_up=may_give_up)
        else:
            reader = AnswerReader(call, self.repaired, choice, may_give_up=may_give_up)
        self.calls.append(reader)
        if rescue := next((name for name in _RESCUES if name in self.repaired), None):
            self.repair_calls.append((rescue, reader))
        return reader

    def correction_reader(self, repair: ReplyRepair, call: CallPlan) -> CallReader:
        self.correction = HeldAnswerReader(call, self.repaired)
        self.calls.append(self.correction)
        self.repair_calls.append((repair, self.correction))
        return self.correction

    def end_thinking(self, why: Ending) -> bool:
        """Cut every choice that has not begun its answer. False if there is none."""
        if self.is_paused:
            self.thinking.stop_reasons[0] = why
        elif not self.thinking.end_thinking(why):
            return False
        if self.probe:
            self.probe.close()
        return True

    def resume(self) -> bool:
        """After a probe, prepare to resume the paused thinking. False if it has settled or was cut."""
        assert self.early_stop
        self.early_stop.probing.completion += 1  # The token after the break is generated again.
        if self.is_paused and self.early_stop.cuts:
            self.thinking.stop_reasons[0] = "settled"
        if not self.is_paused:
            return False
        self.paused.append(self.thinking)
        self.expect_thinking(self.plan)
        return True

    def end_at_pause(self) -> None:
        """End the thinking where it was paused, because the engine cannot resume it."""
        self.thinking = self.paused.pop()
        self.thinking.stop_reasons[0] = "model"
        self.repaired.add("unfinished_thinking")

    def unanswered(self) -> list[int]:
        return [choice for choice, reason in self.thinking.stop_reasons.items() if reason != "stop_string"]

    def invalid_drafts(self) -> list[Draft]:
        """The answers and calls that broke the request's contract, and that the client has not had."""
        return [draft for call in self.calls if not call.error for draft in call.invalid_drafts()]

    def tokens_left(self, choice: int) -> int | None:
        """What the thinking has left of `max_tokens`."""
        call, separator = self.thinking, self.thinking.choices.get(choice)
        if not (most := call.plan.original.max_tokens):
            return None
        usage, discarded = call.reported.usage, separator and separator.discarded
        if usage and usage.completion and call.plan.original.choices == 1 and not discarded:
            return most - usage.completion
        return most - (separator.generated() if separator else 0)

    def tokens_for_correction(self, choice: int) -> int | None:
        """What the thinking has left of `max_tokens`, without counting the draft that is replaced."""
        left, most = self.tokens_left(choice), self.plan.original.max_tokens
        if left is None or most is None or choice in self.thinking.stop_reasons:
            return left
        return max(left, most - len(self.thinking.thinking_text(choice).encode()) // BYTES_PER_TOKEN)
