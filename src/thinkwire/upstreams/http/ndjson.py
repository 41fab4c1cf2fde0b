"""Read a stream of newline-delimited JSON."""

from thinkwire.core.errors import ApiError


class LineDecoder:
    """Takes bytes, and returns each complete line that is not blank."""

    def __init__(self, limit_bytes: int) -> None:
        self._limit = limit_bytes
        self._unfinished = bytearray()

    def feed(self, data: bytes) -> list[bytes]:
        *lines, rest = data.split(b"\n")
        if lines and self._unfinished:
            lines[0], self._unfinished = bytes(self._unfinished) + lines[0], bytearray()
        self._unfinished += rest
        if max(map(len, (self._unfinished, *lines))) > self._limit:
            problem = f"The upstream sent a line of more than {self._limit} bytes (limits.event_bytes)."
            raise ApiError(502, problem, code="upstream_event_too_large")
        return [line for line in lines if line.strip()]
