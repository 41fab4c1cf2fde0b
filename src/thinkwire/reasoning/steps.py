"""What a turn can ask of its driver, and how the driver hands it the upstream's output."""

from collections.abc import Callable, Generator
from typing import Any, TypeAlias, TypeVar

from msgspec import Struct

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Summary
from thinkwire.core.explanation import Purpose
from thinkwire.core.request import Request
from thinkwire.reasoning.plan import CallPlan

T = TypeVar("T")


class Reader:
    """Turns one call's deltas into the client's. The turn gets it back as the outcome of the call."""

    # The reader sets these, and the driver looks at them after each `feed`.
    # The rest of the call is not wanted, and it is to be closed after so many seconds.
    close_after: float | None = None
    # Text is held back. If that lasts too long for a streaming client, `stop_holding` is called.
    holding = False
    # A flow to start beside the call.
    side_flow: "Flow[None] | None" = None

    # The driver sets these.
    # While the call runs, this makes the driver look at `close_after` at once.
    wake: Callable[[], None] | None = None
    # The upstream accepted the call, and its reply is a single body instead of a stream.
    accepted = non_streaming = False
    error: ApiError | None = None
    # How long the upstream generated, and how long the call had run if the client left during it.
    seconds = 0.0
    cancelled_after: float | None = None
    # A busy worker has let output gather unread, so a read may go past a cut.
    batched = False
    # How long output had been gathering when the call ended.
    unread_seconds = 0.0

    def __init__(self, plan: CallPlan) -> None:
        self.plan = plan
        # The usage that the upstream reported.
        self.reported = Summary()

    @property
    def can_retry(self) -> bool:
        """Whether the call can be retried, because the client has received none of its output."""
        return True

    def room_to_think(self) -> int:
        """The tokens that may come before the reader could cut. 0 unless the call is only thinking."""
        return 0

    def feed(self, deltas: list[Delta]) -> list[Delta]:
        raise NotImplementedError

    def stop_holding(self) -> list[Delta]:
        return []

    def flush(self) -> list[Delta]:
        """The call has ended or failed. Returns all that was still held back."""
        return []

    def close(self, seconds: float = 0) -> None:
        self.close_after = seconds
        if self.wake:
            self.wake()


class Plan(Struct):
    """Plan a request's first call, using the engine's rendering of its prompt. Gives a CallPlan."""

    request: Request


class Render(Struct):
    """Write a call's prefill into its request. Gives the CallPlan, or None if the template would alter it."""

    plan: CallPlan


class Call(Struct):
    """Call the upstream. Each try gets a new reader. Gives the last reader."""

    plan: CallPlan
    new_reader: Callable[[CallPlan], Reader]
    # How the request's record lists the call. A call with none, such as a probe, is not listed or retried.
    purpose: Purpose | None
    # The call is closed if it takes longer.
    seconds: float = 0


class CheckRefusal(Struct):
    """Find out whether the upstream refuses these fields in any request, and remember it if so."""

    fields: frozenset[str]


class Send(Struct):
    """Give the client deltas that no call produced."""

    deltas: list[Delta]


class Wait(Struct):
    """Do nothing for a while."""

    seconds: float


class Timer(Struct):
    """Call back after a while, unless the flow has ended by then."""

    seconds: float
    callback: Callable[[], object]


class Concurrently(Struct):
    """Run one flow for each choice. The first failure cancels the rest, and is raised."""

    flows: "list[Flow[None]]"


Step: TypeAlias = Plan | Render | Call | CheckRefusal | Send | Wait | Timer | Concurrently
Flow: TypeAlias = Generator[Step, Any, T]
