"""The context window that fits in the host's memory.

llama.cpp can fit one too, but it ignores cgroups, and overlooks the weights that it repacks for a CPU.
"""

import glob
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

from thinkwire.core.events import Json
from thinkwire.embedded.weights.header import read_metadata

MIN_CONTEXT = 8192
_CONTEXT_STEP = 1024
# A context's memory is all taken at the start, so a large machine does not give half of itself to it.
_MAX_CONTEXT_BYTES = 16 * 2**30
# For the gateway, and the engine's cache of prompts.
_HEADROOM_BYTES = 2**30
_SHARD_NUMBER = re.compile(r"-\d{5}(?=-of-\d{5}\.gguf$)")


def fitting_context(model: Path, total: int, root: Path = Path("/")) -> int:
    """The model's trained length, or as much of it as fits in a machine of `total` bytes."""
    metadata = read_metadata(model)
    prefix = metadata.get("general.architecture", b"").decode() + "."
    shape = {key.removeprefix(prefix): value for key, value in metadata.items()}
    fits = _spare_bytes(model, total, root) // max(_bytes_per_token(shape), 1)
    return min(max(fits - fits % _CONTEXT_STEP, MIN_CONTEXT), int(shape.get("context_length", MIN_CONTEXT)))


def _bytes_per_token(shape: Json) -> int:
    """The size of the 16-bit KV cache. It is too high for a model whose layers have a sliding window."""
    heads = shape.get("attention.head_count", 0)
    head_size = shape.get("embedding_length", 0) // max(*(heads if isinstance(heads, list) else [heads]), 1)
    width = shape.get("attention.key_length", head_size) + shape.get("attention.value_length", head_size)
    kv_heads = shape.get("attention.head_count_kv", heads)
    if not isinstance(kv_heads, list):
        kv_heads = [kv_heads] * (shape.get("block_count", 0) // shape.get("full_attention_interval", 1))
    return int(2 * width * sum(kv_heads))


def _spare_bytes(model: Path, total: int, root: Path) -> int:
    """Half of what the weights leave, if that much is free."""
    shards = model.parent.glob(_SHARD_NUMBER.sub("-*", glob.escape(model.name)))
    weights = sum(shard.stat().st_size for shard in shards)
    limit = min([total, *_cgroup_limits(root)])
    free = re.search(r"MemAvailable: +(\d+) kB", _read(root / "proc/meminfo"))
    available = min(limit, int(free[1]) * 1024) if free else limit
    return min((limit - weights) // 2, available - weights - _HEADROOM_BYTES, _MAX_CONTEXT_BYTES)


def _cgroup_limits(root: Path) -> Iterator[int]:
    """The limits of this process's group and its ancestors. In a container, the topmost is its own."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, name = line.split(":", 2)
        if controllers in ("", "memory"):  # Versions 2 and 1.
            group = PurePosixPath(name.lstrip("/"))
            file = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (group, *group.parents):
                if (text := _read(root / "sys/fs/cgroup" / controllers / folder / file).strip()).isdigit():
                    yield int(text)


def _read(path: Path) -> str:
    """Only Linux has these files."""
    with suppress(OSError):
        return path.read_text()
    return ""
