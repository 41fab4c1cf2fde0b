"""Read a stream of server-sent events, as the WHATWG HTML standard defines it."""

from codecs import BOM_UTF8

from thinkwire.core.errors import ApiError

# As numbers, which `in` finds much faster than strings of one byte.
_CR, _LF = b"\r\n"


class SseDecoder:
    """Bytes in, the data of each finished event out.

    It works on bytes, so a character that two reads share is whole again by the time it is decoded,
    and U+2028 is never taken for a line break. An unfinished last event is never returned.
    """

    def __init__(self, limit_bytes: int) -> None:
        self._limit = limit_bytes
        self._unfinished = bytearray()
        self._after_cr = False
        self._first = True

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_cr or _CR in data:
            data = self._with_line_feeds(data)
        blocks = data[:-2] if data[-2:] == b"\n\n" and not self._unfinished else self._finished(data)
        if self._first and blocks:
            blocks, self._first = blocks.removeprefix(BOM_UTF8), False
        if len(blocks) > self._limit and max(map(len, blocks.split(b"\n\n"))) > self._limit:
            raise self._too_large()
        # Most streams have one line of data for each event, and nothing else.
        events = blocks.split(b"\n\ndata: ")
        if blocks[:6] == b"data: ":
            events[0] = events[0][6:]
            if all(events) and _LF not in b"".join(events):
                return events
        return list(filter(None, map(_data_of, blocks.split(b"\n\n"))))

    def _finished(self, data: bytes) -> bytes:
        """All that stands before the last blank line. The rest is kept."""
        held, blocks = self._unfinished, b""
        # Only new bytes are searched, so a long event costs no more than its length.
        start = max(len(held) - 1, 0)
        held += data
        if _LF in data and (end := held.rfind(b"\n\n", start)) >= 0:
            blocks, self._unfinished = bytes(memoryview(held)[:end]), held[end + 2 :]
        if len(self._unfinished) > self._limit:
            raise self._too_large()
        return blocks

    def _with_line_feeds(self, data: bytes) -> bytes:
        if not data:
            return data
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data.endswith(b"\r")
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")

    def _too_large(self) -> ApiError:
        return ApiError(
            502,
            f"The upstream sent an event of more than {self._limit} bytes (limits.event_bytes).",
            code="upstream_event_too_large",
        )


def _data_of(block: bytes) -> bytes:
    """Comments and ids carry nothing that we read. Nor does a ping, whose data need not be JSON."""
    parts, is_ping = [], False
    for line in block.split(b"\n"):
        name, _, value = line.partition(b":")
        if name == b"data":
            parts.append(value.removeprefix(b" "))
        elif name == b"event":
            is_ping = value.strip() == b"ping"
    return b"" if is_ping else b"\n".join(parts)
