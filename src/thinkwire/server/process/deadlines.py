"""Close slow and idle connections, and the oldest waiting ones when file descriptors run short."""

import asyncio
import logging
import math
import sys
from contextvars import ContextVar
from time import monotonic
from typing import Literal

from msgspec.json import encode

from thinkwire.apis.chat.errors import error_body
from thinkwire.config.settings import Limits
from thinkwire.core.errors import ApiError

# The task of a request inherits this from the connection that read it.
current_deadline: ContextVar["Deadline"] = ContextVar("deadline")
# The minimum upload rate: each byte of a body extends its deadline at this rate.
_BYTES_PER_SECOND = 1024
_WARN_SECONDS = 60

Phase = Literal["header", "body", "idle"]


class Deadlines:
    """One worker's deadlines. A single periodic sweep checks them all, so a request needs no timer."""

    def __init__(self, limits: Limits) -> None:
        self.seconds = {
            "header": limits.header_seconds,
            "body": limits.body_seconds,
            "idle": limits.idle_seconds,
        }
        # The waiting connections, oldest first, each with its deadline.
        self.waiting: dict[Deadline, float] = {}
        self._open, self._warned = 0, -math.inf
        self._timer: asyncio.TimerHandle | None = None
        self._max_files = math.inf

    def opened(self) -> None:
        self._open += 1
        if self._timer is None:
            self._sweep()
        waiting, max_files = self.waiting, self._max_files
        # A request also needs a socket to its upstream. A quarter of the descriptors is left for other uses.
        while len(waiting) > max_files / 8 and 2 * self._open - len(waiting) > max_files * 3 / 4:
            next(iter(waiting)).close()
            if monotonic() > self._warned + _WARN_SECONDS:
                self._warned = monotonic()
                problem = "Connections that wait are being closed early: this process may open only %d files."
                logging.getLogger("thinkwire").warning(problem, max_files)

    def closed(self) -> None:
        self._open -= 1

    def _sweep(self) -> None:
        now, pause = monotonic(), min(1, min(self.seconds.values()) / 4)
        self._max_files = _max_open_files()  # An operator may raise it, with prlimit.
        for late in [one for one, until in self.waiting.items() if until < now]:
            late.expire()
        self._timer = asyncio.get_running_loop().call_later(pause, self._sweep) if self._open else None


class Deadline:
    """One connection's deadline, and the phase that it applies to."""

    __slots__ = ("_deadlines", "_phase", "_transport")

    def __init__(self, deadlines: Deadlines) -> None:
        self._deadlines = deadlines
        self._phase: Phase | None = None
        self._transport: asyncio.Transport | None = None

    def begin(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._deadlines.opened()
        self.wait_for("header")

    def wait_for(self, phase: Phase | None) -> None:
        self._phase, deadlines = phase, self._deadlines
        deadlines.waiting.pop(self, None)
        if phase and self._transport:
            deadlines.waiting[self] = monotonic() + deadlines.seconds[phase]

    def received(self, size: int) -> None:
        if self._phase == "idle":
            self.wait_for("header")
        elif self._phase == "body" and self._transport:
            deadlines = self._deadlines
            extended = deadlines.waiting.pop(self) + size / _BYTES_PER_SECOND
            deadlines.waiting[self] = min(extended, monotonic() + deadlines.seconds["body"])

    def expire(self) -> None:
        if self._transport and self._phase != "idle":
            problem = f"The request's {self._phase} did not come in time (limits.{self._phase}_seconds)."
            body = encode(error_body(ApiError(408, problem, code="request_timeout")))
            head = "HTTP/1.1 408 Request Timeout\r\ncontent-type: application/json\r\nconnection: close\r\n"
            self._transport.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
        self.close()

    def close(self) -> None:
        if transport := self._transport:
            self.end()
            transport.close()

    def end(self) -> None:
        if self._transport:
            self._transport = None
            self.wait_for(None)
            self._deadlines.closed()


def _max_open_files() -> float:
    if sys.platform != "win32":
        import resource

        if (soft := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != resource.RLIM_INFINITY:
            return soft
    return math.inf
