"""Write a response's events, each with its sequence number."""

from msgspec.json import encode

from thinkwire.core.events import Json


class Events:
    """Buffers encoded events. For a non-streaming reply it writes nothing."""

    def __init__(self, *, streamed: bool) -> None:
        self._streamed = streamed
        self._written: list[bytes] = []
        self._number = 0

    def write(self, kind: str, fields: Json) -> None:
        if self._streamed:
            data = encode({"type": kind, "sequence_number": self._number} | fields)
            self._written.append(b"event: %b\ndata: %b\n\n" % (kind.encode(), data))
            self._number += 1

    def template(self, kind: str, fields: Json) -> bytes:
        """Pre-encode a delta event for `write_delta`, which fills in the number and the text."""
        if not self._streamed:
            return b""
        head = encode({"type": kind} | fields)[:-1].replace(b"%", b"%%")
        return b"event: " + kind.encode() + b"\ndata: " + head + b',"sequence_number":%d,"delta":%b}\n\n'

    def write_delta(self, template: bytes, text: str) -> None:
        self._written.append(template % (self._number, encode(text)))
        self._number += 1

    def take(self) -> bytes:
        data = b"".join(self._written)
        self._written.clear()
        return data
