"""A choice's answer and calls as the model wrote them, and what in them breaks the contract."""

import re
from typing import Literal

from msgspec import Struct

from thinkwire.core.errors import ApiError, upstream_fault
from thinkwire.core.events import Delta, Json, ReplyRepair
from thinkwire.core.ids import random_hex
from thinkwire.core.jsontext import dig
from thinkwire.reasoning.valid.contract import Contract
from thinkwire.reasoning.valid.convert import JsonStream

_MAX_PARTED, _NAME_CHARS = 64, 128
_SIDE_BY_SIDE = re.compile(r"\}\s*\{")


class Problem(Struct, frozen=True):
    """`redo` is what has to be written again: one call's `arguments`, a `call` of any allowed tool, the JSON
    `answer`, or the whole `reply`, in which the model is free to call a tool or not.
    """

    redo: Literal["arguments", "call", "answer", "reply"]
    message: str
    repair: ReplyRepair
    # The place of the call that it is about.
    at: int = 0
    # The client can deal with it, so the reply goes out as it is if it cannot be corrected.
    is_minor: bool = False

    def as_error(self, upstream: str) -> ApiError:
        problem = f"gave a reply that breaks the request, and that could not be corrected: {self.message}"
        return upstream_fault(upstream, problem, "invalid_output")


class Draft(Struct):
    """`answer` is the text that the client has not had. It has had the first `sent_calls` of the calls."""

    choice: int
    answer: str
    calls: list[Json]
    sent_calls: int = 0
    has_sent_text: bool = False
    # The turn ended in markup for a call that cannot be read.
    broken_markup: str = ""
    # The start of the JSON answer, which the client has had.
    sent_json: str = ""

    def settle(self, contract: Contract, repaired: set[ReplyRepair], *, is_final: bool = False) -> bool:
        """Part calls that ran together, and drop those that the request forbids. True if anything changed.

        A draft that `is_final` will not be corrected.
        """
        calls = [
            one
            for at, call in enumerate(self.calls)
            for one in _parted(call, contract, is_sent=at < self.sent_calls)
        ]
        if calls != self.calls:
            repaired.add("tool_arguments")
        kept = [call for call in calls if not contract.forbids(name_of(call))]
        if not contract.parallel:
            kept = ([call for call in kept if not contract.is_unknown(name_of(call))] or kept)[:1]
        # With nothing else in the reply, a forbidden call stays, as the problem to correct.
        if len(kept) < len(calls) and (kept or is_final or self.has_sent_text or self.answer.strip()):
            repaired.add("tool_choice")
            calls = kept
        changed, self.calls = calls != self.calls, calls
        return changed

    def problem(self, contract: Contract) -> Problem | None:
        if self.calls:
            problems = (problem_with(call, at, contract) for at, call in enumerate(self.calls))
            return min(filter(None, problems), key=lambda one: one.is_minor, default=None)
        if contract.needs_call:
            return Problem("call", "it calls no tool, and one must be called", "tool_choice")
        if self.broken_markup:
            return Problem("reply", "its tool call cannot be read, or names no tool on offer", "tool_call")
        if contract.wants_json and (error := contract.error_in_answer(self.sent_json + self.answer)):
            return Problem("answer", f"the answer is invalid: {error}", "schema")
        return None

    def was_sent(self, problem: Problem) -> bool:
        """Whether the client has had the start of the invalid part, which then cannot be corrected."""
        return bool(self.sent_json) if problem.redo == "answer" else problem.at < self.sent_calls

    def deltas(self) -> list[Delta]:
        """All that the client has not had, but for the finish."""
        deltas = [Delta(self.choice, answer=self.answer)] if self.answer else []
        for index, call in enumerate(self.calls[self.sent_calls :], self.sent_calls):
            deltas.append(Delta(self.choice, calls=[call | {"index": index}]))
        return deltas

    def finish(self) -> Delta:
        return Delta(self.choice, finish="tool_calls" if self.calls else "stop")


def problem_with(call: Json, at: int, contract: Contract) -> Problem | None:
    name = name_of(call)
    redo: Literal["call", "reply"] = "call" if contract.needs_call else "reply"
    if contract.forbids(name):
        return Problem(redo, f"it calls `{name}`, which may not be called now", "tool_choice", at)
    if "function" not in call:
        return None
    error = contract.error_in_arguments(name, arguments_of(call) or "{}")
    if contract.is_unknown(name):
        is_minor = not (contract.is_binding or error)
        return Problem(redo, f"there is no tool `{name[:_NAME_CHARS]}`", "tool_name", at, is_minor)
    return (
        Problem("arguments", f"the arguments of `{name}` are invalid: {error}", "schema", at)
        if error
        else None
    )


def name_of(call: Json) -> str:
    return str(dig(call, "function.name") or "")


def arguments_of(call: Json) -> str:
    return str(dig(call, "function.arguments") or "")


def new_call(name: str, arguments: str) -> Json:
    return {
        "id": f"call_{random_hex(12)}",
        "type": "function",
        "function": {"name": name, "arguments": arguments},
    }


def with_arguments(call: Json, arguments: str) -> Json:
    return call | {"function": call["function"] | {"arguments": arguments}}


def _objects_in(text: str, contract: Contract, name: str) -> list[str] | None:
    """The objects that stand side by side in the text, converted. None if it holds anything else."""
    objects = list[str]()
    while text := text.strip():
        stream = JsonStream(contract.arguments_place(name))
        objects.append(stream.feed(text) + stream.finish())
        if not (text.startswith("{") and objects[-1].endswith("}")) or len(objects) > _MAX_PARTED:
            return None
        text = stream.trailing
    return objects


def _parted(call: Json, contract: Contract, *, is_sent: bool) -> list[Json]:
    text, name = arguments_of(call), name_of(call)
    if not _SIDE_BY_SIDE.search(text):
        return [call]
    if len(objects := _objects_in(text, contract, name) or ()) < 2:
        return [call]
    # Some providers send an empty object before the real one, or the same one twice.
    first, *others = dict.fromkeys(objects if is_sent else [one for one in objects if one != "{}"] or objects)
    return [with_arguments(call, first), *(new_call(name, one) for one in others)]
