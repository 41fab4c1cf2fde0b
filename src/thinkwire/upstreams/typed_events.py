"""What the protocols share whose events each name their own type."""

from abc import ABC, abstractmethod

from thinkwire.core.events import Delta


class TypedEvents(ABC):
    done = False

    def events(self, events: list[bytes], out: list[Delta]) -> None:
        for data in events:
            if data[:6] == b"[DONE]":  # Chat's end, which some servers add to every protocol.
                self.done = True
                return
            self._event(data, out)

    @abstractmethod
    def _event(self, data: bytes, out: list[Delta]) -> None: ...
