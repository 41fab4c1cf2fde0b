"""Serve one decoded request, on its model or a fallback, and record what it spent."""

import asyncio
import random
import sys
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from thinkwire.config.settings import Limits
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Summary
from thinkwire.core.request import Request
from thinkwire.pipeline.carry import Carrier
from thinkwire.pipeline.context import RequestContext
from thinkwire.pipeline.explanation import applied_in, asked_in
from thinkwire.pipeline.fallbacks import Fallbacks
from thinkwire.pipeline.loop import CallLoop
from thinkwire.pipeline.pace import Paces
from thinkwire.pipeline.retry import Attempts, affinity_of
from thinkwire.pipeline.router import Router
from thinkwire.pipeline.writer import ReplyWriter
from thinkwire.reasoning.count.usage import combine, completed, rough_prompt
from thinkwire.reasoning.plan import CallPlan, for_each_choice, plan, with_prompt, without_early_stop
from thinkwire.reasoning.repair.request.output_limit import with_fitting_limit
from thinkwire.reasoning.repair.request.refusals import after_refusal
from thinkwire.reasoning.separate.separator import BYTES_PER_TOKEN
from thinkwire.store.cache.base import Cache
from thinkwire.upstreams.call import Send
from thinkwire.upstreams.continuation import can_resume
from thinkwire.upstreams.history_samples import learn_template
from thinkwire.upstreams.model import Model

# Reads the request again for a fallback, where what is kept of it depends on the model.
DecodeFor = Callable[[Model], Awaitable[Request]]
_CHOICES_BYTES = 16 * 2**20


@dataclass
class Pipeline:
    """What all requests share. `thinking` is where it is kept between turns."""

    router: Router
    limits: Limits
    thinking: Cache | None
    paces: Paces = field(default_factory=Paces)

    async def run_request(
        self,
        context: RequestContext,
        given: Request,
        first: Model,
        writer: ReplyWriter,
        loops: list[CallLoop],
        decode_for: DecodeFor | None = None,
    ) -> Summary:
        """It starts again only while the client has been given nothing. `loops` holds those that run."""
        record = context.record
        record.requested, record.stream, given.traceparent = given.model, given.stream, context.traceparent
        record.asked = asked_in(given)
        model, request, summary, others = first, given, None, None
        attempts = Attempts(self.limits.retries, self.limits.retry_seconds, given.choices, context)
        _turn_to(attempts, model, context, given)
        try:
            while summary is None:
                try:
                    if model.profile.options.fallbacks or others:
                        others = others or Fallbacks(first, given, self.router, context)
                        if (outage := model.client.replicas.outage) and (
                            fallback := await others.after(model, outage)
                        ):
                            model, request = fallback, await decode_for(fallback) if decode_for else given
                            request.repair = given.repair
                            _turn_to(attempts, model, context, given)
                            continue
                    request = model.with_defaults(request, first)
                    writer.start(
                        model.profile, is_fallback=model is not first, hidden=request.control.exclude
                    )
                    summary = await self._attempt(context, request, model, attempts, writer, loops)
                except ApiError as error:
                    if writer.committed or not attempts.may_go_on:
                        raise
                    price = model.profile.options.price
                    # A call that failed before its reply began has had its retries.
                    if all(loop.processor.can_repeat for loop in loops) or not await attempts.again(error):
                        others = others or Fallbacks(first, given, self.router, context)
                        if (fallback := await others.after(model, error)) is None:
                            raise
                        model, request = fallback, await decode_for(fallback) if decode_for else given
                        request.repair = given.repair
                        _turn_to(attempts, model, context, given)
                    lost = completed(None, [loop.processor for loop in loops]).billed
                    if lost and lost.prompt:
                        context.bill(lost, price)
                    loops.clear()
            return summary
        finally:
            record.adapted = ", ".join(sorted(writer.notes.adapted))
            _account(context, model, summary, loops, self.paces)
            if summary:
                self.paces.learn(record, given.choices)
            # A reply that had nothing to do with thinking passes unchanged.
            if summary and (summary.thought or given.control.budget is not None):
                summary.cost = record.cost

    async def _attempt(
        self,
        context: RequestContext,
        request: Request,
        model: Model,
        attempts: Attempts,
        writer: ReplyWriter,
        loops: list[CallLoop],
    ) -> Summary:
        share = model.profile.options.early_stop_holdout
        holdout = share is not None and random.random() < share
        rules = context.rules
        control = replace(
            request.control, ceiling=rules.max_budget, default_budget=rules.budget, holdout=holdout
        )
        if control.early_stop is None:
            control.early_stop = rules.early_stop
        request = replace(request, control=control, traceparent=context.traceparent)
        carrier = Carrier(request, model.profile, self.thinking, context.owner)
        request = replace(request, messages=await carrier.repaired_history())
        while True:
            call = await planned(request, model)
            writer.budget = call.limits.tokens if call.limits.tokens_are == "budget" else None
            writer.notes, context.record.applied = call.request.notes, applied_in(call)
            await context.give_way()
            try:
                return await run_plan(call, model, attempts, carrier.keeping(writer.write), loops)
            except ApiError as error:
                unbegun = not (writer.committed or any(loop.processor.has_begun for loop in loops))
                lowered = with_fitting_limit(request, model.profile, error) if attempts.may_go_on else None
                if not (unbegun and (again := lowered or after_refusal(request, model.profile, error))):
                    raise
                request = again
                loops.clear()


async def planned(request: Request, model: Model) -> CallPlan:
    model.check_ceiling(request)
    await learn_template(model, request)
    call = plan(request, model.profile)
    if call.limits.early_stop and call.model.dialect.cache_per_slot and not await can_resume(call, model):
        call = without_early_stop(call)
    return with_prompt(call, await model.prompt(call)) if call.needs_prompt else call


async def run_plan(
    call: CallPlan, model: Model, attempts: Attempts, send: Send, loops: list[CallLoop]
) -> Summary:
    """One loop, or one for each choice, all at once. The first failure cancels the rest."""
    calls = for_each_choice(call)
    if len(calls) == 1:
        loops.append(loop := CallLoop(model, call, attempts, send))
        async with model.client.slots:
            return await loop.run()
    # A write that has to wait must be over before the next choice's begins.
    turn = asyncio.Lock()
    loops += (
        CallLoop(model, one, attempts, partial(_send_as, at, send, turn)) for at, one in enumerate(calls)
    )

    # Each call holds its own copy of the body, so a large prompt is sent for few choices at a time.
    size = rough_prompt(call.request) * BYTES_PER_TOKEN
    at_once = asyncio.Semaphore(max(_CHOICES_BYTES // max(size, 1), 1))

    async def run(loop: CallLoop) -> Summary:
        async with at_once, model.client.slots:
            return await loop.run()

    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(run(loop)) for loop in loops]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return combine([task.result() for task in tasks])


async def _send_as(index: int, send: Send, turn: asyncio.Lock, deltas: list[Delta]) -> None:
    for delta in deltas:
        delta.choice = index
    async with turn:
        if pending := send(deltas):
            await pending


def _turn_to(attempts: Attempts, model: Model, context: RequestContext, request: Request) -> None:
    context.use_model(model.profile.full_name)
    context.record.dialect = model.profile.dialect_name
    several = len(model.client.replicas.all) > 1
    attempts.turn_to(model.client, affinity_of(context.owner, request.messages) if several else None)


def _account(
    context: RequestContext, model: Model, summary: Summary | None, loops: list[CallLoop], paces: Paces
) -> None:
    if not (summary and summary.usage and summary.usage.prompt):
        told = bool(summary and summary.usage)
        failed = isinstance(sys.exception(), ApiError)
        # The client's own summary stays as the upstream told it.
        own = summary and replace(summary, usage=summary.usage and replace(summary.usage))
        summary = completed(own, [loop.processor for loop in loops])
        # A choice is also cancelled when another fails, which is none of the caller's doing.
        left = [loop for loop in loops if loop.left_after is not None and not failed]
        for loop in left:
            paces.add_unseen(summary, loop)
        if left or (not told and summary.usage and summary.usage.completion):
            context.record.count = "estimate"
    context.spent(summary, model.profile.options.price)
