"""Read a GGUF file's metadata. The `gguf` package takes seconds for that, as it indexes every token."""

import mmap
import struct
from pathlib import Path
from typing import Any

from thinkwire.core.events import Json

_UINT32, _STRING, _ARRAY, _UINT64 = 4, 8, 9, 10
# The `struct` code of each type of value, by its number in the format.
_CODES = "BbHhIif?  Qqd"


def read_metadata(path: Path) -> Json:
    """Empty for a damaged file, whose fault llama.cpp describes better."""
    at = 16  # Past the magic number, the version and the count of tensors.

    def read(kind: int) -> Any:
        nonlocal at
        if kind == _STRING:
            size = read(_UINT64)
            at += size
            return data[at - size : at]
        if kind == _ARRAY:
            item = read(_UINT32)
            return [read(item) for _ in range(read(_UINT64))]
        (value,) = struct.unpack_from(code := f"<{_CODES[kind]}", data, at)
        at += struct.calcsize(code)
        return value

    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            count = read(_UINT64) if data[:4] == b"GGUF" else 0
            return {read(_STRING).decode(): read(read(_UINT32)) for _ in range(count)}
    except (struct.error, ValueError, IndexError, OverflowError):
        return {}
