"""Probe a request with tools: let the model write what it would do now, and see whether that can stand."""

import json
import math
from contextlib import suppress

from msgspec.structs import replace

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, ReplyRepair
from thinkwire.core.jsontext import decode_json
from thinkwire.reasoning.cap.answer import HeldAnswerReader
from thinkwire.reasoning.continuations import answer_call
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.save.probes import logprobs_of
from thinkwire.reasoning.save.rule import Probe
from thinkwire.reasoning.tool_calls.text_calls import before_made_up_result
from thinkwire.reasoning.valid.contract import Contract
from thinkwire.reasoning.valid.draft import arguments_of, name_of
from thinkwire.reasoning.valid.schemas import Validators

# A longer reply, such as a file that is being written, costs more to probe than a stop would save.
STEP_TOKENS = 128


class StepProbeReader(HeldAnswerReader):
    """Keeps a probe's reply, and takes out the logprobs, which the client has not asked for."""

    def __init__(self, plan: CallPlan) -> None:
        self.repaired: set[ReplyRepair] = set()
        super().__init__(plan, self.repaired)
        self.logprobs: list[tuple[str, float]] = []

    def feed(self, deltas: list[Delta]) -> list[Delta]:
        for fields in filter(None, (delta.choice_fields for delta in deltas)):
            self.logprobs += logprobs_of(fields)
            fields.pop("logprobs", None)
        return super().feed(deltas)


def step_probe_calls(first: CallPlan, thinking: str) -> list[CallPlan]:
    """The calls for the reply after this thinking, with the client's own sampling and `tool_choice`.

    They have no closing phrase, since one that speaks of an answer or of a call would decide the matter. They
    do not stream, since llama.cpp then refuses logprobs beside tools, and a tool parser may swallow some.
    """
    request = first.original.with_max_tokens(STEP_TOKENS).with_default_fields({"max_tokens": STEP_TOKENS})
    fields = {key: value for key, value in request.fields.items() if key not in ("stream", "stream_options")}
    request = replace(request, fields=fields | {"logprobs": True})
    thinking = before_made_up_result(first, thinking)
    calls = (answer_call(request, first.model, thinking, method, first.limits) for method in first.methods)
    return [replace(call, contract=first.contract, stream=False) for call in calls]


def read_step_probe(at: int, reader: StepProbeReader) -> Probe:
    """The probe's answer is its calls, or else its words. It has none if the reply could not be sent."""
    written, contract = reader.written, reader.plan.contract
    assert contract
    if written.finish == "length":
        return Probe(at, too_long=True)
    calls = [_normal_form(call, contract) for call in written.calls.values()]
    if written.finish not in ("stop", "tool_calls") or reader.invalid_drafts() or not all(calls):
        return Probe(at)
    answer = json.dumps(calls, sort_keys=True) if calls else " ".join("".join(written.answer).split())
    first_tool = next(map(name_of, written.calls.values()), None)
    return Probe(at, answer or None, confidence(reader.logprobs, first_tool))


def confidence(logprobs: list[tuple[str, float]], tool: str | None) -> float:
    """The probability of the least likely token up to the tool's name, where the model decides what to do.

    Agreement is not enough. Words can begin in many ways and a call in only one, so a model that is cut short
    makes the same needless call each time, although it thinks words more likely.
    """
    text, least = "", 0.0
    for token, logprob in logprobs:
        text, least = text + token, min(least, logprob)
        if tool and tool in text:
            return math.exp(least)
    # Without the name among the tokens, the engine has left some out.
    return math.exp(least) if logprobs and not tool else 0


def _normal_form(call: Json, contract: Contract) -> Json | None:
    """None unless the arguments fit the tool's schema, strict or not. More thinking might complete them."""
    name = name_of(call)
    with suppress(ApiError, KeyError, ValueError):
        arguments = decode_json((arguments_of(call) or "{}").encode())
        if not Validators().compile(contract.schemas[name], name).error_in(arguments):
            return {name: arguments}
    return None
