"""Turn an upstream's deltas into a client's, and say which call comes next. It does no I/O."""

from typing import Literal

from thinkwire.core.errors import ApiError, upstream_fault
from thinkwire.core.events import Delta, Ending, ReplyRepair, Summary
from thinkwire.reasoning.call import CallReader
from thinkwire.reasoning.cap.answer import AnswerGate
from thinkwire.reasoning.plan import CallPlan, answer_calls, opening_calls, thinking_call, unopened

# How engines refuse a way to write the model's turn. llama.cpp gives a template's failure as 500.
_REFUSALS = (400, 404, 422, 500)
# An engine notices a cancelled call this many tokens late. Until then, the slot with the cache is taken.
_SLOT_TOKENS = 3
# Three tokens of a 3B model on two busy cores.
_SLOT_SECONDS = 1.5
# After a stop string, where only the usage tells what is charged. The end is usually near.
_USAGE_SECONDS = 2
# Most calls and short answers are complete by then, and so can still be taken for what they are.
HOLD_SECONDS = 1


class ReplyProcessor:
    """One reply: a call in which the model thinks, and one more for each choice that then owes an answer.

    Its user repeats these steps until the state is "done": `next_call`, `begin`, any number of `feed`, and
    `end` or `fail`. Once `hang_up_after` is not None, the rest of the call is not wanted.
    """

    def __init__(self, plan: CallPlan) -> None:
        self.state: Literal["thinking", "answering", "done"] = "thinking"
        self.repaired: set[ReplyRepair] = set()
        # Every call that was made, and the one whose thinking the client got.
        self.calls: list[CallReader] = []
        self.first = self._call = CallReader(plan, self.repaired)
        # Seconds to wait before the next call, and seconds after which to close this one.
        self.pause = 0.0
        self.hang_up_after: float | None = None
        # The ways to make the next call, best first, and the choices that are still to be answered.
        self._ways: list[CallPlan] = []
        self._owed: list[int] = []
        self._gate: AnswerGate | None = None
        self._began = 0.0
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
        out = call.feed(deltas)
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
        return call.flush() + self._answer()

    def fail(self, told: Summary) -> list[Delta]:
        """The call has failed. Returns the text that was held back from the client."""
        self._call.told = told
        return self._gated(self._call.flush())

    @property
    def can_repeat(self) -> bool:
        """Whether the call that failed can be made again, since nothing of it has been passed on."""
        return not (self._gate.open if self._gate else self._call.readers)

    def try_another_way(self, error: ApiError) -> bool:
        """Whether the error may be the refusal of this way only, and another is left."""
        return error.status in _REFUSALS and not self._call.readers and self._give_way()

    def skip_way(self) -> None:
        """The engine would not render the next call as the model's own bytes. The last way has no prefill."""
        del self._ways[0]

    def _think(self, plan: CallPlan) -> None:
        self.first = CallReader(plan, self.repaired)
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
            left = most and most - (told or (choice.generated() if choice else 0))
            if left is not None and left < 1:
                out.append(Delta(self._owed.pop(0), finish="length"))
                continue
            thinking = choice.thinking_text() if choice else ""
            if first.stop_reasons[index] == "reserve" and plan.limits.default_reserve:
                self.repaired.add("answer_reserve")
            if (monitor := choice and first.readers[index].monitor) and monitor.sound_chars:
                # The repeats would only fill the context, and lead the answer into the same loop.
                thinking = thinking[: monitor.sound_chars]
                self.repaired.add("loop")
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
        return out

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
