"""Find out the facts about a model from its name and its engine's own routes."""

import asyncio
import dataclasses
import time
from collections.abc import Callable
from typing import get_args

from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.jsontext import nested
from thinkwire.core.request import Effort, Repair
from thinkwire.profiles.detect import detect_format
from thinkwire.profiles.format import Format
from thinkwire.profiles.template import read_template
from thinkwire.profiles.tool_syntaxes import detect_tool_syntax
from thinkwire.reasoning.model import UNKNOWN_FORMAT, Facts
from thinkwire.reasoning.prompt import SAMPLE_TOOLS
from thinkwire.reasoning.switch import template_switch
from thinkwire.upstreams.continuation import broken_methods
from thinkwire.upstreams.model import Model
from thinkwire.upstreams.upstream import FACTS_TTL_SECONDS

# By the engines' name for a kind of input, the repair for a model that lacks it.
_INPUTS: dict[str, Repair] = {"vision": "images", "audio": "audio"}


async def inspect(model: Model, find_format: Callable[[str], Format], context_window: int | None) -> None:
    """Give the model's profile its facts."""
    profile, routes = model.profile, model.routes
    source, capable, taken = await asyncio.gather(routes.template(), routes.thinks(), routes.modalities())
    template = await model.sample({}) if source is None else source
    parser = profile.options.reasoning_parser if profile.split else None
    name = parser or profile.dialect.format or detect_format(profile.name, template)
    format = read_template(find_format(name), template) if name else UNKNOWN_FORMAT
    markers = format.openers + format.closers + format.tool_markers
    found = await asyncio.gather(*map(model.tokenize, markers))
    marker_ids = {marker: ids for marker, ids in zip(markers, found, strict=True) if ids}

    seen = "the name" if template is None else "the name and the " + ("template" if source else "prompt")
    thinks, why = None, "nothing"
    if profile.dialect.thinking != "unknown":
        thinks, why = profile.dialect.thinking != "never", "the dialect"
    elif name:
        thinks, why = True, "the format"
    elif capable is not None:
        thinks, why = capable, "the engine's capabilities"
    elif routes.failures:
        why = "a lookup that failed"
    elif template is not None and not any(len(marker_ids.get(one, ())) == 1 for one in format.closers):
        thinks, why = False, "a template and a vocabulary with no markers"
    facts = Facts(
        format=format,
        format_name=name,
        thinks=thinks,
        marker_ids=marker_ids,
        tool_syntax=detect_tool_syntax(source),
        context_window=context_window,
        lacks_inputs=()
        if taken is None
        else tuple(one for name, one in _INPUTS.items() if name not in taken),
        has_routes=routes.available,
        renders=routes.renders,
        evidence={
            "format": "the config" if parser else "the dialect" if profile.dialect.format else seen,
            "thinks": why,
        },
        expires=time.monotonic() + FACTS_TTL_SECONDS,
    )
    dialect = profile.dialect
    if capable is False:
        # The engine then neither separates the thinking nor accepts a switch, whatever the model can do.
        dialect = replace(dialect, splits=False, on=False, off=False, effort_field="")
    model.profile = dataclasses.replace(profile, dialect=dialect, facts=facts)
    # Ollama loads a model in order to render its prompt, which takes too long to wait for.
    if thinks is not False and routes.renders and not dialect.splits:
        failures, rendered = routes.failures, await _rendered(model)
        # A failed render would be mistaken for a request that the template rejects.
        if routes.failures == failures:
            model.profile = dataclasses.replace(model.profile, facts=rendered)
    model.lookup_failed |= routes.failures > 0


async def _rendered(model: Model) -> Facts:
    """Add the facts that rendering a short question reveals."""
    dialect, facts = model.profile.dialect, model.profile.facts

    async def prompts(*queries: Json) -> list[str | None]:
        return await asyncio.gather(*map(model.sample, queries))

    if dialect.template_switch:
        format = facts.format if facts.format_name else None
        switches = template_switch(format, True), template_switch(format, False)
        on, off = await prompts(*switches)
        if on is not None and off is not None:
            closed = on != off and off.rstrip().endswith(facts.format.closers)
            facts = replace(facts, reads_switch=on != off, off_closes=closed)
        if facts.reads_switch and model.profile.abilities.needs_opener:
            on, off = await prompts(*(switch | {"tools": SAMPLE_TOOLS} for switch in switches))
            if on is not None and off is not None:
                facts = replace(facts, thinks_with_tools=on != off or facts.format.opened_by(on))
        if dialect.effort_field and dialect.efforts and dialect.effort_by_template:
            facts = await _with_efforts(model, facts)
    # With a switch, an answer can always be had by turning thinking off, so the methods need no test.
    return facts if facts.reads_switch else replace(facts, broken_methods=await broken_methods(model))


async def _with_efforts(model: Model, facts: Facts) -> Facts:
    """Find the efforts that the template accepts. If it rejects one of the dialect's, try them all."""
    dialect = model.profile.dialect

    async def accepted(efforts: tuple[Effort, ...]) -> dict[Effort, str]:
        found = await asyncio.gather(*(model.sample(nested(dialect.effort_field, one)) for one in efforts))
        return {effort: prompt for effort, prompt in zip(efforts, found, strict=True) if prompt is not None}

    prompts = await accepted(dialect.efforts)
    if 0 < len(prompts) < len(dialect.efforts):
        prompts = await accepted(get_args(Effort))
        facts = replace(facts, efforts=tuple(prompts))
    return replace(facts, reads_effort=len(set(prompts.values())) > 1)
