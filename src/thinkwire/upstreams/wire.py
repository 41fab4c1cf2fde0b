"""What each upstream protocol has to provide."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, Protocol

from msgspec import Struct

from thinkwire.core.events import Delta, Json, Summary


class Decoder(Protocol):
    """Decodes one reply."""

    # Whether the protocol's end marker was seen.
    done: bool

    def events(self, events: Iterable[bytes], out: list[Delta]) -> None:
        """An event that is not JSON raises DecodeError, and changes nothing."""

    def body(self, reply: Any, out: list[Delta]) -> None: ...

    def end(self, out: list[Delta]) -> bool:
        """Called at the end of the bytes. False if the reply was cut short."""

    def summary(self) -> Summary: ...


class Outgoing(Struct):
    """An encoded request, and the decoder for its reply."""

    path: str
    body: Json
    decoder: Decoder
    stream: bool
    # The fields that thinkwire added, which can be dropped if the upstream rejects them.
    optional: set[str]
    headers: dict[str, str] = {}


class TypedEvents(ABC):
    """The base of decoders whose events each name their own type."""

    done = False

    def events(self, events: Iterable[bytes], out: list[Delta]) -> None:
        for data in events:
            if data[:6] == b"[DONE]":  # Chat's end, which some servers add to every protocol.
                self.done = True
                return
            self._event(data, out)

    @abstractmethod
    def _event(self, data: bytes, out: list[Delta]) -> None: ...
