"""Read a stream of server-sent events, as the WHATWG HTML standard defines it."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from io import BytesIO

from thinkwire.core.errors import ApiError

# As integers, which `in` finds much faster than one-byte strings.
_CR, _LF = b"\r\n"
# The limit for an unfinished event, since its lines are all parsed at once.
MAX_LINES = 65_536


class SseDecoder:
    """Takes bytes, and returns the data of each complete event.

    Working on bytes keeps a character intact across reads, and never treats U+2028 as a line break. An
    unfinished last event is never returned.
    """

    def __init__(self, limit_bytes: int) -> None:
        self._limit = limit_bytes
        # The bytes since the last blank line, how many they are, and their lines.
        self._unfinished: list[bytes] = []
        self._size = self._lines = 0
        self._after_cr = False
        self._first = True

    def feed(self, data: bytes) -> list[bytes]:
        if self._after_cr or _CR in data:
            data = self._with_line_feeds(data)
        if (
            not self._size
            and data[:6] == b"data: "
            and data[data.find(_LF) :] == b"\n\n"
            and 8 < len(data) <= self._limit
        ):
            return [data[6:-2]]  # The common case: exactly one event.
        lines = self._finished_lines(data)
        # Most streams have one line of data for each event, and nothing else.
        events = [line[6:-1] for line in lines[::2] if line[:6] == b"data: "]
        if len(lines) != 2 * len(events) or lines.count(b"\n") != len(events) or not all(events):
            events = list(_events_of(lines))
        if self._size > self._limit or (events and max(map(len, events)) > self._limit):
            raise _too_large(f"{self._limit} bytes (limits.event_bytes)")
        if self._lines > MAX_LINES:
            raise _too_large(f"{MAX_LINES} lines")
        return events

    def _finished_lines(self, data: bytes) -> list[bytes]:
        """The lines through the last blank one. The rest is kept."""
        held = self._unfinished
        # Only new bytes are searched, so a long event costs no more than its length.
        if _LF in data and (blank := data.rfind(b"\n\n")) >= 0:
            end = blank + 2
        elif data[:1] == b"\n" and held and held[-1][-1] == _LF:
            end = 1
        else:
            self._hold(data)
            return []
        finished = b"".join((*held, memoryview(data)[:end]))
        self._unfinished, self._size, self._lines = [], 0, 0
        self._hold(data[end:])
        if self._first:
            finished, self._first = finished.removeprefix(BOM_UTF8), False
        return BytesIO(finished).readlines()  # Several times as fast as `split`.

    def _hold(self, data: bytes) -> None:
        if data:
            self._unfinished.append(data)
            self._size += len(data)
            self._lines += data.count(_LF) if _LF in data else 0

    def _with_line_feeds(self, data: bytes) -> bytes:
        if not data:
            return data
        if self._after_cr:
            data = data.removeprefix(b"\n")
        self._after_cr = data.endswith(b"\r")
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _too_large(limit: str) -> ApiError:
    return ApiError(502, f"The upstream sent an event of more than {limit}.", code="upstream_event_too_large")


def _events_of(lines: list[bytes]) -> Iterator[bytes]:
    """The data of each event. Comments, ids and pings, whose data need not be JSON, are skipped."""
    parts: list[bytes] = []
    is_ping = False
    for line in lines:
        name, _, value = line[:-1].partition(b":")
        if name == b"data":
            parts.append(value.removeprefix(b" "))
        elif name == b"event":
            is_ping = value.strip() == b"ping"
        elif line == b"\n":
            if not is_ping and (event := b"\n".join(parts)):
                yield event
            parts, is_ping = [], False
