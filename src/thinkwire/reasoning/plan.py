"""Decide all that can be decided of a request before it is sent. Nothing downstream decides these again."""

from collections.abc import Iterator
from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, merged
from thinkwire.core.request import Control, Notes, Request
from thinkwire.profiles.dialect import Continuation
from thinkwire.profiles.format import Format
from thinkwire.reasoning.cap import limits as capping
from thinkwire.reasoning.cap.ask_again import with_notes
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.carry.history import take_thinking, text_of
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.prompt import outline, says_off, switch_tags, template_input
from thinkwire.reasoning.request.apply import repaired
from thinkwire.reasoning.request.turns import with_instruction
from thinkwire.reasoning.switch import asking_fields, translate, wants_thinking, will_think

# With a grammar that may bind the thinking too: "try" sends it and sees, and "later" keeps it for the answer.
Grammar = Literal["now", "try", "later"]
_CLIENT_PREFILL = ("continue_final_message", "add_generation_prompt")


class Prefill(Struct, frozen=True):
    """The start of the model's turn, written for it: a block, and after a closed one the answer's start."""

    method: Continuation
    thinking: str = ""
    answer: str = ""
    closed: bool = True


class CallPlan(Struct, kw_only=True):
    """One call to an upstream, and how to read its reply."""

    model: ModelProfile
    # With its control settled, but not yet spelled. Later calls are planned from this.
    asked: Request
    # As the upstream is to get it. Its notes say what was ignored or adapted.
    request: Request
    limits: ThinkingLimits
    stream: bool = False
    grammar: Grammar = "now"
    prefill: Prefill | None = None
    # Whether the model will think, and whether the prompt ends inside a block. None is unknown.
    thinks: bool | None = None
    opened: bool | None = None
    # What to render in order to learn that, and whether `with_prompt` needs it before the call.
    prompt_query: Json | None = None
    needs_prompt: bool = False
    # That is the request itself, and not a short one of its shape, whose prompt could be remembered.
    own_prompt: bool = False
    # What to take for granted where the prompt cannot be seen.
    likely_opened: bool = False
    # A tag in the messages may switch the thinking off.
    may_be_off: bool = False
    # Thinking was asked for, and comes only in a block that is open.
    needs_opener: bool = False
    # There is to be no thinking, so the turn starts with the call for the answer.
    skips_thinking: bool = False
    # The model is not to think, and whether that is because this call follows its thinking.
    answers_only: bool = False
    after_thinking: bool = False
    # A call that the engine leaves as text becomes a call.
    recovers_calls: bool = False
    # False where there would be no way to an answer after a cut.
    can_cut: bool = False
    # Fields of thinkwire's that the reply can do without, and those that are left out for being refused.
    optional: set[str] = set()
    refused: frozenset[str] = frozenset()

    @property
    def methods(self) -> list[Continuation]:
        return self.model.continuation_methods(self.asked)

    @property
    def begun(self) -> str:
        """The thinking that this call goes on from."""
        return self.prefill.thinking if self.prefill and not self.prefill.closed else ""

    @property
    def format(self) -> Format:
        """The format that the output is read in."""
        # A call's marker ends no thinking where no call can come, or where whole calls are looked for.
        ends_thinking = bool(self.request.fields.get("tools")) and not self.recovers_calls
        return reading_format(self.model.format, ends_thinking, self.request.control.exclude)


@lru_cache(256)
def reading_format(format: Format, tool_markers: bool, hidden: bool) -> Format:
    """Thinking that stays in the answer could not be hidden."""
    return replace(
        format, tool_markers=format.tool_markers * tool_markers, inline=format.inline and not hidden
    )


def plan(request: Request, model: ModelProfile) -> CallPlan:
    """The first call. `request` is left as it is."""
    notes = Notes(set(request.notes.ignored), set(request.notes.adapted), set(request.notes.unverified))
    control = replace(request.control, names=dict(request.control.names))
    repair = request.repair and model.options.repair is not False
    model = model.with_tools if _may_call(request) else model
    request, can = replace(request, control=control, notes=notes, repair=repair), model.abilities
    request = repaired(request, model)
    capping.check_reserve(request)
    capping.apply_zero_budget(request, model.options, model.dialect)
    if can.needs_opener and control.enabled is None and (control.max_seconds or control.answer_reserve):
        control.enabled = True
    if sampling := model.options.sampling:
        thinks = control.enabled is not False and (wants_thinking(control) or can.by_default)
        chosen = sampling.thinking if thinks and can.thinks is not False else sampling.non_thinking
        request = request.with_default_fields(chosen)

    # A model that has no switch can still be handed a block that is already closed.
    unswitchable = bool(can.thinks and can.off is None)
    continues = unswitchable and bool(model.continuation_methods(request))
    skips = continues and control.enabled is False
    probes = bool(control.early_stop or control.holdout or model.options.early_stop) and _can_probe(
        request, model
    )
    limits = capping.settle(request, model.options, model.dialect, can, skips=skips, probes=probes)
    if skips:
        return CallPlan(model=model, asked=request, request=request, limits=limits, skips_thinking=True)
    if limits.tokens and unswitchable and not continues:
        # Asked again, the model would think again. The engine's own close is then the better one.
        capping.hand_over(limits, request, model.dialect, watches=model.dialect.shows_thinking)
    return thinking_call(request, model, limits, _grammar(request, model))


def thinking_call(asked: Request, model: ModelProfile, limits: ThinkingLimits, grammar: Grammar) -> CallPlan:
    """The call in which the model may think."""
    request, control, can = asked, asked.control, model.abilities
    if grammar == "later":
        # The tools stay, so that the prompt is the one that the second call will have.
        fields = _without(request.fields, "response_format")
        request = replace(request, fields=fields | ({"tool_choice": "none"} if request.forces_tool else {}))
    call = _call(asked, request, model, limits)
    _refuse_if_strict(call)
    call.grammar, call.stream = grammar, call.stream or grammar == "later"
    call.can_cut = control.enabled is not False and capping.can_cut(model.dialect, can)
    call.needs_opener = can.needs_opener and wants_thinking(control) and not model.client_prefill(request)
    return call


def with_prompt(call: CallPlan, prompt: str | None) -> CallPlan:
    """The plan, now that `prompt_query` has been rendered."""
    if prompt is None:
        return call
    model = call.model
    closed = prompt.rstrip().endswith(model.format.closers)
    # A tag in the messages can outrank the switch.
    overruled = call.own_prompt and call.answers_only and model.facts.off_closes and not closed
    return replace(
        call,
        opened=model.format.opened_by(prompt),
        answers_only=call.answers_only or (closed and not call.needs_opener),
        skips_thinking=overruled and not call.after_thinking,
    )


def for_each_choice(call: CallPlan) -> list[CallPlan]:
    """A call can only be cancelled whole, so a choice that may be cut needs its own."""
    choices = call.asked.choices
    if choices == 1 or not (call.model.dialect.one_choice or call.limits.explicit or call.grammar != "now"):
        return [call]
    return [
        replace(call, asked=_one_choice(call.asked, at), request=_one_choice(call.request, at))
        for at in range(choices)
    ]


def opening_calls(call: CallPlan) -> Iterator[CallPlan]:
    """The call itself. Where its block has to be opened for the model, each method to do so comes first."""
    if call.needs_opener and not (call.opened or call.prefill):
        for method in () if call.request.constrained else call.model.continuation_methods(call.request):
            yield replace(call, prefill=Prefill(method, closed=False), opened=True)
        # No method has worked, so the model may not think.
        call.request.notes.ignored |= asking_fields(call.request.control)
        _refuse_if_strict(call)
    yield call


def answer_calls(first: CallPlan, index: int, thinking: str, max_tokens: int | None) -> list[CallPlan]:
    """The ways to an answer after this thinking, best first: continue the turn, or ask again."""
    model, request = first.model, _one_choice(first.asked, index)
    request = request.with_max_tokens(max_tokens) if max_tokens else request
    methods: list[Continuation | None] = [*model.continuation_methods(request)]
    switch_is_enough = model.abilities.off is not None and not model.abilities.needs_opener
    methods.insert(0 if switch_is_enough and not thinking else len(methods), None)
    if last := model.client_prefill(request):
        # Where the client itself began the block, its words become the start of the thinking.
        bare, begun = take_thinking(last, (model.format,))
        if not text_of(bare.get("content")).strip():
            fields, thinking = _without(request.fields, *_CLIENT_PREFILL), begun.text + thinking
            request = replace(request, messages=request.messages[:-1], fields=fields)
    return [answer_call(request, model, thinking, method, first.limits) for method in methods]


def answer_call(
    request: Request, model: ModelProfile, thinking: str, method: Continuation | None, first: ThinkingLimits
) -> CallPlan:
    """With no `way`, the model is asked again, with thinking off and its thinking as context."""
    # A continuation keeps the switch and the effort, which are part of the prompt that the engine has cached.
    off = model.dialect.off if isinstance(model.dialect.off, dict) else {}
    control = (
        replace(request.control, budget=None)
        if method
        else Control(enabled=False, as_sent=off, respelled=True)
    )
    request = replace(request, control=control, notes=Notes())
    # After a closed block, stop strings can go upstream again: there is no thinking left for them to end.
    own_stops = capping.must_match_stops(request, model.dialect, thinking=True) or not method
    limits = ThinkingLimits(stops=first.stops, shows_stop=first.shows_stop) if own_stops else ThinkingLimits()
    call = _call(request, request, model, limits)
    call.stream = call.after_thinking = True
    if method:
        call.prefill, call.opened, call.answers_only = Prefill(method, thinking), False, True
        call.needs_prompt = False
    else:
        call.request = replace(call.request, messages=with_notes(request.messages, thinking))
    return call


def without_early_stop(call: CallPlan) -> CallPlan:
    """The call, after it was found that its thinking could not go on after a pause."""
    control = call.asked.control
    call.request.notes.ignored |= {control.name("early_stop")} if control.early_stop else set()
    _refuse_if_strict(call)
    return replace(call, limits=replace(call.limits, early_stop=False))


def without_fields(call: CallPlan, refused: frozenset[str]) -> CallPlan:
    """The call without these of its optional fields."""
    native = call.limits.native and call.model.dialect.budget_field not in refused
    return replace(call, refused=call.refused | refused, limits=replace(call.limits, native=native))


def _call(asked: Request, request: Request, model: ModelProfile, limits: ThinkingLimits) -> CallPlan:
    dialect, control, fields = model.dialect, request.control, request.fields
    if limits.stops:
        request.notes.adapted |= {"stop"} & {*dialect.refuses}
        fields = _without(fields, "stop")
    if model.options.keep_thinking:
        fields = merged(dialect.keep_thinking, fields)
    request = replace(request, fields=fields)
    spelled = translate(request, dialect, model.abilities)
    request.fields = fields = spelled.fields
    if dialect.switch_words and (control.enabled is False or wants_thinking(control)):
        words = dialect.switch_words[control.enabled is False]
        request.messages = with_instruction(request.messages, words, first=True)
    # In a whole reply, these could not be cut down to the answer's part.
    spells_it_out = control.exclude and any(fields.get(key) for key in ("logprobs", "return_token_ids"))
    only_streamed = dialect.always_streams or (dialect.thinks_only_streamed and spelled.thinking is not False)
    call = CallPlan(
        model=model,
        asked=asked,
        request=request,
        limits=limits,
        stream=request.stream or limits.watched or spells_it_out or only_streamed,
        thinks=spelled.thinking,
        answers_only=spelled.thinking is False and control.enabled is False,
        optional=spelled.optional,
        refused=model.facts.refused,
        recovers_calls=request.repair and _may_call(request),
    )
    _find_start(call)
    return call


def _find_start(call: CallPlan) -> None:
    """Say whether the output will start inside the block, or else what to render in order to see that."""
    model, request = call.model, call.request
    format, configured = model.format, model.options.opened
    if (last := model.client_prefill(request)) and isinstance(last.get("content"), str):
        call.opened = format.opened_by(last["content"])
    elif configured is not None:
        call.opened = configured and (request.control.enabled is not False or format.switch is None)
    elif model.facts.format_name is None:
        call.opened = False
    else:
        tags, after_tool = switch_tags(request), dig(request.messages[-1:], "0.role") == "tool"
        call.may_be_off = says_off(tags)
        call.likely_opened = not call.may_be_off and (
            format.default_opened(request.control.enabled)
            or (format.opened_after_tool and after_tool and bool(call.thinks or request.control.enabled))
        )
        if model.facts.renders:
            call.own_prompt = bool(tags)
            call.prompt_query = template_input(request) if tags else outline(request)
            # An engine that always splits needs it only for the count, and may load a model to render it.
            call.needs_prompt = not model.dialect.splits
    if request.messages and request.messages[-1].get("role") == "assistant" and not call.opened:
        begun = text_of(request.messages[-1].get("content"))
        call.answers_only |= any(closer in begun for closer in format.closers)


def _can_probe(request: Request, model: ModelProfile) -> bool:
    """A call or a schema is no short answer, and a reply of several calls has no one list of logprobs."""
    fields = request.fields
    spelled_out = fields.get("logprobs") or fields.get("return_token_ids")
    unfit = model.format.inline or not model.split or model.client_prefill(request)
    structured = _may_call(request) or request.constrained
    return not (structured or spelled_out or unfit) and bool(model.continuation_methods(request))


def _may_call(request: Request) -> bool:
    return bool(request.fields.get("tools")) and request.fields.get("tool_choice") != "none"


def _grammar(request: Request, model: ModelProfile) -> Grammar:
    control, can, dialect = request.control, model.abilities, model.dialect
    thinks = request.constrained and can.thinks and control.enabled is not False and will_think(control, can)
    if not thinks:
        return "now"
    if model.options.think_before_schema is not None:
        return "later" if model.options.think_before_schema and capping.can_cut(dialect, can) else "now"
    if can.needs_opener and wants_thinking(control) and dialect.continuations:
        return "later"
    # An engine that parses the thinking also knows to start its grammar after it.
    return "try" if dialect.continuations and model.facts.has_routes and not dialect.splits else "now"


def _refuse_if_strict(call: CallPlan) -> None:
    if call.model.options.strict and (ignored := call.request.notes.ignored):
        problem = f"cannot be obeyed by {call.request.model!r}, and the gateway is set to be strict"
        raise bad_field(min(ignored), problem)


def _one_choice(request: Request, index: int) -> Request:
    fields = _without(request.fields, "n")
    if type(fields.get("seed")) is int:
        fields["seed"] += index  # With one seed, every choice would be the same.
    return replace(request, choices=1, fields=fields)


def _without(fields: Json, *keys: str) -> Json:
    return {key: value for key, value in fields.items() if key not in keys}
