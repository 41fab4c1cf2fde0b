"""Converts a safetensors checkpoint to a quantized GGUF file, with one tensor in memory at a time."""

import json
import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf import GGMLQuantizationType as Kind
from numpy.typing import NDArray

from thinkwire.core.errors import ThinkwireError
from thinkwire.embedded.weights.metadata import ARCHITECTURES, Json, describe

WEIGHTS = "model*.safetensors"

# Four bits are faster and half the size, but a smaller model loses too much by them.
_FOUR_BITS_FROM = 2 * 10**9
_FILE_TYPES = {Kind.Q8_0: gguf.LlamaFileType.MOSTLY_Q8_0, Kind.Q4_0: gguf.LlamaFileType.MOSTLY_Q4_0}
# These choose the next token, so they keep eight bits.
_VOCABULARY = ("token_embd.weight", "output.weight")
_HEADS = {"q_proj.weight": "num_attention_heads", "k_proj.weight": "num_key_value_heads"}
_DTYPES = {"F32": "<f4", "F16": "<f2", "BF16": "<u2"}
_ROWS_AT_ONCE = 256


class _Tensor(NamedTuple):
    """Where it is in the checkpoint, and what it becomes."""

    file: Path
    offset: int
    dtype: str
    shape: tuple[int, ...]
    name: str
    kind: Kind
    heads: int | None

    @property
    def size(self) -> int:
        return _size(math.prod(self.shape), self.kind)


def converted_size(folder: Path) -> int:
    """The bytes of the converted tensors. It needs no weights, and refuses what cannot be converted."""
    with _explained():
        config = describe(folder)[1]
        layers, vocabulary = _parameters(config)
        return _size(layers, _quantization(config)) + _size(vocabulary, Kind.Q8_0)


def convert(
    folder: Path, target: Path, report: Callable[[int, int], None] = lambda done, total: None
) -> None:
    """Convert the checkpoint in `folder` to `target`, and report the bytes written and the total."""
    with _explained():
        writer, config = describe(folder)
        writer.add_file_type(_FILE_TYPES[_quantization(config)])
        tensors = _list_tensors(folder, config)
        for one in tensors:
            writer.add_tensor_info(one.name, one.shape, np.dtype(np.float32), one.size, one.kind)
    done, total = 0, sum(one.size for one in tensors)
    with closing(writer):
        writer.write_header_to_file(target)
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for one in tensors:
            report(done, total)
            writer.write_tensor_data(_quantized(one))
            done += one.size
    report(done, total)


@contextmanager
def _explained() -> Iterator[None]:
    """Turn any failure to read the checkpoint into an error for the user."""
    try:
        yield
    except (ThinkwireError, KeyError, OSError, ValueError, TypeError) as error:
        cause = f"it has no {error}" if isinstance(error, KeyError) else error
        raise ThinkwireError(
            f"this checkpoint cannot be converted, because {cause}. Give a GGUF file or repository instead"
        ) from error


def _parameters(config: Json) -> tuple[int, int]:
    """The parameter counts of the layers and of the vocabulary."""
    attention = 2 * config["head_dim"] * (config["num_attention_heads"] + config["num_key_value_heads"])
    layers = config["num_hidden_layers"] * (attention + 3 * config["intermediate_size"])
    vocabulary = config["vocab_size"] * (1 if config.get("tie_word_embeddings") else 2)
    return layers * config["hidden_size"], vocabulary * config["hidden_size"]


def _quantization(config: Json) -> Kind:
    return Kind.Q4_0 if sum(_parameters(config)) >= _FOUR_BITS_FROM else Kind.Q8_0


def _size(parameters: int, kind: Kind) -> int:
    block, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    return parameters // block * block_bytes


def _list_tensors(folder: Path, config: Json) -> list[_Tensor]:
    files = sorted(folder.glob(WEIGHTS))
    if not files:
        raise ThinkwireError("it has no model.safetensors")
    names = gguf.get_tensor_name_map(ARCHITECTURES[config["model_type"]].gguf, config["num_hidden_layers"])
    tensors = []
    for file in files:
        for name, offset, dtype, shape in _read_header(file):
            renamed = names.get_name(name, try_suffixes=(".weight",))
            if renamed is None:
                raise ThinkwireError(f"its tensor {name!r} is not part of a {config['model_type']} model")
            kind = Kind.Q8_0 if renamed in _VOCABULARY else _quantization(config)
            if len(shape) != 2 or shape[1] % gguf.GGML_QUANT_SIZES[kind][0]:
                kind = Kind.F32
            heads = next((config[key] for ending, key in _HEADS.items() if name.endswith(ending)), None)
            tensors.append(_Tensor(file, offset, dtype, shape, renamed, kind, heads))
    return tensors


def _read_header(path: Path) -> Iterator[tuple[str, int, str, tuple[int, ...]]]:
    """Read the format directly, because the safetensors package cannot give bfloat16 to numpy."""
    size = path.stat().st_size
    with path.open("rb") as file:
        start = 8 + int.from_bytes(file.read(8), "little")
        if start > size:
            raise ThinkwireError(f"{path.name} is not a safetensors file")
        header = json.loads(file.read(start - 8))
    header.pop("__metadata__", None)
    for name, entry in header.items():
        begin, end = entry["data_offsets"]
        if start + end > size:
            raise ThinkwireError(f"{path.name} is cut short")
        if entry["dtype"] not in _DTYPES:
            raise ThinkwireError(f"its {entry['dtype']} weights are not supported")
        yield name, start + begin, entry["dtype"], tuple(entry["shape"])


def _quantized(tensor: _Tensor) -> NDArray[Any]:
    width = tensor.shape[-1]
    rows = np.empty((math.prod(tensor.shape[:-1]), _size(width, tensor.kind)), np.uint8)
    with tensor.file.open("rb") as file:
        file.seek(tensor.offset)
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            part = rows[first : first + _ROWS_AT_ONCE]
            values = np.fromfile(file, _DTYPES[tensor.dtype], len(part) * width).reshape(-1, width)
            if tensor.dtype == "BF16":  # The high half of a float32.
                values = (values.astype(np.uint32) << 16).view(np.float32)
            part[:] = gguf.quants.quantize(values.astype(np.float32, copy=False), tensor.kind).view(np.uint8)
    return _interleave(rows, tensor.heads) if tensor.heads else rows


def _interleave(rows: NDArray[Any], heads: int) -> NDArray[Any]:
    """Transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours."""
    return rows.reshape(heads, 2, -1, rows.shape[1]).swapaxes(1, 2).reshape(rows.shape)
