"""Perform the steps that a turn yields. All of a reply's I/O with its upstream starts here."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Any

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta
from thinkwire.pipeline.attempts import Attempts
from thinkwire.pipeline.exchange import Exchange
from thinkwire.pipeline.tick import Batching, Tick
from thinkwire.reasoning import steps
from thinkwire.reasoning.plan import CallPlan
from thinkwire.reasoning.steps import Flow, Reader
from thinkwire.upstreams.call import Send, UpstreamCall
from thinkwire.upstreams.continuation import with_prefill
from thinkwire.upstreams.model import Model
from thinkwire.upstreams.planning import planned

# Each call holds its own copy of the body, so a large request is sent for few choices at a time.
_CONCURRENT_BYTES = 16 * 2**20


class Driver:
    """Runs flows on one model. It picks replicas, retries transient failures and keeps the timers.

    `send` gets the client's deltas, and `on_plan` each plan that is made for the request. Without a `tick`,
    nothing is batched.
    """

    def __init__(
        self,
        model: Model,
        attempts: Attempts,
        send: Send,
        on_plan: Callable[[CallPlan], Awaitable[None]] | None = None,
        tick: Tick | None = None,
    ) -> None:
        self._model, self._attempts, self._send, self._on_plan = model, attempts, send, on_plan
        self._tick, self._deadline = tick or Tick(0), math.inf
        # Timers and side flows, which end with the flow that started them.
        self._pending: list[asyncio.TimerHandle | asyncio.Task[None]] = []

    async def run(self, flow: Flow[None]) -> None:
        """A step's error is raised inside the flow, unless the request has used up its attempts."""
        try:
            step = next(flow)
            while True:
                try:
                    result = await self._perform(step)
                except ApiError as error:
                    if not self._attempts.has_attempts_left:
                        raise
                    step = flow.throw(error)
                else:
                    step = flow.send(result)
        except StopIteration:
            return
        finally:
            flow.close()
            while self._pending:
                self._pending.pop().cancel()

    async def _perform(self, step: steps.Step) -> Any:
        match step:
            case steps.Call():
                return await self._call(step)
            case steps.Plan(request):
                plan = await planned(request, self._model)
                if self._on_plan:
                    await self._on_plan(plan)
                return plan
            case steps.Concurrently(flows):
                await self._run_choices(flows)
            case steps.Render(plan):
                return await with_prefill(plan, self._model)
            case steps.CheckRefusal(fields):
                await self._model.check_refusal(fields, self._attempts.replica())
            case steps.Send(deltas):
                await self._write(deltas)
            case steps.Wait(seconds):
                await asyncio.sleep(seconds)
            case steps.Timer(seconds, callback):
                self._deadline = min(self._deadline, time.monotonic() + seconds)
                self._pending.append(asyncio.get_running_loop().call_later(seconds, callback))
        return None

    async def _call(self, step: steps.Call) -> Reader:
        attempts = self._attempts
        while True:
            reader, replica = step.new_reader(step.plan), attempts.replica()
            call = UpstreamCall(self._model.client, step.plan, self._model.runner)
            batching = Batching(self._tick, self._deadline)
            exchange = Exchange(call, reader, self._send, self._start, batching)
            if step.seconds:
                self._pending.append(asyncio.get_running_loop().call_later(step.seconds, reader.close))
            try:
                with attempts.timing(replica, step.purpose) as attempt:
                    await exchange.run(replica, attempt, attempts.served)
            except ApiError as error:
                # A traceback would hold the reader, and so the whole request, in a cycle.
                reader.error, error.__traceback__, error.__context__ = error, None, None
            finally:
                held = reader.flush()  # A cancelled call is flushed too, so that its held tokens are billed.
            await self._write(held)
            if not (reader.error and step.purpose):
                return reader
            if reader.can_retry and call.resize(reader.error):
                continue
            if not attempts.failed(replica, reader.error):
                raise reader.error
            if not (reader.can_retry and await attempts.should_retry(reader.error)):
                return reader

    async def _run_choices(self, flows: list[Flow[None]]) -> None:
        model, attempts = self._model, self._attempts
        if len(flows) == 1:
            async with model.client.slots:
                await Driver(model, attempts, self._send, tick=self._tick).run(flows[0])
            return
        at_once = asyncio.Semaphore(max(_CONCURRENT_BYTES // max(attempts.body_bytes, 1), 1))
        # A write that has to wait must be over before the next choice's begins.
        writing = asyncio.Lock()

        async def send_as(choice: int, deltas: list[Delta]) -> None:
            for delta in deltas:
                delta.choice = choice
            async with writing:
                await self._write(deltas)

        async def run(choice: int, flow: Flow[None]) -> None:
            async with at_once, model.client.slots:
                await Driver(model, attempts, partial(send_as, choice), tick=self._tick).run(flow)

        errors: list[Exception] = []
        try:
            async with asyncio.TaskGroup() as group:
                for choice, flow in enumerate(flows):
                    group.create_task(run(choice, flow))
        except ExceptionGroup as failures:
            errors.append(failures.with_traceback(None).exceptions[0])
        if errors:
            # Raised inside `except`, it would form a cycle with its group and keep the request in memory.
            raise errors.pop()

    def _start(self, side_flow: Flow[None]) -> None:
        driver = Driver(self._model, self._attempts, self._send)
        self._pending.append(asyncio.create_task(driver.run(side_flow)))

    async def _write(self, deltas: list[Delta]) -> None:
        if deltas and (pending := self._send(deltas)):
            await pending
