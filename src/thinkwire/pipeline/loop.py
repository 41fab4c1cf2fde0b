"""Make the calls that a reply's processor asks for. All of a reply's I/O with its upstream starts here."""

import asyncio
import time
from collections.abc import Awaitable

from msgspec.structs import replace

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Ending, Summary, Usage
from thinkwire.core.explanation import Attempt
from thinkwire.core.jsontext import without
from thinkwire.pipeline.probe import probe
from thinkwire.pipeline.retry import Attempts
from thinkwire.reasoning.count.usage import summarize
from thinkwire.reasoning.plan import CallPlan, without_fields
from thinkwire.reasoning.processor import HOLD_SECONDS, ReplyProcessor
from thinkwire.reasoning.repair.request.output_limit import fitting_limit, with_output_limit
from thinkwire.upstreams.call import Send, UpstreamCall
from thinkwire.upstreams.continuation import with_prefill
from thinkwire.upstreams.http.errors import named_fields, unknown_fields
from thinkwire.upstreams.http.replicas import Replica
from thinkwire.upstreams.model import Model


class CallLoop:
    """Runs one plan, and gives `send` the client's deltas."""

    def __init__(self, model: Model, plan: CallPlan, attempts: Attempts, send: Send) -> None:
        self.processor = ReplyProcessor(plan)
        # How long its call had run, if it was cancelled in one.
        self.left_after: float | None = None
        self._model = model
        self._attempts = attempts
        self._send = send
        self._seconds = plan.limits.seconds
        self._streams = plan.asked.stream
        self._hold_timer: asyncio.TimerHandle | None = None
        self._call: UpstreamCall | None = None
        self._probing: asyncio.Task[tuple[list[Delta], Usage | None]] | None = None
        self._timers: list[asyncio.TimerHandle] = []
        # What this upstream has refused of this request, and the later calls therefore leave out.
        self._refused = self._unknown = frozenset[str]()
        self._without_details = self._without_tool_parser = False
        self._output_limit: int | None = None

    async def run(self) -> Summary:
        processor, attempts = self.processor, self._attempts
        if self._seconds:
            self._timers.append(
                asyncio.get_running_loop().call_later(self._seconds, self.end_thinking, "time")
            )
        try:
            while processor.state != "done":
                if processor.pause:
                    await asyncio.sleep(processor.pause)
                    processor.pause = 0
                if processor.state == "paused":
                    await self._wait_for_probe()
                    continue
                plan = self._as_accepted(processor.next_call())
                if plan.prefill and (plan := await with_prefill(plan, self._model)).prefill is None:
                    await self._write(processor.skip_way())
                    continue
                processor.begin(plan)
                call, replica = UpstreamCall(self._model.client, plan), attempts.replica()
                try:
                    with attempts.noting(replica, "answer" if plan.after_thinking else "reply") as attempt:
                        await self._read(call, replica, attempt)
                except ApiError as error:
                    if processor.hang_up_after is None:
                        await self._write(processor.fail(call.summary()))
                        if attempts.failed(replica, error) and await self._recover(
                            plan, call, replica, error
                        ):
                            continue
                        raise
                await self._write(processor.end(call.summary(), time.monotonic()))
            if self._probing:
                self._end_probe()
            if processor.wanted_probe is not None:
                await self._wait_for_probe()
        finally:
            while self._timers:
                self._timers.pop().cancel()
            if self._probing:
                self._probing.cancel()
        return await summarize(processor, self._model)

    def end_thinking(self, why: Ending) -> bool:
        """Cut every choice that has not begun its answer. False if there is none."""
        cut = self.processor.end_thinking(why)
        if cut and self._probing:
            self._probing.cancel()
        if self.processor.hang_up_after is not None:
            self._hang_up()
        return cut

    async def _read(self, call: UpstreamCall, replica: Replica, attempt: Attempt) -> None:
        self._call, self._hold_timer, began = call, None, time.monotonic()
        try:
            if self.processor.hang_up_after is None and await call.start(replica):
                self._attempts.served(replica)
                self.processor.accept(time.monotonic(), whole=call.whole)
                await call.read(self._on_read)
        except asyncio.CancelledError:
            self.left_after = time.monotonic() - began
            self.processor.fail(call.summary())
            raise
        finally:
            self._call = None
            call.close()
            if self.processor.hang_up_after is not None:
                attempt.outcome = "cut"

    def _on_read(self, deltas: list[Delta]) -> Awaitable[None] | None:
        """The hot path: plain calls from the socket's read to the client's write."""
        processor = self.processor
        if self._probing and self._probing.done():
            self._end_probe()
        out = processor.feed(deltas) if deltas else processor.stop_holding()
        if processor.hang_up_after is not None:
            self._hang_up()
        elif processor.wanted_probe is not None:
            self._start_probe()
        elif self._hold_timer and not processor.holding:
            # Text that is held later gets a full wait of its own.
            self._hold_timer.cancel()
            self._hold_timer = None
        elif self._streams and processor.holding and not self._hold_timer and self._call:
            self._hold_timer = asyncio.get_running_loop().call_later(HOLD_SECONDS, self._call.poke)
            self._timers.append(self._hold_timer)
        return self._send(out) if out else None

    def _start_probe(self) -> None:
        ways, replica = self.processor.next_probe(), self._attempts.replica()
        self._probing = asyncio.create_task(probe(list(map(self._as_accepted, ways)), self._model, replica))

    def _end_probe(self) -> list[Delta]:
        """One that is still out counts as failed."""
        task, self._probing = self._probing, None
        assert task
        unfinished = task.cancel() or task.cancelled()
        return self.processor.probed(*(([], None) if unfinished else task.result()))

    async def _wait_for_probe(self) -> None:
        self._start_probe()
        assert self._probing
        await asyncio.wait([self._probing])
        await self._write(self._end_probe())

    def _hang_up(self) -> None:
        call, self._call = self._call, None
        if call and (seconds := self.processor.hang_up_after):
            self._timers.append(asyncio.get_running_loop().call_later(seconds, call.close))
        elif call:
            call.close()

    async def _write(self, deltas: list[Delta]) -> None:
        if deltas and (pending := self._send(deltas)):
            await pending

    async def _recover(self, plan: CallPlan, call: UpstreamCall, replica: Replica, error: ApiError) -> bool:
        """Whether to go on, after a call that failed."""
        unparsed = any(words in error.message for words in plan.model.dialect.tool_parser_faults)
        if unparsed and plan.recovers_calls and not self._without_tool_parser:
            self._without_tool_parser = True
            if self.processor.can_repeat:
                return True
            # The thinking that the client has had stands, and only the call is made again.
            if self.processor.end_thinking("model"):
                await self._write(self.processor.end(call.summary(), time.monotonic()))
                return True
        if not self.processor.can_repeat:
            return False
        if (most := fitting_limit(error, plan.request.max_tokens)) is not None:
            # A first call is planned anew, since its reserve depends on the limit.
            self._output_limit = most
            return plan.after_thinking
        if error.status in (400, 422):
            if named_fields(error, plan.model.dialect.rejects_thinking):
                # It was made for another account, or before the conversation was edited.
                self._without_details = any("reasoning_details" in one for one in plan.request.messages)
                return self._without_details
            unknown = unknown_fields(error, plan.model.dialect.refusal_words, plan.request.fields)
            if unknown and plan.request.repair:
                self._unknown |= unknown
                return True
            if named := named_fields(error, call.optional):
                # An old or strict server may refuse a field of ours. The client must not pay for that.
                self._refused |= named
                await self._model.check_refusal(named - plan.optional, replica)
                return True
        return self.processor.try_another_way(error) or await self._attempts.again(error)

    def _as_accepted(self, plan: CallPlan) -> CallPlan:
        if self._without_details:
            plan.request.notes.adapted.add("reasoning_details")
            bare = [without(message, "reasoning_details") for message in plan.request.messages]
            plan = replace(plan, request=replace(plan.request, messages=bare), afresh=True)
        if self._unknown:
            plan.request.notes.adapted |= self._unknown
            known = {key: value for key, value in plan.request.fields.items() if key not in self._unknown}
            plan = replace(plan, request=replace(plan.request, fields=known))
        if self._without_tool_parser:
            # The tools are still in the prompt, and the calls come as text.
            plan.request.notes.adapted.add("tool_choice=none")
            fields = plan.model.dialect.keep_special_tokens | plan.request.fields | {"tool_choice": "none"}
            plan = replace(plan, request=replace(plan.request, fields=fields))
        if self._output_limit is not None:
            plan = replace(plan, request=with_output_limit(plan.request, self._output_limit))
        return without_fields(plan, self._refused) if self._refused else plan
