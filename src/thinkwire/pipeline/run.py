"""Serve one decoded request, on its model or a fallback, and record what it spent."""

import asyncio
import random
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from msgspec.structs import replace

from thinkwire.config.settings import Limits
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Summary
from thinkwire.core.request import Request
from thinkwire.pipeline.attempts import Attempts, affinity_of
from thinkwire.pipeline.billing import bill_abandoned, bill_last
from thinkwire.pipeline.carry import Carrier
from thinkwire.pipeline.context import RequestContext
from thinkwire.pipeline.driver import Driver
from thinkwire.pipeline.explanation import applied_in, asked_in
from thinkwire.pipeline.fallbacks import Fallbacks
from thinkwire.pipeline.pace import Paces
from thinkwire.pipeline.prompt_count import fitted
from thinkwire.pipeline.router import Router
from thinkwire.pipeline.tick import Tick
from thinkwire.pipeline.writer import ReplyWriter
from thinkwire.reasoning.count.usage import combine, summarize
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.reply import Reply
from thinkwire.reasoning.turn import turn
from thinkwire.store.cache.base import Cache
from thinkwire.upstreams.call import Send
from thinkwire.upstreams.model import Model

# Decodes the request again for a fallback, since what decoding keeps can depend on the model.
DecodeFor = Callable[[Model], Awaitable[Request]]


@dataclass
class Pipeline:
    """What all requests share. `thinking` is the cache that stores thinking between turns."""

    router: Router
    limits: Limits
    thinking: Cache | None
    tick: Tick
    paces: Paces = field(default_factory=Paces)

    async def run_request(
        self,
        context: RequestContext,
        original: Request,
        first: Model,
        writer: ReplyWriter,
        replies: list[Reply],
        decode_for: DecodeFor | None = None,
    ) -> Summary:
        """Serve a request. A failed turn restarts, here or on a fallback, until the client has had content.

        `replies` is filled with the replies in progress, so that the client can end their thinking.
        """
        record = context.record
        record.requested, record.stream = original.model, original.stream
        original.traceparent = context.traceparent
        record.asked = asked_in(original)
        model, request, summary, cancelled = first, original, None, False
        attempts = Attempts(self.limits.retries, self.limits.retry_seconds, original.choices, context)
        fallbacks = Fallbacks(first, original, self.router, context)
        _start_model(attempts, model, context, original)
        try:
            while summary is None:
                outage = model.client.replicas.outage if fallbacks.remain else None
                fallback = outage and await fallbacks.after(model, outage)
                try:
                    if not fallback:
                        request = model.with_defaults(request, first)
                        hidden = request.control.exclude
                        writer.start(model.profile, is_fallback=model is not first, hidden=hidden)
                        summary = await self._run_turn(context, request, model, attempts, writer, replies)
                except ApiError as error:
                    if writer.committed or not attempts.has_attempts_left:
                        raise
                    # The driver has already retried a call that failed before its first output.
                    retried = all(reply.can_retry for reply in replies)
                    restarts = not retried and await attempts.should_retry(error)
                    if not (restarts or (fallback := await fallbacks.after(model, error))):
                        raise
                    bill_abandoned(context, model, replies)
                    replies.clear()
                if fallback:
                    model, request = fallback, await decode_for(fallback) if decode_for else original
                    request.repair = original.repair
                    _start_model(attempts, model, context, original)
        except (asyncio.CancelledError, ConnectionError):
            cancelled = True
            raise
        finally:
            record.adapted = ", ".join(sorted(writer.notes.adapted))
            bill_last(context, model, summary, replies, self.paces if cancelled else None)
        self.paces.learn(record, original.choices)
        # A reply with no thinking and no budget passes unchanged, so it gets no cost field.
        if summary.thought or original.control.budget is not None:
            summary.cost = record.cost
        return summary

    async def _run_turn(
        self,
        context: RequestContext,
        request: Request,
        model: Model,
        attempts: Attempts,
        writer: ReplyWriter,
        replies: list[Reply],
    ) -> Summary:
        request = _with_key_rules(request, context, model)
        send: Send = writer.write
        if request.fields.get("tools") or model.profile.options.keep_thinking or not request.is_one_question:
            carrier = Carrier(request, model.profile, self.thinking, context.owner)
            request, send = replace(request, messages=await carrier.repaired_history()), carrier.storing(send)

        async def on_plan(call: CallPlan) -> None:
            writer.budget = call.limits.tokens if call.limits.tokens_are == "budget" else None
            writer.notes, context.record.applied = call.request.notes, applied_in(call)
            await context.yield_to_loop()

        if shorter := request.shorten and request.shorten(request.messages):
            request = await fitted(request, shorter, model)
        await Driver(model, attempts, send, on_plan, self.tick).run(turn(request, replies, shorter))
        if len(replies) == 1:
            return await summarize(replies[0], model)
        return combine(await asyncio.gather(*(summarize(reply, model) for reply in replies)))


def _with_key_rules(request: Request, context: RequestContext, model: Model) -> Request:
    """Copy the request with its API key's thinking limits, and decide whether it is an early-stop holdout."""
    share, rules = model.profile.options.early_stop_holdout, context.rules
    holdout = share is not None and random.random() < share
    control = replace(request.control, ceiling=rules.max_budget, default_budget=rules.budget, holdout=holdout)
    if control.early_stop is None:
        control.early_stop = rules.early_stop
    if request.native_tools and (rules.models is not None or rules.limits_spending):
        # A hosted tool has a price of its own, and some consult another model.
        request = replace(request, refused=request.refused | {"native_tools"})
    return replace(request, control=control, traceparent=context.traceparent)


def _start_model(attempts: Attempts, model: Model, context: RequestContext, request: Request) -> None:
    context.use_model(model.profile.full_name)
    context.record.dialect = model.profile.dialect_name
    several = len(model.client.replicas.all) > 1
    attempts.start_model(model.client, affinity_of(context.owner, request.messages) if several else None)
