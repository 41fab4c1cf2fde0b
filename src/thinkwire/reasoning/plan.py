"""Plan the first call of a request: all that can be decided before it is sent."""

from functools import lru_cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from thinkwire.core.errors import bad_field
from thinkwire.core.jsontext import merged, without
from thinkwire.core.request import Notes, Request
from thinkwire.profiles.dialect import Continuation
from thinkwire.profiles.format import Format
from thinkwire.reasoning.cap import limits as capping
from thinkwire.reasoning.cap.limits import ThinkingLimits
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.request.apply import repaired
from thinkwire.reasoning.request.native_tools import with_native_tools
from thinkwire.reasoning.request.tool_choice import without_tools
from thinkwire.reasoning.request.turns import with_instruction
from thinkwire.reasoning.start import Start, find_start
from thinkwire.reasoning.switch import translate, wants_thinking, will_think
from thinkwire.reasoning.valid.contract import Contract

# When to send a grammar (a response format or a forced tool) that might also constrain the thinking. "try"
# sends it and checks that the model still thinks. "later" sends it only with the call for the answer.
Grammar = Literal["now", "try", "later"]


class Prefill(Struct, frozen=True):
    """The start of the model's turn, which thinkwire writes: an open block, or a closed one and an answer."""

    method: Continuation
    thinking: str = ""
    answer: str = ""
    closed: bool = True


class CallPlan(Struct, kw_only=True):
    """One call to an upstream: its request, how its output starts, and its limits."""

    model: ModelProfile
    # The client's request before translation to the upstream's dialect. Later calls are planned from it.
    original: Request
    # The translated request. Its notes say which fields were ignored or adapted.
    request: Request
    start: Start
    limits: ThinkingLimits
    # What the reply is checked against, if the request says anything of it.
    contract: Contract | None = None
    stream: bool = False
    grammar: Grammar = "now"
    prefill: Prefill | None = None
    # This call is for the answer, after the thinking of an earlier call was ended.
    after_thinking: bool = False
    # Fields that thinkwire added and can do without, and those that are left out because they were refused.
    optional: set[str] = set()
    refused: frozenset[str] = frozenset()

    @property
    def needs_opener(self) -> bool:
        """Thinking was asked for, and the model is sure to think only in a block that is opened for it."""
        model = self.model
        wanted = model.abilities.needs_opener and wants_thinking(self.original.control)
        return wanted and not (self.after_thinking or model.client_prefill(self.request))

    @property
    def can_cut(self) -> bool:
        """Whether the model may think in this call, and an answer could be had after a cut."""
        may_think = not self.after_thinking and self.original.control.enabled is not False
        return may_think and capping.can_cut(self.model.dialect, self.model.abilities)

    @property
    def recovers_calls(self) -> bool:
        """Whether a tool call that the engine leaves as text becomes a call."""
        request = self.original
        return request.may_call and request.repair and not (self.grammar == "later" and request.forces_tool)

    @property
    def methods(self) -> list[Continuation]:
        return self.model.continuation_methods(self.original)

    @property
    def resumed_thinking(self) -> str:
        """The thinking of earlier calls that this call resumes."""
        return self.prefill.thinking if self.prefill and not self.prefill.closed else ""

    @property
    def format(self) -> Format:
        """The format that the output is read in."""
        # A tool-call marker ends the thinking only if tools are offered and no later stage parses text calls.
        ends_thinking = bool(self.request.fields.get("tools")) and not self.recovers_calls
        return reading_format(self.model.format, ends_thinking, self.request.control.exclude)


@lru_cache(256)
def reading_format(format: Format, tool_markers: bool, hidden: bool) -> Format:
    """Adjust a format to one call. Hidden thinking cannot stay inline, where it would reach the client."""
    return replace(
        format, tool_markers=format.tool_markers * tool_markers, inline=format.inline and not hidden
    )


def plan(request: Request, model: ModelProfile) -> CallPlan:
    """Plan the first call. `request` is not modified."""
    notes = Notes(set(request.notes.ignored), set(request.notes.adapted), set(request.notes.unverified))
    control = replace(request.control, names=dict(request.control.names))
    repair = request.repair and model.options.repair is not False
    model = model.with_tools if request.may_call else model
    request, abilities = replace(request, control=control, notes=notes, repair=repair), model.abilities
    request = with_native_tools(request, model.dialect)
    contract = _contract(request, model)
    capping.check_reserve(request)
    capping.apply_zero_budget(request, model.options, model.dialect)
    request = repaired(request, model)
    if abilities.needs_opener and control.enabled is None and (control.max_seconds or control.answer_reserve):
        control.enabled = True
    if sampling := model.options.sampling:
        thinks = control.enabled is not False and (wants_thinking(control) or abilities.by_default)
        chosen = sampling.thinking if thinks and abilities.thinks is not False else sampling.non_thinking
        request = request.with_default_fields(chosen)

    # A model with no switch is kept from thinking by a prefill of an empty, closed block.
    unswitchable = bool(abilities.thinks and abilities.off is None)
    continues = unswitchable and bool(model.continuation_methods(request))
    skips = continues and control.enabled is False
    probes = bool(control.early_stop or control.holdout or model.options.early_stop) and _can_probe(
        request, model
    )
    limits = capping.resolve_limits(
        request, model.options, model.dialect, abilities, skips=skips, probes=probes
    )
    if skips:
        start = Start(skips_thinking=True)
        return CallPlan(
            model=model, original=request, request=request, start=start, limits=limits, contract=contract
        )
    if limits.tokens and unswitchable and not continues:
        # A cut would need the model to be asked again, and it would then think again. The engine's own budget
        # is the better choice.
        capping.delegate_budget(limits, request, model.dialect, watches=model.dialect.shows_thinking)
    return thinking_call(request, model, limits, contract, _grammar(request, model))


def thinking_call(
    original: Request,
    model: ModelProfile,
    limits: ThinkingLimits,
    contract: Contract | None,
    grammar: Grammar,
) -> CallPlan:
    """The call in which the model may think."""
    request = original
    if grammar == "later":
        # The tools stay, so that the prompt is the one that the second call will have.
        fields = without(request.fields, "response_format")
        request = replace(request, fields=fields | ({"tool_choice": "none"} if request.forces_tool else {}))
    call = translated_call(original, request, model, limits)
    refuse_if_strict(call)
    call.contract = contract
    call.grammar, call.stream = grammar, call.stream or grammar == "later"
    return call


def with_prompt(call: CallPlan, prompt: str | None) -> CallPlan:
    """Update the plan with how the rendered prompt ends: inside a block, after a closed one, or neither."""
    if prompt is None:
        return call
    model, start = call.model, call.start
    closed = prompt.rstrip().endswith(model.format.closers)
    start = replace(
        start,
        opened=model.format.opened_by(prompt),
        answers_only=start.answers_only or (closed and not call.needs_opener),
        # A tag such as `/think` in the messages has overridden the switch that turns thinking off.
        skips_thinking=bool(start.tag) and start.answers_only and model.facts.off_closes and not closed,
    )
    return replace(call, start=start)


def for_each_choice(call: CallPlan) -> list[CallPlan]:
    """Give each choice its own call if it may be cut, since closing a call ends all of its choices."""
    choices = call.original.choices
    if choices == 1 or not (call.model.dialect.one_choice or call.limits.explicit or call.grammar != "now"):
        return [call]
    return [
        replace(call, original=for_one_choice(call.original, at), request=for_one_choice(call.request, at))
        for at in range(choices)
    ]


def without_early_stop(call: CallPlan) -> CallPlan:
    """Turn early stop off, for an engine that cannot resume paused thinking."""
    control = call.original.control
    call.request.notes.ignored |= {control.name("early_stop")} if control.early_stop else set()
    refuse_if_strict(call)
    return replace(call, limits=replace(call.limits, early_stop=False))


def without_fields(call: CallPlan, refused: frozenset[str]) -> CallPlan:
    """The call without these of its optional fields."""
    native = call.limits.native and call.model.dialect.budget_field not in refused
    return replace(call, refused=call.refused | refused, limits=replace(call.limits, native=native))


def translated_call(
    original: Request, request: Request, model: ModelProfile, limits: ThinkingLimits
) -> CallPlan:
    """Plan the call that sends this request in the upstream's own dialect."""
    dialect, control, fields = model.dialect, request.control, request.fields
    if limits.stops:
        request.notes.adapted |= {"stop"} & {*dialect.refuses}
        fields = without(fields, "stop")
    if request.tools_in_prompt:
        fields = without_tools(fields)
    if model.options.keep_thinking:
        fields = merged(dialect.keep_thinking, fields)
    request = replace(request, fields=fields)
    translated = translate(request, dialect, model.abilities)
    request.fields = fields = translated.fields
    if dialect.switch_words and (control.enabled is False or wants_thinking(control)):
        words = dialect.switch_words[control.enabled is False]
        request.messages = with_instruction(request.messages, words, first=True)
    # Logprobs and token ids reveal excluded thinking, and only in a stream can the thinking's be removed.
    reveals_thinking = control.exclude and any(fields.get(key) for key in ("logprobs", "return_token_ids"))
    only_streamed = dialect.always_streams or (
        dialect.thinks_only_streamed and translated.thinking is not False
    )
    return CallPlan(
        model=model,
        original=original,
        request=request,
        start=find_start(request, model, translated.thinking),
        limits=limits,
        stream=request.stream or limits.watched or reveals_thinking or only_streamed,
        optional=translated.optional,
        refused=model.facts.refused,
    )


def _contract(request: Request, model: ModelProfile) -> Contract | None:
    if not (request.repair and (request.fields.get("tools") or request.wants_json)):
        return None
    # The answer's text may have the thinking in it, or be only the rest of what the client began.
    only_json = model.split and not (model.format.inline or model.client_prefill(request))
    return Contract(request, checks_answer=only_json)


def _can_probe(request: Request, model: ModelProfile) -> bool:
    """Whether early stop can apply. It needs a reply that the model is free in, and that may span calls."""
    fields = request.fields
    wants_tokens = fields.get("logprobs") or fields.get("return_token_ids")
    unfit = model.format.inline or not model.split or model.client_prefill(request)
    # A probe's call has to be checked, which is one of the repairs.
    structured = request.constrained or (request.may_call and not request.repair)
    return not (structured or wants_tokens or unfit) and bool(model.continuation_methods(request))


def _grammar(request: Request, model: ModelProfile) -> Grammar:
    control, abilities, dialect = request.control, model.abilities, model.dialect
    thinks = (
        request.constrained
        and abilities.thinks
        and control.enabled is not False
        and will_think(control, abilities)
    )
    if not thinks:
        return "now"
    if model.options.think_before_schema is not None:
        return "later" if model.options.think_before_schema and capping.can_cut(dialect, abilities) else "now"
    if abilities.needs_opener and wants_thinking(control) and dialect.continuations:
        return "later"
    # An engine that parses the thinking also knows to start its grammar after it.
    return "try" if dialect.continuations and model.facts.has_routes and not dialect.splits else "now"


def refuse_if_strict(call: CallPlan) -> None:
    if call.model.options.strict and (ignored := call.request.notes.ignored):
        problem = f"cannot be obeyed by {call.request.model!r}, and the gateway is set to be strict"
        raise bad_field(min(ignored), problem)


def for_one_choice(request: Request, index: int) -> Request:
    fields = {key: value for key, value in request.fields.items() if key != "n"}
    if type(fields.get("seed")) is int:
        fields["seed"] += index  # With one seed, every choice would be the same.
    return replace(request, choices=1, fields=fields)
