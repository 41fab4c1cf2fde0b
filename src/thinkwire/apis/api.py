"""What the gateway needs of a client API."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Summary

# A line that every parser of server-sent events skips. It satisfies a timer that counts bytes.
COMMENT = b": thinking\n\n"


class KeepAlive(Protocol):
    """What a stream needs of its API while there is nothing to send."""

    def ping(self) -> bytes:
        """Bytes that restart a client's idle timer, and add nothing to the reply."""
        ...

    def fail(self, error: ApiError) -> bytes:
        """The end of a stream that has begun and cannot be finished."""
        ...


class Unopened(NamedTuple):
    """Keeps a stream alive until its model is known, and so before it has an encoder."""

    ping: Callable[[], bytes]
    fail: Callable[[ApiError], bytes]


class Encoder(KeepAlive, Protocol):
    """Writes one reply. For an unstreamed one, `feed` gives nothing and `finish` gives the body."""

    # The reply's id, at the latest after the first `feed`.
    id: str | None

    def feed(self, deltas: list[Delta]) -> bytes: ...

    def finish(self, summary: Summary) -> bytes: ...
