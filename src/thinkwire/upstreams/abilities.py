"""Find out what a model can be told about its thinking."""

from thinkwire.core.events import Json
from thinkwire.core.jsontext import nested
from thinkwire.core.request import Control
from thinkwire.reasoning.switch import Abilities, template_switch
from thinkwire.upstreams.model import Model


async def abilities(model: Model, control: Control) -> Abilities:
    """A template is only rendered for what the caller asked about."""
    asked = control.enabled is not None, bool(control.effort)
    if (known := model.abilities.get(key := (model.thinks, *asked))) is None:
        known = model.abilities[key] = await _find(model, *asked)
    return known


async def _find(model: Model, about_switch: bool, about_effort: bool) -> Abilities:
    dialect = model.dialect
    format = model.format if model.format_name else None
    on, off = (patch if isinstance(patch, dict) else None for patch in (dialect.on, dialect.off))
    by_default = dialect.thinking in ("on", "always") or (
        dialect.thinking == "unknown" and (format is None or format.thinks_by_default)
    )
    if dialect.template_switch:
        on, off = template_switch(format, True), template_switch(format, False)
        reads_it = await _changes_prompt(model, on, off) if about_switch else None
        if reads_it is None:
            reads_it = format is None or format.switch is not None
        if not (reads_it or model.stand_in or model.thinks is False):
            on, off = None, None

    has_effort = bool(dialect.effort_field and dialect.efforts)
    if has_effort and dialect.effort_by_template and about_effort:
        levels = (nested(dialect.effort_field, dialect.efforts[at]) for at in (0, -1))
        known = format is not None and bool(
            format.headers or format.paired or format.switch == "reasoning_effort"
        )
        # Ollama loads a model in order to render its prompt, which takes too long to wait for.
        has_effort = known or (dialect.template_switch and bool(await _changes_prompt(model, *levels)))
    needs_opener = model.options.open_block
    if needs_opener is None:
        unswitched = on is None and not by_default and bool(dialect.continuations)
        needs_opener = (
            format is not None and dialect.thinking == "unknown" and (format.needs_opener or unswitched)
        )
    return Abilities(
        thinks=model.thinks,
        by_default=by_default,
        on=on,
        off=off,
        has_effort=has_effort,
        needs_opener=needs_opener and not model.stand_in,
        bare_closer=not model.format.before_closer,
    )


async def _changes_prompt(model: Model, one: Json, other: Json) -> bool | None:
    prompts = [await model.prompt(one), await model.prompt(other)]
    return None if None in prompts else prompts[0] != prompts[1]
