"""Adapt one request to what its upstream refused. Other requests to that model are not affected."""

from msgspec import Struct
from msgspec.structs import replace

from thinkwire.core.errors import Failure
from thinkwire.core.jsontext import without
from thinkwire.core.request import Notes, Request
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.plan import CallPlan, without_fields
from thinkwire.reasoning.request.apply import may_repair, repaired
from thinkwire.reasoning.request.last_summary import with_shorter_results
from thinkwire.reasoning.request.native_tools import with_native_tools
from thinkwire.reasoning.request.turns import with_question_text

_MIND_THE_FORMAT = "Your last tool call could not be parsed. Write each call exactly in the required format."


class Refusals(Struct):
    """What the upstream has refused during one reply, and that reply's later calls therefore leave out."""

    client_fields: frozenset[str] = frozenset()
    own_fields: frozenset[str] = frozenset()
    signed_thinking: bool = False
    tool_parser: bool = False
    # How many calls of the model's the upstream could not parse.
    malformed_calls: int = 0
    # The highest `max_tokens` that the upstream accepts, or 0 to send none.
    max_tokens: int | None = None

    def add_fields(self, failure: Failure) -> None:
        self.client_fields |= failure.client_fields
        self.own_fields |= failure.own_fields

    def left_out_of(self, call: CallPlan) -> CallPlan:
        request, adapted = call.request, call.request.notes.adapted
        if self.signed_thinking:
            adapted.add("reasoning_details")
            messages = [without(message, "reasoning_details") for message in request.messages]
            request = replace(request, messages=messages, without_signatures=True)
        if self.client_fields:
            adapted |= self.client_fields
            known = {key: value for key, value in request.fields.items() if key not in self.client_fields}
            request = replace(request, fields=known)
        if self.tool_parser:
            # The tools are still in the prompt, and the calls come as text.
            adapted.add("tool_choice=none")
            fields = call.model.dialect.keep_special_tokens | request.fields | {"tool_choice": "none"}
            request = replace(request, fields=fields)
        if self.malformed_calls:
            adapted.add("call_repeated")
        if self.malformed_calls > 1:
            # At a low temperature, the same prompt would only give the same call again.
            request = replace(request, messages=with_question_text(request.messages, _MIND_THE_FORMAT))
        if self.max_tokens is not None:
            request = request.with_max_tokens(self.max_tokens)
        call = call if request is call.request else replace(call, request=request)
        return without_fields(call, self.own_fields) if self.own_fields else call


def repaired_after(failure: Failure, request: Request, model: ModelProfile) -> Request | None:
    """The request to plan next, or None if no repair would change it."""
    if not may_repair(request, model):
        return None
    if failure.kind == "limit_too_high":
        return _with_lower_limit(request, failure.max_tokens)
    if failure.kind == "context_overflow":
        return with_shorter_results(request, failure)
    for repairs in failure.repairs:
        if not request.refused.issuperset(repairs):
            again = replace(request, refused=request.refused.union(repairs))
            before, after = (
                repaired(with_native_tools(replace(one, notes=Notes()), model.dialect), model)
                for one in (request, again)
            )
            if (before.messages, before.fields) != (after.messages, after.fields):
                return again
    return None


def _with_lower_limit(request: Request, most: int) -> Request:
    """Lower `max_tokens`. Clients often send a constant that does not fit the context beside the prompt."""
    notes = replace(request.notes, adapted=request.notes.adapted | {f"max_tokens={most or 'unlimited'}"})
    control = request.control
    if most and control.answer_reserve:
        control = replace(control, answer_reserve=min(control.answer_reserve, most // 2))
    return replace(request.with_max_tokens(most), notes=notes, control=control)
