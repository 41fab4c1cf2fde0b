"""Run one request within its limits: a single turn, or a turn for each choice."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from thinkwire.core.events import Summary
from thinkwire.core.jsontext import merged
from thinkwire.core.request import Request
from thinkwire.pipeline.answer import Send
from thinkwire.pipeline.processor import Turn, as_choice, one_choice
from thinkwire.pipeline.summary import combine
from thinkwire.reasoning.cap import limits as capping
from thinkwire.reasoning.cap.monitor import Grammar
from thinkwire.reasoning.switch import Abilities, wants_thinking
from thinkwire.upstreams.abilities import abilities
from thinkwire.upstreams.continuation import can_continue
from thinkwire.upstreams.model import Model, template_input

T = TypeVar("T")


async def run(request: Request, model: Model, send: Send, running: list[Turn] | None = None) -> Summary:
    """The turns are added to `running`, through which their thinking can be ended."""
    capping.check_reserve(request)
    capping.apply_zero_budget(request.control, model.options, model.dialect)
    can = await abilities(model, request.control)
    control = request.control
    if can.needs_opener and control.enabled is None and (control.max_seconds or control.answer_reserve):
        control.enabled = True
    # A model that has no switch can still be handed a block that is already closed.
    unswitchable = control.enabled is False and can.thinks and not await _switch_holds(request, model, can)
    skips = bool(unswitchable and await can_continue(request, model))
    caps = capping.settle(request, model.options, model.dialect, can, skips=skips)
    if caps.tokens and can.thinks and can.off is None and not await can_continue(request, model):
        # Asked again, the model would think again. The engine's own close is then the better one.
        capping.hand_over(caps, request, model.dialect, watches=model.dialect.shows_thinking)
    grammar = _grammar(request, model, can)

    # A call can only be cancelled whole, so a choice that may be cut needs its own.
    apart = model.dialect.one_choice or caps.insists or grammar != "now"
    if request.choices > 1 and apart:
        turns = [
            Turn(one_choice(request, at), model, caps, grammar, as_choice(at, send))
            for at in range(request.choices)
        ]
    else:
        turns = [Turn(request, model, caps, grammar, send)]
    for turn in turns:
        turn.stoppable = request.control.enabled is not False and capping.can_cut(model.dialect, can)
    if running is not None:
        running += turns
    if len(turns) > 1:
        return combine(await _all(turn.run() for turn in turns))
    # Each chunk resumes every coroutine of its task, so a stream gets a task that has few.
    return await (asyncio.create_task(turns[0].run()) if request.stream else turns[0].run())


async def _switch_holds(request: Request, model: Model, can: Abilities) -> bool:
    """A template that takes its orders from the messages too is checked on this request's own."""
    if can.off is None or not (can.needs_opener and can.by_default):
        return can.off is not None
    prompt = await model.routes.render(merged(template_input(request), can.off))
    usual = await model.prompt(can.off)
    closer = model.format.closers[0]
    return not (prompt and usual) or prompt.rstrip().endswith(closer) or not usual.rstrip().endswith(closer)


def _grammar(request: Request, model: Model, can: Abilities) -> Grammar:
    control = request.control
    thinks = can.thinks and control.enabled is not False and (can.by_default or wants_thinking(control))
    if not (request.constrained and thinks) or model.stand_in:
        return "now"
    if model.options.think_before_schema is not None:
        return "later" if model.options.think_before_schema and capping.can_cut(model.dialect, can) else "now"
    if can.needs_opener and wants_thinking(control) and model.dialect.continuations:
        return "later"
    # An engine that parses the thinking also knows to start its grammar after it.
    if model.dialect.splits or model.engine_splits or not model.dialect.continuations:
        return "now"
    if model.engine_splits is False:
        return "later"
    return "try" if model.routes.available else "now"


async def _all(work: Iterable[Coroutine[Any, Any, T]]) -> list[T]:
    """Run all at once. The first failure cancels the rest, and is raised as it is."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(one) for one in work]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]
