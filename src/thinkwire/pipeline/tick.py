"""A busy worker reads its thinking streams together, on one tick.

Waking for a read and writing to the client are most of a chunk's cost. So after a read of thinking the
transfer is paused, the next chunks gather in its socket, and one read and one write then serve them all.
"""

import asyncio
import math
import time

from thinkwire.upstreams.http.transfer import Transfer

# A worker is busy from this many open streams on.
BUSY_STREAMS = 16
# A pause costs about as much as a read, so it must gather this many chunks to be worth it.
_LEAST_CHUNKS = 2
# A stream is not paused within this many ticks of a cut, which allows for an engine that speeds up.
_MARGIN_TICKS = 2
# libcurl stops reading after 22 TLS records, and a server may write one chunk as three.
_FULL_READ_CHUNKS = 7
# This many transfers are resumed in each pass of the event loop, so that answers flow in between.
_RESUMED_AT_ONCE = 32


class Tick:
    """One worker's timer, which resumes all paused transfers. With 0 `seconds`, none is ever paused."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self.busy_from = BUSY_STREAMS if seconds else math.inf
        self.streams = 0
        self._loop = asyncio.get_running_loop()
        self._paused: list[Transfer] = []

    def pause(self, transfer: Transfer, chunks: int) -> None:
        """Pause it until the next tick, after a read of this many chunks.

        A backlog that was left behind would grow with each tick. So a read that may have left one pauses
        only if the loop's next pass finds nothing more.
        """
        if chunks < _FULL_READ_CHUNKS:
            self._pause_if_drained(transfer)
        else:
            self._loop.call_soon(self._pause_if_drained, transfer)

    def _pause_if_drained(self, transfer: Transfer) -> None:
        if transfer.pause():
            if not self._paused:
                self._loop.call_later(self.seconds, self._on_tick)
            self._paused.append(transfer)

    def _on_tick(self) -> None:
        paused, self._paused = self._paused, []
        self._resume(paused)

    def _resume(self, transfers: list[Transfer]) -> None:
        for transfer in transfers[:_RESUMED_AT_ONCE]:
            transfer.resume()
        if rest := transfers[_RESUMED_AT_ONCE:]:
            self._loop.call_soon(self._resume, rest)


class Batching:
    """Decides when one stream waits for the tick. Its thinking is cut at `deadline`, by `time.monotonic`."""

    def __init__(self, tick: Tick, deadline: float) -> None:
        self.tick = tick
        self._last_pause = deadline - _MARGIN_TICKS * tick.seconds
        self._read_at, self._room = -math.inf, 0

    def may_wait(self, chunks: int, room: int) -> bool:
        """Ask after a read of thinking. `room` is the tokens that are left before a cut may be placed.

        The stream's pace since the last such read says what a tick would gather. Near a cut it must not
        wait, or the engine would generate tokens that are paid for and thrown away.
        """
        now = time.monotonic()
        ticks, tokens = (now - self._read_at) / self.tick.seconds, self._room - room
        self._read_at, self._room = now, room
        return (
            chunks >= _LEAST_CHUNKS * ticks
            and room * ticks > _MARGIN_TICKS * max(tokens, 0)
            and now < self._last_pause
        )
