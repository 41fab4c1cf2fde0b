"""Plan the calls in which thinkwire writes the start of the model's turn: an open block, or a closed one."""

from collections.abc import Iterator

from msgspec.structs import replace

from thinkwire.core.request import Control, Notes, Request
from thinkwire.profiles.dialect import Continuation
from thinkwire.reasoning.cap.ask_again import with_notes
from thinkwire.reasoning.cap.limits import ThinkingLimits, must_match_stops
from thinkwire.reasoning.carry.history import take_thinking, text_of
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.plan import CallPlan, Prefill, for_one_choice, refuse_if_strict, translated_call
from thinkwire.reasoning.switch import asking_fields

_CLIENT_PREFILL = ("continue_final_message", "add_generation_prompt")


def in_open_block(call: CallPlan, method: Continuation, thinking: str = "") -> CallPlan:
    """The call, with the model's turn begun as an open block that holds this thinking."""
    return replace(
        call, prefill=Prefill(method, thinking, closed=False), start=replace(call.start, opened=True)
    )


def opening_calls(call: CallPlan) -> Iterator[CallPlan]:
    """One candidate for each method that opens the block, if that is needed, and then the call as it is."""
    if call.needs_opener and not (call.start.opened or call.prefill):
        for method in () if call.request.constrained else call.model.continuation_methods(call.request):
            yield in_open_block(call, method)
        # No method has worked, so the model may not think.
        call.request.notes.ignored |= asking_fields(call.request.control)
        refuse_if_strict(call)
    yield call


def answer_calls(first: CallPlan, index: int, thinking: str, max_tokens: int | None) -> list[CallPlan]:
    """The calls that can get an answer after this thinking, best first: continue the turn, or ask again."""
    model, request = first.model, for_one_choice(first.original, index)
    request = request.with_max_tokens(max_tokens) if max_tokens else request
    methods: list[Continuation | None] = [*model.continuation_methods(request)]
    switch_is_enough = model.abilities.off is not None and not model.abilities.needs_opener
    methods.insert(0 if switch_is_enough and not thinking else len(methods), None)
    if last := model.client_prefill(request):
        # Where the client itself began the block, its words become the start of the thinking.
        bare, begun = take_thinking(last, (model.format,))
        if not text_of(bare.get("content")).strip():
            fields = {key: value for key, value in request.fields.items() if key not in _CLIENT_PREFILL}
            thinking = begun.text + thinking
            request = replace(request, messages=request.messages[:-1], fields=fields)
    calls = (answer_call(request, model, thinking, method, first.limits) for method in methods)
    return [replace(call, contract=first.contract) for call in calls]


def answer_call(
    request: Request, model: ModelProfile, thinking: str, method: Continuation | None, first: ThinkingLimits
) -> CallPlan:
    """The call for an answer. With no `method` it asks again, with thinking off and the thinking as notes."""
    # A continuation keeps the switch and the effort, which are part of the prompt that the engine has cached.
    off = model.dialect.off if isinstance(model.dialect.off, dict) else {}
    control = (
        replace(request.control, budget=None)
        if method
        else Control(enabled=False, as_sent=off, respelled=True)
    )
    request = replace(request, control=control, notes=Notes())
    # After a closed block, stop strings can go upstream again: there is no thinking left for them to end.
    own_stops = must_match_stops(request, model.dialect, thinking=True) or not method
    limits = ThinkingLimits(stops=first.stops, shows_stop=first.shows_stop) if own_stops else ThinkingLimits()
    call = translated_call(request, request, model, limits)
    call.stream = call.after_thinking = True
    if method:
        call.prefill, call.start.opened, call.start.answers_only = Prefill(method, thinking), False, True
    else:
        call.request = replace(call.request, messages=with_notes(request.messages, thinking))
    return call
