"""Carry one call's output from the upstream's socket, through its reader, to the client."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta
from thinkwire.core.explanation import Attempt
from thinkwire.pipeline.tick import Batching
from thinkwire.reasoning.steps import Flow, Reader
from thinkwire.upstreams.call import Send, UpstreamCall
from thinkwire.upstreams.http.replicas import Replica

# The longest that a streaming client waits for held text, whose meaning depends on how the turn ends. It gets
# pings meanwhile.
HOLD_SECONDS = 60
# A call that is cut while it waits for the tick is read once more, or closed after this long.
_LAST_READ_SECONDS = 0.02


class Exchange:
    """One try at one call. `start_flow` runs a flow that the reader wants beside the call."""

    def __init__(
        self,
        call: UpstreamCall,
        reader: Reader,
        send: Send,
        start_flow: Callable[[Flow[None]], None],
        batching: Batching,
    ) -> None:
        self._call, self._reader, self._send, self._start_flow = call, reader, send, start_flow
        self._batching, self._tick = batching, batching.tick
        self._hold_timer: asyncio.TimerHandle | None = None
        self._close_timer: asyncio.TimerHandle | None = None

    async def run(self, replica: Replica, attempt: Attempt, on_accept: Callable[[Replica], None]) -> None:
        """Make the call. A failure is classified and raised, unless the reader had closed the call."""
        call, reader, began = self._call, self._reader, time.monotonic()
        reader.wake, accepted = self._close, began
        try:
            if reader.close_after is None and await call.start(replica):
                on_accept(replica)
                reader.accepted, reader.non_streaming, accepted = True, call.non_streaming, time.monotonic()
                await self._read()
        except ApiError as error:
            if reader.close_after is None:
                raise call.classified(error) from None
        except asyncio.CancelledError:
            reader.cancelled_after = time.monotonic() - began
            if call.transfer and call.transfer.paused_at:
                reader.unread_seconds = time.monotonic() - call.transfer.paused_at
            raise
        finally:
            call.close()
            reader.wake, reader.reported, reader.seconds = None, call.summary(), time.monotonic() - accepted
            for timer in self._hold_timer, self._close_timer:
                if timer:
                    timer.cancel()
            if reader.close_after is not None:
                attempt.outcome = "cut"

    async def _read(self) -> None:
        self._tick.streams += 1
        try:
            await self._call.read(self._on_read)
        finally:
            self._tick.streams -= 1

    def _on_read(self, deltas: list[Delta]) -> Awaitable[None] | None:
        """The hot path, called from the socket's read. No deltas mean that `HOLD_SECONDS` have passed."""
        reader = self._reader
        out = reader.feed(deltas) if deltas else reader.stop_holding()
        if reader.close_after is not None:
            self._close()
        elif reader.side_flow:
            self._start_flow(reader.side_flow)
            reader.side_flow = None
        elif self._hold_timer:
            if not (reader.holding and deltas):
                self._hold_timer.cancel()
                self._hold_timer = None
        elif reader.holding and reader.plan.original.stream:
            self._hold_timer = asyncio.get_running_loop().call_later(HOLD_SECONDS, self._call.poke)
        if not out:
            return None
        if out[-1].thinking and self._tick.streams >= self._tick.busy_from:
            self._batch(len(deltas))
        return self._send(out)

    def _batch(self, chunks: int) -> None:
        if self._batching.may_wait(chunks, self._reader.room_to_think()) and (
            transfer := self._call.transfer
        ):
            self._reader.batched = True
            self._tick.pause(transfer, chunks)

    def _close(self) -> None:
        seconds, transfer = self._reader.close_after, self._call.transfer
        if transfer and transfer.paused_at:
            transfer.resume()  # The tokens that have gathered are billed.
            seconds = seconds or _LAST_READ_SECONDS
        if not seconds:
            self._call.close()
        elif not self._close_timer:
            self._close_timer = asyncio.get_running_loop().call_later(seconds, self._call.close)
