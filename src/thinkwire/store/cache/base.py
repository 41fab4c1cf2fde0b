"""The interface through which requests use a cache."""

from collections.abc import Sequence
from typing import Protocol

# What a key holds once two different values have been put under it.
CONFLICT = b""


class Cache(Protocol):
    """Bytes by key, on one machine or shared. Any entry may be gone at the next read."""

    async def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Return the entries that exist and have not expired. Reading an entry renews its lifetime."""
        ...

    async def put(self, owner: bytes, keys: Sequence[bytes], value: bytes) -> None:
        """Store the value under each key, or raise a `ThinkwireError` that says why it was not stored."""
        ...

    async def delete(self, keys: Sequence[bytes]) -> None: ...
