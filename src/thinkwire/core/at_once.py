"""What a function returns when its caller awaits it, and there is nothing to wait for.

A coroutine would be made, run and freed for every chunk.
"""

from collections.abc import Awaitable
from typing import cast


class _AtOnce:
    __await__ = ().__iter__


AT_ONCE = cast(Awaitable[None], _AtOnce())
