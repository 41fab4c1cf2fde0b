"""Translate the caller's thinking controls, and the rest of the request, into one upstream's dialect."""

from typing import get_args

from msgspec import Struct

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, merged, nested, without
from thinkwire.core.request import Control, Effort, Notes, Request
from thinkwire.profiles.dialect import Dialect
from thinkwire.profiles.format import Format

_SCALE = get_args(Effort)


class Abilities(Struct, kw_only=True):
    """The thinking controls that one model supports, from its dialect and from its chat template."""

    # Whether the model can think. None means unknown.
    thinks: bool | None
    by_default: bool
    # Whether `by_default` is reliable. On an engine, its flags or a system prompt can make any model think.
    default_is_sure: bool = True
    on: Json | None
    off: Json | None
    has_effort: bool
    efforts: tuple[Effort, ...] = ()
    # The switch is not enough: the model is sure to think only in a block that is opened for it.
    needs_opener: bool = False
    # The format has no text before its closer, so an engine's own budget ends a block as the model would.
    bare_closer: bool = False


class Translation(Struct, kw_only=True):
    """A request's fields as one upstream wants them."""

    fields: Json
    # Whether the model will think. None means unknown.
    thinking: bool | None
    # Fields that thinkwire added, and that can be left out if the upstream refuses them.
    optional: set[str] = set()


def template_switch(format: Format | None, value: bool) -> Json:
    if format is None or format.switch is None:
        return {"chat_template_kwargs": {"enable_thinking": value}}
    return {"chat_template_kwargs": {format.switch: format.switch_on if value else format.switch_off}}


def nearest_effort(effort: Effort, offered: tuple[Effort, ...]) -> Effort:
    """The offered effort that is nearest to `effort`. A tie goes to the higher one."""
    return min(offered, key=lambda one: (abs(_SCALE.index(one) - _SCALE.index(effort)), -_SCALE.index(one)))


def translate(request: Request, dialect: Dialect, abilities: Abilities) -> Translation:
    control, notes = request.control, request.notes
    fields = merged(dialect.defaults, request.fields) if dialect.defaults else request.fields
    if dialect.account_fields:
        fields = fields | request.account_fields
    else:
        notes.adapted.update(request.account_fields)
    if control.off_by_api_rule and abilities.thinks is not False and abilities.off is not None:
        notes.adapted.add("thinking=off")
    if dialect.controls_as_sent:
        notes.unverified |= {control.names[one] for one in ("enabled", "effort") if one in control.names}
        result = Translation(fields=merged(fields, control.as_sent), thinking=None)
        if control.respelled:
            result.optional = set(control.as_sent)  # The client did not send these.
    else:
        forced_needs_off = dialect.forced_tool == "thinking_off" and request.forces_tool
        if forced_needs_off and abilities.off is not None and control.enabled is not False:
            if wants_thinking(control) or abilities.by_default:
                notes.adapted.add("thinking=off")
            notes.ignored |= {control.names[one] for one in ("enabled", "effort") if one in control.names}
            control = Control(enabled=False)
        result = _switched(fields, control, dialect, abilities, notes)
    _fit_to_dialect(result, request, dialect)
    return result


def wants_thinking(control: Control) -> bool:
    by_effort = control.effort and control.effort_asks
    return bool(control.enabled or by_effort or (control.budget and "budget" in control.names))


def will_think(control: Control, abilities: Abilities) -> bool | None:
    """Whether the model will think once these controls are applied. None means unknown."""
    if abilities.thinks is False or (control.enabled is False and abilities.off is not None):
        return False
    if control.enabled is not False and wants_thinking(control):
        switched_on = (
            abilities.on is not None or abilities.needs_opener or (control.effort and abilities.has_effort)
        )
        return True if switched_on or abilities.by_default else None
    if abilities.by_default:
        return abilities.thinks
    return False if abilities.thinks and abilities.default_is_sure else None


def asking_fields(control: Control) -> set[str]:
    """The client's names for the fields that ask for thinking."""
    return {control.names[one] for one in ("enabled", "effort", "budget") if one in control.names}


def _switched(
    fields: Json, control: Control, dialect: Dialect, abilities: Abilities, notes: Notes
) -> Translation:
    if abilities.thinks is False:
        if wants_thinking(control):
            notes.ignored |= asking_fields(control)
        # The model may have been misjudged, and a template ignores a switch that it does not read.
        harmless = abilities.off if control.enabled is False and dialect.template_switch else None
        return Translation(fields=merged(fields, harmless or {}), thinking=False)

    patch: Json = {}
    optional = set()
    thinking = will_think(control, abilities)
    if control.enabled is False:
        if abilities.off is not None:
            patch = abilities.off
        else:
            notes.ignored |= {control.names["enabled"]} if "enabled" in control.names else set()
            if dialect.effort_field and dialect.efforts and abilities.has_effort:
                patch = nested(dialect.effort_field, nearest_effort("minimal", abilities.efforts))
    elif wants_thinking(control):
        patch = _without_callers_switch(abilities.on or {}, fields)
        if thinking is None and "enabled" in control.names:
            notes.ignored.add(control.names["enabled"])

    budget = control.budget if dialect.budget_field and thinking is not False else None
    if budget is not None:
        patch = patch if dialect.with_budget is None else dialect.with_budget
        patch = merged(patch, nested(dialect.budget_field, min(budget, dialect.budget_range[1])))
        optional = set() if dialect.budget_holds else {dialect.budget_field}
    if control.effort:
        blocked = budget is not None and not dialect.effort_with_budget
        if dialect.effort_field and dialect.efforts and not blocked:
            level = nearest_effort(control.effort, abilities.efforts)
            if abilities.has_effort:  # The template reads the effort, so a switch of that name has to agree.
                patch = without(patch, "chat_template_kwargs.reasoning_effort")
            patch = merged(patch, nested(dialect.effort_field, level))
            if level != control.effort and abilities.has_effort and "effort" in control.names:
                notes.adapted.add(f"{control.name('effort')}={level}")
        if (blocked or not abilities.has_effort) and "effort" in control.names:
            notes.ignored.add(control.names["effort"])
    if budget is not None and not dialect.effort_with_budget and dialect.effort_field:
        patch = without(patch, dialect.effort_field)

    if control.leftovers:
        fields = merged(
            fields, {key: one for key, one in control.leftovers.items() if _writes_into(dialect, key)}
        )
    return Translation(fields=merged(fields, patch), thinking=thinking, optional=optional)


def _without_callers_switch(switch: Json, fields: Json) -> Json:
    """Leave out a non-boolean template switch, such as a budget, if the caller has set its own value."""
    callers = fields.get("chat_template_kwargs") or {}
    for key, value in switch.get("chat_template_kwargs", {}).items():
        if type(value) is not bool and callers.get(key):
            switch = without(switch, f"chat_template_kwargs.{key}")
    return switch


def _writes_into(dialect: Dialect, key: str) -> bool:
    patches = (dialect.on, dialect.off, dialect.with_budget)
    paths = (dialect.effort_field, dialect.budget_field)
    return any(isinstance(patch, dict) and key in patch for patch in patches) or any(
        path.startswith(f"{key}.") for path in paths
    )


def _fit_to_dialect(result: Translation, request: Request, dialect: Dialect) -> None:
    fields, adapted = result.fields, request.notes.adapted
    thinks = result.thinking is not False
    conflicting = tuple(
        name for name, other in dialect.refuses_beside.items() if fields.get(other) is not None
    )
    for name in dialect.refused(thinking=thinks) + conflicting:
        if dig(fields, name) is not None:
            adapted.add(name)
        fields = without(fields, name)
    for old, new in dialect.renames.items():
        if fields.get(old) is not None:
            adapted.add(f"{old}={new}")
            fields = {new: fields[old]} | without(fields, old)
    if (
        request.forces_tool
        and dialect.forced_tool != "works"
        and (thinks or dialect.forced_tool == "refused")
    ):
        adapted.add("tool_choice=auto")
        name = dig(fields, "tool_choice.function.name")
        only = [tool for tool in fields.get("tools") or () if dig(tool, "function.name") == name]
        trims = name and only and not dialect.binds_thinking
        fields = fields | {"tool_choice": "auto"} | ({"tools": only} if trims else {})
    if thinks and dialect.thinks_only_streamed and not request.stream:
        adapted.add("stream")
    result.fields = fields
