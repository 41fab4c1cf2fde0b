"""WebSocket mode: a client's events, the server's messages, and the responses that a connection remembers."""

from typing import NamedTuple

import msgspec
from msgspec.json import encode

from thinkwire.core.errors import ApiError, bad_field
from thinkwire.core.events import Json

_DATA = b"\ndata: "
_ERROR, _FAILED = b"event: error\n", b"event: response.failed\n"
_MAX_NAME, _MAX_LANES = 256, 32
_RESULTS = ("function_call_output", "custom_tool_call_output")


class Envelope(msgspec.Struct):
    """The fields of a client's event that route it."""

    type: str
    stream_id: str | None = None
    previous_response_id: str | None = None


def decode_envelope(data: bytes) -> Envelope:
    try:
        envelope = msgspec.json.decode(data, type=Envelope)
    except (ValueError, RecursionError) as error:
        raise ApiError(400, f"The message is not a usable event: {error}.", code="invalid_json") from None
    if len(envelope.stream_id or "") > _MAX_NAME:
        raise bad_field("stream_id", f"must have at most {_MAX_NAME} characters")
    return envelope


class Remembered(NamedTuple):
    """A response that was not stored."""

    id: str
    # The items of its whole chain, and about how many bytes they take.
    items: list[Json]
    size: int
    generated: bool

    def check_results(self, items: list[Json]) -> None:
        """Refuse a result whose call is not in the chain, which shows that the client has lost its place."""
        calls = {str(item.get("call_id")) for item in self.items + items if item.get("type") not in _RESULTS}
        for at, item in enumerate(items if self.generated else ()):
            if item.get("type") in _RESULTS and (call := item.get("call_id")) and str(call) not in calls:
                raise bad_field(f"input[{at}].call_id", "names no tool call of this conversation")


class Lane(NamedTuple):
    """The responses on one connection that have the same `stream_id`, or none."""

    name: str | None
    # The latest response of each of the connection's lanes, oldest first, and their limit in bytes.
    latest: dict[str | None, Remembered]
    max_bytes: int

    def find(self, response_id: str | None) -> Remembered | None:
        return next((one for one in self.latest.values() if one.id == response_id), None)

    def remember(self, response: Remembered) -> None:
        latest = self.latest
        latest.pop(self.name, None)
        if response.size <= self.max_bytes:
            latest[self.name] = response
        while len(latest) > _MAX_LANES or sum(one.size for one in latest.values()) > self.max_bytes:
            del latest[next(iter(latest))]

    def forget(self, response_id: str | None) -> None:
        """A lane that forks from another's response does not make the other lose it."""
        if self.name in self.latest and self.latest[self.name].id == response_id:
            del self.latest[self.name]

    def messages(self, stream: bytes) -> list[str]:
        """A message for each server-sent event. Clients expect one ending, so `response.failed` is alone."""
        events = stream.split(b"\n\n")
        if _FAILED in stream:
            events = [event for event in events if not event.startswith(_ERROR)]
        return [self._named(event.partition(_DATA)[2]) for event in events if event.startswith(b"event: ")]

    def error_message(self, status: int, body: Json, headers: dict[str, str]) -> str:
        """The message for what HTTP would give as an error's status, body and headers."""
        error = body["error"] | {"code": body["error"].get("code") or body["error"].get("type")}
        return self._named(encode({"type": "error", "status": status, "error": error, "headers": headers}))

    def _named(self, event: bytes) -> str:
        return (
            event if self.name is None else b'%b,"stream_id":%b}' % (event[:-1], encode(self.name))
        ).decode()


def has_failed(stream: bytes) -> bool:
    """JSON has no raw line break, so no text of a model's can look like this event."""
    return _ERROR in stream
