"""Builds a checkpoint of each architecture that can be converted, with random weights and under 1 MB."""

import json

import numpy as np

TEXTS = [
    "What is 12345 * 4.50?  It's  49,380! IT'S 12345.",
    "<|im_start|>user\nnaïve 思考 🙂<|im_end|>\n",
    "def f(x):\n\treturn x  # <think>\r\n\n\n    pass",
]

_BYTES = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_SPLIT = {"type": "Split", "pattern": {"Regex": _WORDS}, "behavior": "Isolated", "invert": False}
_DIGITS = {"type": "Digits", "individual_digits": True}
_SCALES = {
    "attention_multiplier": 0.125,
    "embedding_multiplier": 12.0,
    "residual_multiplier": 0.25,
    "logits_scaling": 8.0,
}

# The pre-tokenizer that each has on the hub, `ignore_merges`, and its own keys of the config.
KINDS = {
    "llama": ({"type": "Sequence", "pretokenizers": [_DIGITS, _BYTES]}, False, {}),
    "smollm3": ({"type": "Sequence", "pretokenizers": [_SPLIT, _BYTES | {"use_regex": False}]}, True, {}),
    "granite": (_BYTES, False, _SCALES),
}

# Each pre-tokenizer lets other ones of these apply to TEXTS, and no merge leads to "def".
_MERGES = [("1", "2"), ("3", "4"), ("Ġ", "4"), ("(", "x"), (":", "Ċ"), ("'", "S")]
_WORDS_WITHOUT_MERGES = ["def"]
_ADDED = {"<|im_start|>": True, "<|im_end|>": True, "<think>": False}
_WIDTH = 64


def change(file, **fields):
    file.write_text(json.dumps(json.loads(file.read_bytes()) | fields))


def tiny_model(folder, kind):
    folder.mkdir()
    pre_tokenizer, ignore_merges, own = KINDS[kind]
    size = _write_tokenizer(folder, pre_tokenizer, ignore_merges)
    config = {
        "model_type": kind,
        "vocab_size": size,
        "hidden_size": _WIDTH,
        "intermediate_size": _WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "num_key_value_heads": 1,
        "max_position_embeddings": 8192,
        "rms_norm_eps": 1e-5,
        "tie_word_embeddings": True,
        "bos_token_id": size - 3,
        "eos_token_id": size - 2,
    }
    (folder / "config.json").write_text(json.dumps(config | own))
    (folder / "chat_template.jinja").write_text("{% for m in messages %}{{ m.content }}{% endfor %}")
    _write_weights(folder / "model.safetensors", size)
    return folder


def _write_tokenizer(folder, pre_tokenizer, ignore_merges):
    printable = [*range(33, 127), *range(161, 173), *range(174, 256)]
    tokens = [*map(chr, printable), *map(chr, range(256, 512 - len(printable)))]
    tokens += [*map("".join, _MERGES), *_WORDS_WITHOUT_MERGES]
    flags = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized"), False)
    tokenizer = {
        "version": "1.0",
        "added_tokens": [
            {"id": at, "content": text, "special": special} | flags
            for at, (text, special) in enumerate(_ADDED.items(), len(tokens))
        ],
        "normalizer": None,
        "pre_tokenizer": pre_tokenizer,
        "model": {
            "type": "BPE",
            "ignore_merges": ignore_merges,
            "vocab": {text: at for at, text in enumerate(tokens)},
            "merges": _MERGES,
        },
    }
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    return len(tokens) + len(_ADDED)


def _write_weights(file, vocabulary):
    shapes = {"embed_tokens": (vocabulary, _WIDTH), "norm": (_WIDTH,)}
    shapes |= {f"layers.0.{name}_layernorm": (_WIDTH,) for name in ("input", "post_attention")}
    shapes |= {f"layers.0.mlp.{name}_proj": (_WIDTH, _WIDTH) for name in ("gate", "up", "down")}
    shapes |= {f"layers.0.self_attn.{name}_proj": (_WIDTH, _WIDTH) for name in "qo"}
    shapes |= {f"layers.0.self_attn.{name}_proj": (_WIDTH // 2, _WIDTH) for name in "kv"}
    random, header, data = np.random.default_rng(0), {}, b""
    for name, shape in shapes.items():
        begin, data = len(data), data + random.normal(0, 0.1, shape).astype("<f4").tobytes()
        header[f"model.{name}.weight"] = {"dtype": "F32", "shape": shape, "data_offsets": (begin, len(data))}
    head = json.dumps(header).encode()
    file.write_bytes(len(head).to_bytes(8, "little") + head + data)
