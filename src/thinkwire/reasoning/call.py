"""Read the reply to one call, choice by choice."""

from thinkwire.core.errors import upstream_fault
from thinkwire.core.events import Delta, Ending, ReplyRepair
from thinkwire.reasoning.cap.monitor import NO_LIMIT, tokens_in
from thinkwire.reasoning.choice import ChoiceReader
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import Separator, StopReason
from thinkwire.reasoning.steps import Reader
from thinkwire.reasoning.valid.draft import Draft

# An engine notices a closed connection about three tokens late. That takes 1.5 s for a 3B model on two busy
# cores, which is the longest that is waited for.
_SLOT_TOKENS, _SLOT_SECONDS = 3, 1.5
# After a stop string, a stream with no token counts is read for this long, in order to get its usage.
_USAGE_SECONDS = 2
# Fewer deltas than this are separated faster one by one.
_RUN = 2
# A backlog is fed in slices, so that a marker or a cut slows down only the slice that has it.
_SLICE = 64


class CallReader(Reader):
    """Passes each choice of one call through its stages, and closes the call once all of them have ended."""

    def __init__(self, plan: CallPlan, repaired: set[ReplyRepair]) -> None:
        super().__init__(plan)
        self._repaired = repaired
        self.readers: dict[int, ChoiceReader] = {}
        self.choices: dict[int, Separator] = {}
        # The choices that thinkwire ended. Whatever more the upstream sends for them is dropped.
        self.stop_reasons: dict[int, StopReason] = {}
        # A deadline that passed before the model was known to think. It cuts the first thinking that comes.
        self._overdue: Ending | None = None
        # Choices that the upstream finished itself. The call is not closed for these, so that its usage
        # arrives.
        self._finished_upstream: set[int] = set()
        self._before_fault: list[Delta] = []

    @property
    def has_output(self) -> bool:
        return bool(self.readers)

    @property
    def can_retry(self) -> bool:
        return not self.readers

    @property
    def succeeded(self) -> bool:
        """Whether a call that ended without an error produced the output that it was made for."""
        return True

    @property
    def slot_delay(self) -> float:
        """Seconds until an engine has noticed that the call was closed, and frees the slot with its cache."""
        if self.close_after is None or not self.plan.model.dialect.cache_per_slot:
            return 0
        tokens = max((choice.tokens for choice in self.choices.values()), default=0)
        if tokens < 2 or set(self.stop_reasons.values()) == {"stop_string"}:
            return 0
        return min(_SLOT_TOKENS * self.seconds / (tokens - 1), _SLOT_SECONDS)

    def room_to_think(self) -> int:
        # Early stop may cut at any sentence, and saves less the later its probes start.
        room = 0 if self.plan.limits.early_stop else NO_LIMIT
        for reader in self.readers.values():
            if not reader.separator.in_thinking:
                return 0
            if reader.monitor:
                room = min(room, reader.monitor.room())
        return room

    def invalid_drafts(self) -> list[Draft]:
        stages = (reader.validation for reader in self.readers.values())
        return [stage.invalid for stage in stages if stage and stage.invalid]

    def thinking_text(self, choice: int) -> str:
        """The choice's thinking, including that of the paused calls which this call resumes."""
        separator = self.choices.get(choice)
        return self.plan.resumed_thinking + (separator.thinking_text() if separator else "")

    def inherit_cuts(self, earlier: "CallReader") -> None:
        """Take over the cuts that were made while an earlier try at this call had not yet sent anything."""
        self._overdue = earlier._overdue
        if earlier.stop_reasons:
            self.stop_reasons = dict(earlier.stop_reasons)
            self._close_if_all_ended()

    def _close_if_all_ended(self) -> None:
        """Close the call once thinkwire has cut one choice and all the others are cut or finished."""
        reasons, readers = self.stop_reasons, self.readers
        if reasons.keys() - self._finished_upstream and all(
            index in reasons or (index in readers and readers[index].separator.finish)
            for index in range(self.plan.request.choices)
        ):
            only_stops = set(reasons.values()) == {"stop_string"}
            unaccounted = only_stops and not any(choice.tokens for choice in self.choices.values())
            self.close(_USAGE_SECONDS if unaccounted else 0)

    def feed(self, deltas: list[Delta]) -> list[Delta]:
        out: list[Delta] = []
        at = 0
        while len(deltas) - at >= _RUN and (count := self._feed_thinking(deltas[at : at + _SLICE], out)):
            at += count
        if at < len(deltas):
            self._feed(deltas[at:], out)
        if self.stop_reasons:
            self._close_if_all_ended()
        return out

    def _feed_thinking(self, deltas: list[Delta], out: list[Delta]) -> int:
        """Feed a backlog's leading run, or its first delta. Gives their number, or 0 if no run can come."""
        reader = self.readers.get(deltas[0].choice)
        if (
            self.stop_reasons
            or self._overdue
            or (reader and (reader.separator.answered or not deltas[0].tokens))
        ):
            return 0
        run = reader and reader.separator.run_of(deltas)
        fed = run.deltas if run else deltas[:1]
        if reader and run and reader.feed_run(run):
            out += fed
        else:
            self._feed(fed, out)
        return len(fed)

    def _feed(self, deltas: list[Delta], out: list[Delta]) -> None:
        readers, reasons = self.readers, self.stop_reasons
        unwatched = not (reasons or self._overdue)
        for delta in deltas:
            reader = readers.get(delta.choice) or self.add_choice(delta, out)
            if reader.plain and unwatched:
                reader.separator.feed(delta, out)
            elif delta.choice not in reasons:
                self._watch(reader, delta, out)
            elif self.batched and reasons[delta.choice] != "stop_string":
                reader.separator.discarded += tokens_in(delta)

    def stop_holding(self) -> list[Delta]:
        out: list[Delta] = []
        for index, reader in self.readers.items():
            if index not in self.stop_reasons:
                reader.stop_holding(out)
                self._note_stop(reader.separator)
        self.holding = False
        self._close_if_all_ended()
        return out

    def end_thinking(self, why: Ending) -> bool:
        """Cut every choice that has not begun its answer. False if there is none."""
        readers = self.readers
        if not self.plan.can_cut:
            return False
        if not (self.plan.model.facts.thinks or any(one.separator.thought for one in readers.values())):
            self._overdue = why if why == "time" else self._overdue
            return False
        thinking = [
            index
            for index in range(self.plan.request.choices)
            if index not in self.stop_reasons
            and (index not in readers or readers[index].separator.in_thinking)
        ]
        self.stop_reasons |= dict.fromkeys(thinking, why)
        self._close_if_all_ended()
        return bool(thinking)

    def flush(self) -> list[Delta]:
        """Release the text that the stages still hold. A choice that was cut gets no more of its answer."""
        out, self._before_fault = self._before_fault, []
        for index, reader in self.readers.items():
            reader.separator.stop_reason = reason = self.stop_reasons.get(index)
            if reason not in ("stop_string", "grammar"):
                reader.flush(out, self.reported.usage if len(self.readers) == 1 else None)
        return [delta for delta in out if not (delta.answer and delta.choice in self.stop_reasons)]

    def _watch(self, reader: ChoiceReader, delta: Delta, out: list[Delta]) -> None:
        choice = reader.separator
        if delta.finish:
            self._finished_upstream.add(choice.choice)
        reader.feed(delta, out)
        if self._overdue and choice.wrote_thinking and choice.in_thinking:
            choice.stop_reason = choice.stop_reason or self._overdue
        if choice.stop_reason:
            self._note_stop(choice)
        self.holding = reader.holding or (self.holding and any(one.holding for one in self.readers.values()))

    def _note_stop(self, choice: Separator) -> None:
        if choice.stop_reason:
            self.stop_reasons[choice.choice] = choice.stop_reason

    def add_choice(self, first: Delta, out: list[Delta]) -> ChoiceReader:
        if not 0 <= first.choice < self.plan.request.choices:
            self._before_fault = out
            problem = f"sent choice {first.choice}, which was not asked for"
            raise upstream_fault(self.plan.model.upstream, problem)
        self.readers[first.choice] = reader = ChoiceReader(
            self.plan, first, self._repaired, non_streaming=self.non_streaming
        )
        self.choices[first.choice] = reader.separator
        return reader
