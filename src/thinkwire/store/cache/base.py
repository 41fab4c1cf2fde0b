"""Values kept by key for a time, within a bounded size. What was used longest ago goes first."""

from collections.abc import Sequence
from typing import Protocol

# A read is written down only after this share of the lifetime, so that most reads write nothing.
STALE = 0.01


class Cache(Protocol):
    """Bytes by key, on one machine or shared. Any entry may be gone at the next read."""

    async def get(self, keys: Sequence[bytes]) -> dict[bytes, bytes]:
        """Those that are there and have not expired. To read one is to use it."""
        ...

    async def put(self, key: bytes, value: bytes) -> None:
        """A value that is larger than the whole cache is not kept."""
        ...

    async def delete(self, key: bytes) -> None: ...

    async def prune(self) -> None:
        """Remove what has expired, and what does not fit."""
        ...

    def close(self) -> None: ...
