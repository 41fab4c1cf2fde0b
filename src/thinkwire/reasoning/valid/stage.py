"""Hold a choice's calls and JSON until they have been checked, while long strings stream."""

from thinkwire.core.events import Delta, Json, ReplyRepair, Usage
from thinkwire.core.fold import Choice, Fold
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage
from thinkwire.reasoning.valid.contract import Contract
from thinkwire.reasoning.valid.convert import JsonStream
from thinkwire.reasoning.valid.draft import Draft, arguments_of, name_of, problem_with

# What has been sent can no longer be corrected. So streaming starts at a string of this length, which is
# longer where there is a schema that the rest may still break.
_LONG_STRING, _LONG_STRING_IF_STRICT = 48, 256


class Validation(Stage):
    """From the first call or JSON text on, deltas wait in their order. A valid reply then goes on unchanged.

    An invalid one loses its unsent calls, held text and finish, and is left in `invalid` for the turn.
    """

    def __init__(
        self, repaired: set[ReplyRepair], choice: Separator, contract: Contract, *, stream: bool
    ) -> None:
        super().__init__(repaired)
        self._choice, self._contract = choice, contract
        self.invalid: Draft | None = None
        self._queue: list[Delta] = []
        self._fold = Fold()
        self._holds_text = contract.holds_text
        is_json = contract.wants_json and not contract.needs_call
        self._answer = JsonStream(contract.answer_place()) if is_json else None
        # The calls whose arguments are being read, by index, and the index of the latest call.
        self._arguments: dict[int, JsonStream] = {}
        self._latest = -1
        # How many calls the client has had the start of, and how many of those were whole and valid.
        self._sent_calls = self._checked_calls = 0
        self._sent_json: list[str] = []
        self._has_sent_text = False
        # The value that the client is getting as it comes, and the arguments that the fold has yet to get.
        self._flowing: JsonStream | None = None
        self._passed: list[str] = []
        self._may_stream, self._overdue = stream, False

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        if not (delta.calls or delta.finish or self._queue or self._arguments):
            if not delta.answer or (self._has_sent_text and not self._holds_text):
                return out.append(delta)
            if not (self._holds_text and (self._sent_json or delta.answer.strip())):
                self._has_sent_text |= not delta.answer.isspace()
                return out.append(delta)
        if self._flowing:
            if not delta.finish and self._passes(self._flowing, delta):
                return out.append(delta)
            if self._passed:
                self._add_arguments(self._latest, "".join(self._passed))
            self._flowing, self._passed = None, []
        if delta.answer or delta.thinking or delta.details:
            self._close_ended_calls()
        if self._answer and delta.answer:
            delta.answer = self._answer.feed(delta.answer)
        self._queue.append(delta)
        for piece in delta.calls or ():
            self._take(piece)
        if delta.finish:
            return self._end(delta, out)
        self.holding = self._may_stream and not self._overdue
        return self._stream(out) if self._may_stream else None

    def passes_thinking(self, text: str) -> bool:
        return not (self._queue or self._arguments)

    def stop_holding(self, out: list[Delta]) -> None:
        if self.holding:
            self._overdue, self.holding = True, False
            self._stream(out)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        """Deltas are left only if the call broke off. A tool call that was never checked stays back."""
        self._close_answer()
        self._take_back(calls_from=self._sent_calls, text=False)
        self._release(out)

    @property
    def _calls(self) -> dict[int, Json]:
        return (self._fold.choices.get(0) or Choice()).calls

    def _passes(self, stream: JsonStream, delta: Delta) -> bool:
        """The fast path, for a delta that only goes on with a string which is being sent."""
        if stream is self._answer:
            text, kept = "" if delta.calls else delta.answer, self._sent_json
        elif delta.calls and len(delta.calls) == 1 and delta.calls[0]["index"] == self._latest:
            function = delta.calls[0].get("function") or {}
            text, kept = (
                "" if delta.answer or "name" in function else function.get("arguments", ""),
                self._passed,
            )
        else:
            return False
        if passes := bool(text) and stream.passes(text):
            kept.append(text)
        return passes

    def _add_arguments(self, index: int, text: str) -> None:
        self._fold.add_output([Delta(calls=[{"index": index, "function": {"arguments": text}}])])

    def _take(self, piece: Json) -> None:
        index, function = piece["index"], piece.get("function")
        if (call := self._calls.get(index)) is None:
            self._close_answer()
            self._close_ended_calls()
            self._latest, self._overdue = index, False
        if function and function.get("arguments"):
            if index not in self._arguments and not (call and arguments_of(call)):
                name = name_of(piece) or name_of(call or {})
                self._arguments[index] = JsonStream(self._contract.arguments_place(name))
            if stream := self._arguments.get(index):
                function["arguments"] = stream.feed(function["arguments"])
        self._fold.add_output([Delta(calls=[piece])])

    def _close_answer(self) -> None:
        """Put the end of the JSON answer, which its stream has kept back, where it was."""
        stream, self._answer = self._answer, None
        if stream and (rest := self._finish(stream) + stream.trailing):
            last = next((one for one in reversed(self._queue) if one.answer), None) or self._new_first()
            last.answer += rest

    def _close_ended_calls(self) -> None:
        """An upstream may interleave its calls, so one that is still open stays so."""
        for index in [index for index, stream in self._arguments.items() if stream.has_ended]:
            self._close_call(index)

    def _close_call(self, index: int) -> None:
        stream = self._arguments.pop(index)
        rest, trailing = self._finish(stream), stream.trailing
        self._add_arguments(index, rest + trailing)
        # Text that ran into a call which has been sent becomes further calls, or an error.
        if not (trailing.strip() and index < self._sent_calls):
            rest += trailing
        queued = (one for delta in reversed(self._queue) for one in reversed(delta.calls or ()))
        if last := next((one for one in queued if one["index"] == index and "function" in one), None):
            last["function"]["arguments"] = last["function"].get("arguments", "") + rest
        else:
            self._new_first().calls = [{"index": index, "function": {"arguments": rest}}]

    def _finish(self, stream: JsonStream) -> str:
        rest = stream.finish()
        if stream.converted:
            self.repaired.add("argument_types")
        return rest

    def _new_first(self) -> Delta:
        self._queue.insert(0, delta := Delta(self._choice.choice))
        return delta

    def _stream(self, out: list[Delta]) -> None:
        """Release what is held if it is long or overdue. A value that has ended waits to be checked."""
        stream, calls = self._answer or self._arguments.get(self._latest), self._calls
        if stream and not stream.is_open:
            return
        if not self._overdue:
            if not stream or stream.longest_string < _LONG_STRING:
                return
            is_strict = not calls or self._contract.is_strict(name_of(calls[self._latest]))
            if is_strict and stream.longest_string < _LONG_STRING_IF_STRICT:
                return
        if calls and not self._may_send(is_open=bool(stream)):
            self._may_stream = self.holding = False
            return
        texts = [one.answer for one in self._queue if one.answer]
        self._sent_json += texts if self._answer else ()
        self._has_sent_text = self._has_sent_text or any(map(str.strip, texts))
        self._sent_calls, self._flowing = len(calls), stream
        self._release(out)

    def _may_send(self, *, is_open: bool) -> bool:
        """Whether the calls so far are valid, as far as they have been written."""
        contract, calls = self._contract, self._calls
        name, whole = name_of(latest := calls[self._latest]), len(calls)
        if contract.forbids(name) or contract.is_unknown(name) or (whole > 1 and not contract.parallel):
            return False
        whole -= is_open or not arguments_of(latest)
        unchecked = [*calls.values()][self._checked_calls : whole] if self._checked_calls < whole else ()
        self._checked_calls = whole
        return not any(problem_with(call, 0, contract) for call in unchecked)

    def _end(self, last: Delta, out: list[Delta]) -> None:
        choice, contract, finish = self._choice, self._contract, last.finish
        if not (self._fold.choices or self._holds_text or contract.needs_call or choice.broken_markup):
            return self._release(out)
        self._close_answer()
        for index in [*self._arguments]:
            self._close_call(index)
        text = "".join(one.answer for one in self._queue)
        draft = Draft(
            choice.choice,
            answer=text if self._holds_text else "",
            calls=[*self._calls.values()],
            sent_calls=self._sent_calls,
            has_sent_text=self._has_sent_text or (not self._holds_text and bool(text.strip())),
            broken_markup=choice.broken_markup,
            sent_json="".join(self._sent_json),
        )
        # A reply that a limit, a filter or the client's stop string ended, or a refusal, is not corrected.
        is_final = finish not in ("stop", "tool_calls") or bool(choice.stop_reason) or choice.refused
        changed = draft.settle(contract, self.repaired, is_final=is_final)
        problem = None if is_final else draft.problem(contract)
        if problem or changed:
            last.finish = None
            # The end of an invalid call stays back, so that the client has no whole JSON to act on.
            is_lost = problem and draft.was_sent(problem)
            self._take_back(calls_from=0 if is_lost else self._sent_calls, text=self._holds_text)
        if problem:
            self.invalid = draft
        elif changed:
            ending = (
                draft.finish() if finish in ("stop", "tool_calls") else Delta(draft.choice, finish=finish)
            )
            self._queue += *draft.deltas(), ending
        return self._release(out)

    def _take_back(self, *, calls_from: int, text: bool) -> None:
        for delta in self._queue:
            delta.answer = "" if text else delta.answer
            delta.calls = [one for one in delta.calls or () if one["index"] < calls_from] or None

    def _release(self, out: list[Delta]) -> None:
        out += self._queue
        self._queue, self.holding = [], False
