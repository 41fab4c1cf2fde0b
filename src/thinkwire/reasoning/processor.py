"""Turn an upstream's deltas into a client's, and say which call comes next. It does no I/O."""

from typing import Literal

from thinkwire.core.errors import ApiError, upstream_fault
from thinkwire.core.events import Delta, Ending, ReplyRepair, Summary, Usage
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.cap.answer import AnswerGate
from thinkwire.reasoning.plan import CallPlan, answer_calls, opening_calls, thinking_call, unopened
from thinkwire.reasoning.repair.text_calls import before_made_up_result
from thinkwire.reasoning.save.early_stop import EarlyStop
from thinkwire.reasoning.save.probes import probe_calls, resuming_calls

# How engines refuse a way to write the model's turn. llama.cpp gives a template's failure as 500.
_REFUSALS = (400, 404, 422, 500)
# An engine notices a cancelled call this many tokens late. Until then, the slot with the cache is taken.
_SLOT_TOKENS = 3
# Three tokens of a 3B model on two busy cores.
_SLOT_SECONDS = 1.5
# After a stop string, where only the usage tells what is charged. The end is usually near.
_USAGE_SECONDS = 2
# The longest that a streaming client waits for text whose meaning depends on how the turn ends.
HOLD_SECONDS = 60


class ReplyProcessor:
    """One reply: a call in which the model thinks, and one more for each choice that then owes an answer.

    Its user repeats these steps until the state is "done": `next_call`, `begin`, any number of `feed`, and
    `end` or `fail`. Once `hang_up_after` is not None, the rest of the call is not wanted. It makes any probe
    that `next_probe` gives, and reports it to `probed`: beside the call, or in the state "paused".
    """

    def __init__(self, plan: CallPlan) -> None:
        self.state: Literal["thinking", "paused", "answering", "done"] = "thinking"
        self.repaired: set[ReplyRepair] = set()
        # Every call that was made, and the one whose thinking the client got.
        self.calls: list[CallReader] = []
        self.first: CallReader
        # Seconds to wait before the next call, and seconds after which to close this one.
        self.pause = 0.0
        self.hang_up_after: float | None = None
        # The ways to make the next call, best first, and the choices that are still to be answered.
        self._ways: list[CallPlan] = []
        self._owed: list[int] = []
        self._gate: AnswerGate | None = None
        self._began, self._plan = 0.0, plan
        self.early_stop = EarlyStop(holdout=plan.asked.control.holdout) if plan.limits.early_stop else None
        # The calls whose thinking went on in another.
        self.paused: list[CallReader] = []
        # At a break before a line's last token: the full stop that this token has too.
        self._full_stop = ""
        # The thinking that is to be probed.
        self.wanted_probe: str | None = None
        self._think(plan)

    def next_call(self) -> CallPlan:
        plan = self._ways[0]
        return unopened(plan) if plan.needs_opener and not (plan.opened or plan.prefill) else plan

    def begin(self, plan: CallPlan) -> None:
        """The call is about to be made, as `plan` now says."""
        call = self._call = CallReader(plan, self.repaired)
        self.calls.append(call)
        self.pause, self.hang_up_after = 0, None
        if self.state == "thinking":
            self.first = call.after(self.first)
            self._check_call()
        else:
            self._gate = AnswerGate(plan, self._owed[0])

    def accept(self, now: float, *, whole: bool) -> None:
        """The upstream has begun its reply."""
        self._call.accepted, self._call.whole, self._began = True, whole, now

    def feed(self, deltas: list[Delta]) -> list[Delta]:
        """What the client gets of one read's deltas."""
        call = self._call
        out = self._feed_to_breaks(deltas) if self.early_stop and not self._gate else call.feed(deltas)
        if call.stop_reasons:
            self._check_call()
        return self._gated(out) if self._gate else out

    @property
    def holding(self) -> bool:
        """Whether text is held in doubt. A streaming client gets it by `stop_holding`, after HOLD_SECONDS."""
        return self._call.holding

    def stop_holding(self) -> list[Delta]:
        return self._gated(self._call.stop_holding())

    def end_thinking(self, why: Ending) -> bool:
        """Cut every choice that has not begun its answer. False if there is none."""
        if self.first.stop_reasons.get(0) == "pause":
            self.first.stop_reasons[0] = why
            return True
        cut = self.state == "thinking" and self.first.plan.can_cut and self.first.end_thinking(why)
        if cut:
            self._check_call()
        return cut

    def end(self, told: Summary, now: float) -> list[Delta]:
        """The call has ended, or was closed as asked. Returns the client's last deltas of it."""
        call, self._call.told = self._call, told
        if self._gate:
            held = self._gated(call.flush())
            if self._gate.open:
                del self._owed[0]
                return held + self._answer()
            if not self._give_way():
                raise upstream_fault(
                    call.plan.model.upstream, "gave no answer after its thinking was ended", "no_answer"
                )
            return []
        if "grammar" in call.stop_reasons.values():
            self._think(thinking_call(call.plan.asked, call.plan.model, call.plan.limits, "later"))
            return []
        self._owed = [index for index, reason in call.stop_reasons.items() if reason != "stop_string"]
        if self._owed and call.plan.model.dialect.cache_per_slot and call.abandoned:
            tokens = max((choice.tokens for choice in call.choices.values()), default=0)
            self.pause = (
                min(_SLOT_TOKENS * (now - self._began) / (tokens - 1), _SLOT_SECONDS) if tokens > 1 else 0
            )
        if call.stop_reasons.get(0) == "pause":
            self.state = "paused"
            return call.flush()
        self.wanted_probe = None
        return call.flush() + self._answer()

    def next_probe(self) -> list[CallPlan]:
        """The ways to make the probe that is wanted. There are none if a cut has come during the pause."""
        thinking, self.wanted_probe = self.wanted_probe, None
        assert self.early_stop and thinking is not None
        if self.state == "paused" and self.first.stop_reasons[0] != "pause":
            return []
        return probe_calls(self.first.plan, thinking, nested=self.early_stop.nested)

    def probed(self, deltas: list[Delta], usage: Usage | None) -> list[Delta]:
        """Take a probe's reply. Returns the end of the thinking, if that was paused and is over."""
        early_stop, first = self.early_stop, self.first
        assert early_stop
        early_stop.end_probe(deltas, usage)
        if self.state != "paused":
            return []
        early_stop.probing.completion += 1  # The token after the break, which is generated again.
        if first.stop_reasons[0] == "pause" and not early_stop.cuts:
            self.paused.append(first)
            tokens = sum(call.choices[0].generated() for call in self.paused)
            self.state, self._owed = "thinking", []
            self._ways = resuming_calls(self._plan, self._thinking(0), tokens)
            self.first = self._call = CallReader(self._ways[0], self.repaired)
            return []
        first.stop_reasons[0] = "settled" if first.stop_reasons[0] == "pause" else first.stop_reasons[0]
        return self._answer()

    def fail(self, told: Summary) -> list[Delta]:
        """The call has failed. Returns the text that was held back from the client."""
        self._call.told = told
        return self._gated(self._call.flush())

    @property
    def can_repeat(self) -> bool:
        """Whether the call that failed can be made again, since nothing of it has been passed on."""
        return not (self._gate.open if self._gate else self._call.readers)

    @property
    def has_begun(self) -> bool:
        """Whether any call has given anything."""
        return any(call.readers for call in self.calls)

    def try_another_way(self, error: ApiError) -> bool:
        """Whether the error may be the refusal of this way only, and another is left."""
        return error.status in _REFUSALS and not self._call.readers and self._give_way()

    def skip_way(self) -> list[Delta]:
        """The engine would not render the next call as the model's own bytes."""
        if self._give_way():
            return []
        # Only a pause has no last way without a prefill. Its thinking has to end there.
        self.first, self._owed = self.paused.pop(), [0]
        self.first.stop_reasons[0] = "model"
        self.repaired.add("unfinished_thinking")
        return self._answer()

    def _think(self, plan: CallPlan) -> None:
        self.first = self._call = CallReader(plan, self.repaired)
        if plan.skips_thinking:
            self._owed = list(range(plan.asked.choices))
            self.first.stop_reasons = dict.fromkeys(self._owed, "budget")
            self._answer()
        else:
            self._ways = [*(opening_calls(plan) if plan.needs_opener and not plan.opened else ()), plan]

    def _answer(self) -> list[Delta]:
        """Plan the call for the next answer that is owed. Returns the end of that choice's thinking."""
        first, out = self.first, list[Delta]()
        plan = first.plan
        while self._owed:
            index = self._owed[0]
            choice, most = first.choices.get(index), plan.asked.max_tokens
            told = first.told.usage.completion if plan.asked.choices == 1 and first.told.usage else 0
            told = 0 if choice and choice.discarded else told
            left = most and most - (told or (choice.generated() if choice else 0))
            if left is not None and left < 1:
                out.append(Delta(self._owed.pop(0), finish="length"))
                continue
            thinking = self._thinking(index)
            if first.stop_reasons[index] == "settled" and self._full_stop:
                out.append(Delta(index, thinking=self._full_stop))
                thinking += self._full_stop
            if first.stop_reasons[index] == "reserve" and plan.limits.default_reserve:
                self.repaired.add("answer_reserve")
            if (monitor := choice and first.readers[index].monitor) and monitor.sound_chars:
                # The repeats would only fill the context, and lead the answer into the same loop.
                thinking = thinking[: monitor.sound_chars]
                self.repaired.add("loop")
            thinking = before_made_up_result(plan, thinking)
            inline = bool(choice and choice.machine and choice.format.inline and choice.ended_inside)
            if (phrase := plan.limits.phrase) and thinking and first.stop_reasons[index] != "model":
                phrase = phrase if thinking[-1].isspace() or phrase[0].isspace() else f"\n\n{phrase}"
                out.append(Delta(index, answer=phrase) if inline else Delta(index, thinking=phrase))
                thinking += phrase
            if inline:
                out.append(Delta(index, answer=plan.model.format.closing))
            self.state, self._ways = "answering", answer_calls(plan, index, thinking, left)
            return out
        self.state = "done"
        if self.early_stop and self.early_stop.probing.cut_at:
            self.wanted_probe = self._thinking(0)
        return out

    def _thinking(self, index: int) -> str:
        choice = self.first.choices.get(index)
        return self.first.plan.begun + (choice.thinking_text() if choice else "")

    def _feed_to_breaks(self, deltas: list[Delta]) -> list[Delta]:
        call, early_stop, out = self._call, self.early_stop, list[Delta]()
        assert early_stop
        for delta in deltas:
            reader = call.readers.get(0)
            thinks = not call.stop_reasons and (reader is None or reader.in_thinking)
            if thinks and reader and early_stop.breaks_before(delta) and reader.can_break(delta):
                self._at_break(early_stop, delta)
            if thinks and not call.stop_reasons:
                early_stop.take(delta)
            out += call.feed([delta])
        return out

    def _at_break(self, early_stop: EarlyStop, unread: Delta) -> None:
        call = self._call
        line, newline, _ = (unread.thinking or unread.answer).partition("\n")
        self._full_stop = line if newline else ""
        if early_stop.cuts:
            call.stop_reasons[0] = "settled"
            return
        early_stop.begin_probe()
        self.wanted_probe = self._thinking(0) + self._full_stop
        if call.plan.model.dialect.cache_per_slot:
            call.stop_reasons[0] = "pause"

    def _gated(self, deltas: list[Delta]) -> list[Delta]:
        if self._gate:
            deltas = self._gate.feed(deltas, self._call.choices.get(0))
            if self._gate.thinks_again and len(self._ways) > 1:
                self.hang_up_after = 0
        return deltas

    def _give_way(self) -> bool:
        if len(self._ways) < 2:
            return False
        del self._ways[0]
        return True

    def _check_call(self) -> None:
        call = self._call
        if call.abandoned:
            only_stops = set(call.stop_reasons.values()) == {"stop_string"}
            unaccounted = only_stops and not any(choice.tokens for choice in call.choices.values())
            self.hang_up_after = _USAGE_SECONDS if unaccounted else 0
