"""Close the connections that keep the gateway waiting, and the oldest of them when descriptors run short."""

import asyncio
import logging
import math
import sys
from contextvars import ContextVar
from time import monotonic
from typing import Literal

from msgspec.json import encode

from thinkwire.config.settings import Limits

# The task of a request inherits this from the connection that read it.
current_deadline: ContextVar["Deadline"] = ContextVar("deadline")
# A body that comes more slowly than this uses up its time.
_BYTES_PER_SECOND = 1024
_WARN_SECONDS = 60

Awaited = Literal["header", "body", "idle"]


class Deadlines:
    """Those of one worker. A request sets no timer: one sweep looks at all the connections that wait."""

    def __init__(self, limits: Limits) -> None:
        self.seconds = {
            "header": limits.header_seconds,
            "body": limits.body_seconds,
            "idle": limits.idle_seconds,
        }
        # Longest first, with the time at which each is closed.
        self.waiting: dict[Deadline, float] = {}
        self._open, self._warned = 0, -math.inf
        self._timer: asyncio.TimerHandle | None = None
        self._files = math.inf

    def opened(self) -> None:
        self._open += 1
        if self._timer is None:
            self._sweep()
        waiting, files = self.waiting, self._files
        # A request also needs a socket to its upstream. A quarter is left for files and for pools.
        while len(waiting) > files / 8 and 2 * self._open - len(waiting) > files * 3 / 4:
            next(iter(waiting)).close()
            if monotonic() > self._warned + _WARN_SECONDS:
                self._warned = monotonic()
                problem = "Connections that wait are being closed early: this process may open only %d files."
                logging.getLogger("thinkwire").warning(problem, files)

    def closed(self) -> None:
        self._open -= 1

    def _sweep(self) -> None:
        now, pause = monotonic(), min(1, min(self.seconds.values()) / 4)
        self._files = _most_files()  # An operator may raise it, with prlimit.
        for late in [one for one, until in self.waiting.items() if until < now]:
            late.expire()
        self._timer = asyncio.get_running_loop().call_later(pause, self._sweep) if self._open else None


class Deadline:
    """What one connection is waited for, if anything."""

    __slots__ = ("_all", "_awaited", "_transport")

    def __init__(self, deadlines: Deadlines) -> None:
        self._all = deadlines
        self._awaited: Awaited | None = None
        self._transport: asyncio.Transport | None = None

    def begin(self, transport: asyncio.Transport) -> None:
        self._transport = transport
        self._all.opened()
        self.wait_for("header")

    def wait_for(self, awaited: Awaited | None) -> None:
        self._awaited, every = awaited, self._all
        every.waiting.pop(self, None)
        if awaited and self._transport:
            every.waiting[self] = monotonic() + every.seconds[awaited]

    def heard(self, size: int) -> None:
        if self._awaited == "idle":
            self.wait_for("header")
        elif self._awaited == "body" and self._transport:
            every = self._all
            earned = every.waiting.pop(self) + size / _BYTES_PER_SECOND
            every.waiting[self] = min(earned, monotonic() + every.seconds["body"])

    def expire(self) -> None:
        if self._transport and self._awaited != "idle":
            problem = f"The request's {self._awaited} did not come in time (limits.{self._awaited}_seconds)."
            error = {
                "message": problem,
                "type": "invalid_request_error",
                "param": None,
                "code": "request_timeout",
            }
            body = encode({"error": error})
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
            self._all.closed()


def _most_files() -> float:
    if sys.platform != "win32":
        import resource

        if (soft := resource.getrlimit(resource.RLIMIT_NOFILE)[0]) != resource.RLIM_INFINITY:
            return soft
    return math.inf
