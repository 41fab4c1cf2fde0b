"""Builds a tiny model whose thinking every engine's parser accepts.

It is SmolLM2-135M with two spare tokens renamed to the think tags, and embedded so that the model closes
the block where it would have said "So". It was never trained to reason, so assert on shape, not on text.
"""

import functools
import hashlib
import json
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download

from tests.support.programs import CACHE
from thinkwire.embedded.weights import convert, metadata

STOCK = "HuggingFaceTB/SmolLM2-135M-Instruct"
OPEN_ID, CLOSE_ID = 15, 16

# At temperature 0 these give thinking and then an answer.
APPLES = "I have 3 apples and buy 2 more. How many do I have?"  # llama.cpp and Ollama
PENS = "I have 4 pens and buy 3 more. How many do I have?"  # vLLM

_TURNS = r"""
{%- if tools %}
  {{- '<|im_start|>system\nYou can call these functions:\n<tools>\n' }}
  {%- for tool in tools %}{{- tool | tojson }}{{- '\n' }}{%- endfor %}
  {{- '</tools>\nTo call one, write:\n<tool_call>\n{"name": NAME, "arguments": OBJECT}\n</tool_call>' }}
  {{- '<|im_end|>\n' }}
{%- endif %}
{%- for message in messages %}
  {%- if message.role == 'tool' %}
    {{- '<|im_start|>user\n<tool_response>\n' + message.content + '\n</tool_response>' }}
  {%- else %}
    {{- '<|im_start|>' + message.role + '\n' }}
    {%- if message.reasoning_content %}
      {{- '<think>\n' + (message.reasoning_content | trim) + '\n</think>\n\n' }}
    {%- endif %}
    {{- message.content or '' }}
    {%- for call in message.tool_calls or [] %}
      {%- if message.content or not loop.first %}{{- '\n' }}{%- endif %}
      {%- set arguments = call.function.arguments %}
      {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
      {{- arguments if arguments is string else arguments | tojson }}
      {{- '}\n</tool_call>' }}
    {%- endfor %}
  {%- endif %}
  {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
  {{- '<|im_start|>assistant\n' }}
  {%- if enable_thinking is defined and enable_thinking is false %}
    {{- '<think>\n\n</think>\n\n' }}
""".lstrip()

PROMPT_OPENS = _TURNS + "  {%- else %}\n    {{- '<think>\\n' }}\n  {%- endif %}\n{%- endif %}\n"
MODEL_OPENS = _TURNS + "  {%- endif %}\n{%- endif %}\n"

# Ollama ignores the Jinja template, and reads the think and tool tags out of this one.
_MODELFILE = '''FROM ./think.gguf
PARAMETER repeat_penalty 1
PARAMETER num_thread 1
TEMPLATE """{{ if .Tools }}<|im_start|>system
You can call these functions:
<tools>
{{ range .Tools }}{"type": "function", "function": {{ .Function }}}
{{ end }}</tools>
To call one, write:
<tool_call>
{"name": NAME, "arguments": OBJECT}
</tool_call><|im_end|>
{{ end }}
{{- range $i, $_ := .Messages }}
{{- $last := eq (len (slice $.Messages $i)) 1 }}
{{- if eq .Role "tool" }}<|im_start|>user
<tool_response>
{{ .Content }}
</tool_response>
{{- else }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>
{{ .Thinking }}
</think>

{{ end }}{{ .Content }}
{{- if .ToolCalls }}{{ range .ToolCalls }}<tool_call>
{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}
</tool_call>{{ end }}{{ end }}
{{- end }}
{{- if not (and $last (eq .Role "assistant")) }}<|im_end|>
{{ if $last }}<|im_start|>assistant
<think>
{{ if and $.IsThinkSet (not $.Think) }}
</think>

{{ end }}{{ end }}{{ end }}{{ end }}"""
'''


@dataclass(frozen=True)
class ThinkModel:
    folder: Path  # for vLLM, and for its tokenizer.json
    gguf: Path
    modelfile: Path
    model_opens: Path  # a Jinja template that leaves opening the block to the model


@functools.cache
def stock_folder():
    """The unchanged checkpoint, in the Hugging Face cache."""
    names = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]
    paths = [hf_hub_download(STOCK, name) for name in [*names, "model.safetensors"]]
    return Path(paths[0]).parent


@functools.cache
def think_model():
    """The model's files, built again only when this module or the converter has changed."""
    recipe = b"".join(Path(file).read_bytes() for file in (__file__, convert.__file__, metadata.__file__))
    root = CACHE / f"think-{hashlib.sha256(recipe).hexdigest()[:12]}"
    if not root.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
            build(Path(scratch, "model"))
            if not root.exists():
                Path(scratch, "model").rename(root)
    return ThinkModel(root / "think", root / "think.gguf", root / "Modelfile", root / "model-opens.jinja")


def build(root):
    folder = root / "think"
    folder.mkdir(parents=True, exist_ok=True)
    for name in ("config.json", "generation_config.json", "model.safetensors"):
        shutil.copyfile(stock_folder() / name, folder / name)
    vocabulary = _rename_tokens(folder)
    _embed_tags(folder / "model.safetensors", vocabulary)
    convert.convert(folder, root / "think.gguf")
    (root / "Modelfile").write_text(_MODELFILE)
    (root / "model-opens.jinja").write_text(MODEL_OPENS)


def _rename_tokens(folder):
    tokenizer = json.loads((stock_folder() / "tokenizer.json").read_bytes())
    config = json.loads((stock_folder() / "tokenizer_config.json").read_bytes())
    vocabulary = tokenizer["model"]["vocab"]
    for token_id, tag in ((OPEN_ID, "<think>"), (CLOSE_ID, "</think>")):
        added = tokenizer["added_tokens"][token_id]
        vocabulary[tag] = vocabulary.pop(added["content"])
        added.update(content=tag, special=False)
        config["added_tokens_decoder"][str(token_id)].update(content=tag, special=False)
    config["chat_template"] = PROMPT_OPENS
    (folder / "tokenizer.json").write_text(json.dumps(tokenizer))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return vocabulary


def _embed_tags(weights, vocabulary):
    with weights.open("rb") as file:
        length = int.from_bytes(file.read(8), "little")
        entry = json.loads(file.read(length))["model.embed_tokens.weight"]
    offset = 8 + length + entry["data_offsets"][0]
    rows = np.memmap(weights, "<u2", "r+", offset, tuple(entry["shape"]))
    for token_id, like, scale in ((OPEN_ID, "Ċ", 0.9), (CLOSE_ID, "So", 1.1)):
        row = (rows[vocabulary[like]].astype(np.uint32) << 16).view(np.float32) * np.float32(scale)
        rows[token_id] = (row.view(np.uint32) + 0x8000) >> 16  # The nearest bfloat16.
    rows.flush()
