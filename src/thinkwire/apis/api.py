"""What the gateway needs of a client API."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

from thinkwire.core.errors import ApiError, FailureKind
from thinkwire.core.events import Delta, Summary

# An SSE comment, which every parser skips. It resets idle timers that count bytes.
COMMENT = b": thinking\n\n"


class KeepAlive(Protocol):
    """What a stream needs of its API while there is nothing to send."""

    def ping(self) -> bytes:
        """Bytes that restart a client's idle timer, and add nothing to the reply."""
        ...

    def fail(self, error: ApiError) -> bytes:
        """The bytes that end a started stream with an error."""
        ...


class Unopened(NamedTuple):
    """Keeps a stream alive before its model is known, when it has no encoder yet."""

    ping: Callable[[], bytes]
    fail: Callable[[ApiError], bytes]
    # Failures that this API reports in a stream, even before the stream has started.
    streamed_failures: tuple[FailureKind, ...] = ()


class Encoder(KeepAlive, Protocol):
    """Encodes one reply. Without streaming, `feed` returns nothing and `finish` returns the body."""

    # The reply's id, at the latest after the first `feed`.
    id: str | None

    def feed(self, deltas: list[Delta]) -> bytes: ...

    def finish(self, summary: Summary) -> bytes: ...
