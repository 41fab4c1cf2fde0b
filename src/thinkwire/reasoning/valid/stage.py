"""Hold a choice's calls and JSON until they have been checked, while long strings stream."""

from thinkwire.core.errors import ApiError, upstream_fault
from thinkwire.core.events import Delta, Json, ReplyRepair, Usage
from thinkwire.core.fold import Choice, Fold
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.separate.separator import Separator
from thinkwire.reasoning.stage import Stage
from thinkwire.reasoning.valid.contract import Contract
from thinkwire.reasoning.valid.convert import JsonStream
from thinkwire.reasoning.valid.draft import Draft, Problem, name_of, new_call, objects_in, problem_with

# What has been sent can no longer be corrected. So streaming starts at a string of this length, which is
# longer where there is a schema that the rest may still break.
_LONG_STRING, _LONG_STRING_IF_STRICT = 48, 256


def invalid_output(upstream: str, problem: Problem) -> ApiError:
    message = f"gave a reply that breaks the request, and that could not be corrected: {problem.message}"
    return upstream_fault(upstream, message, "invalid_output")


class Validation(Stage):
    """From the first call or JSON text on, deltas wait in their order. A valid reply then goes on unchanged.

    An invalid one loses its calls, its held text and its finish, and is left in `invalid` for the turn to
    correct. If the client has already had the invalid part, the reply ends in an error.
    """

    def __init__(
        self, repaired: set[ReplyRepair], choice: Separator, plan: CallPlan, contract: Contract
    ) -> None:
        super().__init__(repaired)
        self._choice, self._plan, self._contract = choice, plan, contract
        self.invalid: Draft | None = None
        self._queue: list[Delta] = []
        self._fold = Fold()
        # Text is held where it has to be JSON, or where it may stand in place of a call that is required.
        self._holds_text = contract.wants_json or contract.needs_call
        self._answer = JsonStream(contract.answer_place()) if contract.wants_json else None
        # The last call that has begun.
        self._call: JsonStream | None = None
        self._index, self._name = -1, ""
        self._run_together: list[Json] = []
        self._sent_calls, self._has_sent_text, self._has_sent_json = 0, False, False
        self._may_stream, self._overdue = plan.original.stream, False

    def feed(self, delta: Delta, out: list[Delta]) -> None:
        if not (self._queue or delta.calls or delta.finish or (delta.answer and self._is_held(delta.answer))):
            if delta.answer and not self._has_sent_text:
                self._has_sent_text = not delta.answer.isspace()
            return out.append(delta)
        if self._answer and delta.answer:
            delta.answer = self._answer.feed(delta.answer)
        self._queue.append(delta)
        self._fold.add_output([Delta(answer=delta.answer)])
        for piece in delta.calls or ():
            self._take(piece)
        if delta.finish:
            return self._end(delta, out)
        self.holding = not self._overdue
        return self._stream(out) if self._may_stream else None

    def passes_thinking(self, text: str) -> bool:
        return not self._queue

    def stop_holding(self, out: list[Delta]) -> None:
        if self.holding:
            self._overdue, self.holding = True, False
            self._stream(out)

    def flush(self, out: list[Delta], usage: Usage | None) -> None:
        self._finish_streams()
        self._release(out)

    @property
    def _written(self) -> Choice:
        return self._fold.choices.get(0) or Choice()

    def _is_held(self, text: str) -> bool:
        # Some formats leave their thinking in the answer's text.
        return self._holds_text and self._choice.answered and (self._has_sent_json or not text.isspace())

    def _take(self, piece: Json) -> None:
        function = piece.get("function")
        if piece["index"] > self._index:
            self._finish_streams()
            self._index, self._name = piece["index"], name_of(piece)
            self._call = JsonStream(self._contract.arguments_place(self._name))
        if self._call and piece["index"] == self._index and function and function.get("arguments"):
            function["arguments"] = self._call.feed(function["arguments"])
        self._fold.add_output([Delta(calls=[piece])])

    def _finish_streams(self) -> None:
        """Put the end of the JSON answer, and of the last call's arguments, where they were."""
        answer, call, self._answer, self._call = self._answer, self._call, None, None
        if any(stream and stream.converted for stream in (answer, call)):
            self.repaired.add("argument_types")
        if answer and (rest := answer.finish() + "".join(answer.trailing)):
            self._fold.add_output([Delta(answer=rest)])
            last = next((one for one in reversed(self._queue) if one.answer), None) or self._new_first()
            last.answer += rest
        if call:
            self._finish_call(call.finish(), "".join(call.trailing))

    def _finish_call(self, rest: str, trailing: str) -> None:
        # A call that has been sent cannot be parted later, so what ran into it becomes further calls now.
        others = objects_in(trailing, self._contract, self._name) if self._index < self._sent_calls else None
        piece: Json = {"index": self._index, "function": {"arguments": rest if others else rest + trailing}}
        if not piece["function"]["arguments"]:
            return
        self._fold.add_output([Delta(calls=[piece])])
        queued = (one for delta in reversed(self._queue) for one in reversed(delta.calls or ()))
        if last := next((one for one in queued if one["index"] == self._index and "function" in one), None):
            last["function"]["arguments"] = (
                last["function"].get("arguments", "") + piece["function"]["arguments"]
            )
        else:
            self._new_first().calls = [piece]
        self._run_together += [new_call(self._name, one) for one in others or ()]

    def _new_first(self) -> Delta:
        self._queue.insert(0, delta := Delta(self._choice.choice))
        return delta

    def _stream(self, out: list[Delta]) -> None:
        """Release what is held if it is long or overdue, and nothing in it is known to be wrong."""
        contract, stream = self._contract, self._call or self._answer
        is_strict = not self._call or contract.is_strict(self._name)
        is_long = stream and stream.longest_string >= (_LONG_STRING_IF_STRICT if is_strict else _LONG_STRING)
        if not (is_long or self._overdue):
            return
        if self._call and self._sent_calls <= self._index:
            *earlier, _ = self._written.calls.values()
            is_wrong = contract.forbids(self._name) or contract.is_unknown(self._name)
            if is_wrong or (earlier and not contract.parallel) or self._any_wrong(earlier):
                self._may_stream = False
                return
            self._sent_calls = len(earlier) + 1
        self._has_sent_json |= bool(self._answer)
        self._has_sent_text |= any(one.answer.strip() for one in self._queue)
        self._release(out)

    def _any_wrong(self, calls: list[Json]) -> bool:
        unsent = calls[max(self._sent_calls - 1, 0) :]
        return any(problem_with(call, 0, self._contract) for call in unsent)

    def _end(self, last: Delta, out: list[Delta]) -> None:
        self._finish_streams()
        choice, contract = self._choice, self._contract
        # A reply that a limit, a filter or the client's stop string ended, or a refusal, is what it is.
        if last.finish not in ("stop", "tool_calls") or choice.stop_reason == "stop_string" or choice.refused:
            return self._release(out)
        held_text = "".join(one.answer for one in self._queue)
        calls = [*self._written.calls.values(), *self._run_together]
        answer = "".join(self._written.answer) if self._has_sent_json else held_text
        draft = Draft(
            choice.choice, answer, calls, self._sent_calls, self._has_sent_text, choice.broken_markup
        )
        changed = draft.settle(contract, self.repaired) or bool(self._run_together)
        problem, draft.answer = draft.problem(contract), held_text
        if problem and self._was_sent(problem):
            self._queue = []
            raise invalid_output(self._plan.model.upstream, problem)
        if problem or changed:
            self._take_back_unsent(last)
            self.invalid = draft if problem else None
            self._queue += () if problem else (*draft.deltas(), draft.finish())
        return self._release(out)

    def _was_sent(self, problem: Problem) -> bool:
        if problem.redo == "answer":
            return self._has_sent_json
        return problem.at < self._sent_calls

    def _take_back_unsent(self, last: Delta) -> None:
        last.finish = None
        for delta in self._queue:
            delta.answer = ""
            delta.calls = [one for one in delta.calls or () if one["index"] < self._sent_calls] or None

    def _release(self, out: list[Delta]) -> None:
        out += self._queue
        self._queue, self.holding = [], False
