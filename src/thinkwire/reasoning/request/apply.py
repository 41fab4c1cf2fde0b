"""Apply the repairs that a request needs on one model, and report them as adapted."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.request import Repair, Request
from thinkwire.profiles.repairs import CallIds
from thinkwire.profiles.tool_syntaxes import TOOL_SYNTAXES, is_closed_model
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.prompt import says_off, switch_tags
from thinkwire.reasoning.request import as_text, calls, turns
from thinkwire.reasoning.request.attachments import ATTACHMENT_REPAIRS, with_notes_for
from thinkwire.reasoning.request.call_ids import ID_RULES, IdRule, with_ids
from thinkwire.reasoning.request.faults import find_faults
from thinkwire.reasoning.request.json_output import with_format_in_prompt
from thinkwire.reasoning.request.loose_schemas import with_loose_schemas
from thinkwire.reasoning.request.schema_subset import with_fitted_schemas, without_strict_tools
from thinkwire.reasoning.request.tool_choice import (
    with_choice_in_prompt,
    with_supported_choice,
    without_tools,
)

# The repairs that translating into each wire protocol always needs.
_WIRE_IDS: dict[str, CallIds] = {"messages": "anthropic", "responses": "up_to_64"}
_WIRE_REPAIRS: dict[str, tuple[Repair, ...]] = {
    "chat": (),
    "messages": ("call_ids", "broken_arguments", "audio", "no_user"),
    "responses": ("call_ids",),
}
_PREFILL_FIELDS = ("continue_final_message", "add_generation_prompt")


def may_repair(request: Request, model: ModelProfile) -> bool:
    return request.repair and model.options.repair is not False


def repairs_for(request: Request, model: ModelProfile) -> frozenset[Repair]:
    """Those that the model is known to need, and those that its upstream has asked for by a refusal."""
    repairs = model.repairs | request.refused if may_repair(request, model) else frozenset[Repair]()
    if "tools_as_text" in repairs:
        # A closed model's text never becomes a call.
        if model.dialect.closed_models or (is_closed_model(model.name) and not model.facts.renders):
            repairs -= {"tools_as_text"}
        else:
            repairs |= {"calls_as_text", "results_as_text", "allowed_tools", "named_tool", "tool_choice"}
    if "calls_as_text" in repairs or "results_as_text" in repairs:
        repairs |= {"named_results"}
    if "thinking_as_text" in repairs and _thinking_is_off(request):
        repairs -= {"thinking_as_text"}
    if may_repair(request, model) and (last := model.client_prefill(request)) and not _is_continuable(last):
        repairs |= {"last_turn", "unpaired_calls"}
    if request.native_api not in (None, model.dialect.wire):
        repairs |= {"unknown_content"}
    return repairs.union(_WIRE_REPAIRS[model.dialect.wire])


def _thinking_is_off(request: Request) -> bool:
    """The template then gives each earlier turn an empty block. A system message outranks the switch."""
    system = [one for one in request.messages[:1] if one.get("role") == "system"]
    tags = switch_tags(replace(request, messages=system))
    return says_off(tags) if tags else request.control.enabled is False


def _is_continuable(turn: Json) -> bool:
    """llama.cpp garbles its prompt for a turn that is empty, and drops the calls of one that has some."""
    return not turn.get("tool_calls") and any(map(turn.get, ("content", "reasoning", "reasoning_content")))


def repaired(request: Request, model: ModelProfile) -> Request:
    """Return the repaired request, or the same object if it needs nothing. Its notes change in place."""
    is_plain = request.is_one_question and type(request.messages[0].get("content")) is str
    if is_plain and not (request.refused or "tools" in request.fields or "response_format" in request.fields):
        return request
    repairs = repairs_for(request, model)
    if not (repairs or model.dialect.schema_subset):
        return request
    request = _with_usable_messages(request, repairs)
    if "empty_tools" in repairs:
        request = _without_empty_tools(request)
    if "tools" in request.fields:
        request = _with_usable_tools(request, model, repairs)
    # A schema that is told in words need not be fitted to a grammar.
    request = with_format_in_prompt(request, model.dialect, repairs)
    messages, ids = request.messages, _id_rule(request, model)
    if faults := find_faults(messages, repairs, ids):
        left = set(repairs)
        for name, fix in _fixes(model, ids).items():
            left.discard(name)
            if name in faults:
                messages = fix(messages)
                request.notes.adapted.add(name)
                # One repair can leave work for a later one.
                faults = find_faults(messages, left, ids)
        request = replace(request, messages=messages)
    if "strict_tools" in repairs:
        request = without_strict_tools(request)
    request = with_loose_schemas(request, repairs)
    if model.dialect.schema_subset and may_repair(request, model):
        request, sendable = with_fitted_schemas(request)
        if not sendable:
            request = with_format_in_prompt(request, model.dialect, {"json_schema", "json_object"})
    return request


def _with_usable_messages(request: Request, repairs: frozenset[Repair]) -> Request:
    """These repairs come first, since others add text to the last user message."""
    messages, fields, adapted = request.messages, request.fields, request.notes.adapted
    if not repairs.isdisjoint(ATTACHMENT_REPAIRS):
        messages = with_notes_for(messages, repairs, adapted)
    if "last_turn" in repairs and (ended := turns.without_prefill(messages)) is not messages:
        adapted.add("last_turn")
        messages, fields = ended, {key: one for key, one in fields.items() if key not in _PREFILL_FIELDS}
    if "no_user" in repairs and (asked := turns.with_a_user(messages)) is not messages:
        adapted.add("no_user")
        messages = asked
    return request if messages is request.messages else replace(request, messages=messages, fields=fields)


def _without_empty_tools(request: Request) -> Request:
    """A choice that forces a call cannot be met with no tool, and is left for the upstream to refuse."""
    fields = request.fields
    if fields.get("tools") or request.forces_tool or len(kept := without_tools(fields)) == len(fields):
        return request
    request.notes.adapted.add("empty_tools")
    return replace(request, fields=kept)


def _with_usable_tools(request: Request, model: ModelProfile, repairs: frozenset[Repair]) -> Request:
    request = with_choice_in_prompt(request, repairs, hides_choice=model.dialect.grammar and request.repair)
    request = with_supported_choice(request, repairs)
    if "tools_as_text" in repairs:
        return as_text.with_tools_as_text(request, TOOL_SYNTAXES[model.facts.history_syntax])
    if "call_instruction" in repairs:
        return as_text.with_call_instruction(request, model.facts.call_instruction)
    return request


def _fixes(model: ModelProfile, ids: IdRule) -> dict[Repair, Callable[[list[Json]], list[Json]]]:
    """Each repair's function, in the order in which they are applied."""
    return {
        "developer_role": turns.developer_as_system,
        "broken_arguments": calls.with_whole_arguments,
        "empty_turn": turns.without_empty_turns,
        "empty_fields": turns.without_empty_fields,
        "unpaired_calls": calls.paired,
        "late_system": turns.one_system,
        "call_ids": partial(with_ids, rule=ids),
        "thinking_as_text": partial(as_text.thinking_as_text, format=model.format),
        "named_results": partial(as_text.named_results, form=model.history_form),
        "calls_as_text": partial(as_text.calls_as_text, syntax=TOOL_SYNTAXES[model.facts.history_syntax]),
        "results_as_text": as_text.results_as_text,
        "alternation": turns.alternating,
    }


def _id_rule(request: Request, model: ModelProfile) -> IdRule:
    family = model.family.call_ids
    if "call_ids" in request.refused:
        # Mistral's ids are within every other provider's rule.
        return ID_RULES[family or "mistral"]
    dialect = model.dialect
    return ID_RULES[_WIRE_IDS.get(dialect.wire) or dialect.call_ids or family or "mistral"]
