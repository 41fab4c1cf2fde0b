"""Carry one call's output from the upstream's socket, through its reader, to the client."""

import asyncio
import time
from collections.abc import Awaitable, Callable

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta
from thinkwire.core.explanation import Attempt
from thinkwire.reasoning.steps import Flow, Reader
from thinkwire.upstreams.call import Send, UpstreamCall
from thinkwire.upstreams.http.replicas import Replica

# The longest that a streaming client waits for held text, whose meaning depends on how the turn ends. It gets
# pings meanwhile.
HOLD_SECONDS = 60


class Exchange:
    """One try at one call. `start_flow` runs a flow that the reader wants beside the call."""

    def __init__(
        self, call: UpstreamCall, reader: Reader, send: Send, start_flow: Callable[[Flow[None]], None]
    ) -> None:
        self._call, self._reader, self._send, self._start_flow = call, reader, send, start_flow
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
                await call.read(self._on_read)
        except ApiError as error:
            if reader.close_after is None:
                raise call.classified(error) from None
        except asyncio.CancelledError:
            reader.cancelled_after = time.monotonic() - began
            raise
        finally:
            call.close()
            reader.wake, reader.reported, reader.seconds = None, call.summary(), time.monotonic() - accepted
            for timer in self._hold_timer, self._close_timer:
                if timer:
                    timer.cancel()
            if reader.close_after is not None:
                attempt.outcome = "cut"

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
        return self._send(out) if out else None

    def _close(self) -> None:
        if not (seconds := self._reader.close_after):
            self._call.close()
        elif not self._close_timer:
            self._close_timer = asyncio.get_running_loop().call_later(seconds, self._call.close)
