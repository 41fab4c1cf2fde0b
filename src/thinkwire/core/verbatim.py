"""A chat client's messages as the bytes that they came in, to send on in place of those left unchanged.

Encoding a long history again would add about a tenth to the CPU time of its request.
"""

from msgspec import Raw, Struct, json

from thinkwire.core.events import Json

# Below this, encoding them again costs next to nothing.
_MIN_BYTES = 2**14


class _Body(Struct):
    messages: list[Raw]


_decode = json.Decoder(_Body).decode


class Verbatim:
    """`messages` were decoded from `body`. One that is changed has to be copied, as every repair does."""

    def __init__(self, messages: list[Json], body: bytes) -> None:
        # Held, so that no other object can come to have one of their ids.
        self._messages = tuple(messages)
        self._by_id = dict(zip(map(id, messages), _decode(body).messages, strict=True))

    @classmethod
    def if_cheaper(cls, messages: list[Json], body: bytes) -> "Verbatim | None":
        """ASCII is encoded as fast as its messages' bounds are found. Other text is slower."""
        return None if len(body) < _MIN_BYTES or body.isascii() else cls(messages, body)

    def of(self, messages: list[Json]) -> list[Json | Raw]:
        return list(map(self._by_id.get, map(id, messages), messages))
