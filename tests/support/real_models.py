"""Two models that were trained to reason, converted once into `.cache/`."""

import functools
import os
import tempfile
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from tests.support import engines
from tests.support.programs import CACHE
from thinkwire.embedded.children import Children
from thinkwire.embedded.weights.find import find_sources, find_weights

SMOLLM3, GRANITE = "HuggingFaceTB/SmolLM3-3B", "ibm-granite/granite-3.3-2b-instruct"
HOME = CACHE / "real"
# One is steadier where other work shares the cores.
THREADS = int(os.environ.get("THINKWIRE_TEST_THREADS", "2"))

# Ollama does not read a GGUF's own template. Like most of its library's, this one writes a bare closer.
_MODELFILE = '''PARAMETER repeat_penalty 1
TEMPLATE """<|im_start|>system
Reasoning Mode: {{ if and .IsThinkSet (not .Think) }}/no_think{{ else }}/think{{ end }}

{{ .System }}

{{ range $i, $_ := .Messages }}
{{- $last := eq (len (slice $.Messages $i)) 1 }}
{{- if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}
{{- if not (and $last (eq .Role "assistant")) }}<|im_end|>
{{ if $last }}<|im_start|>assistant
{{ if and $.IsThinkSet (not $.Think) }}<think>

</think>
{{ end }}{{ end }}{{ end }}{{ end }}{{ end }}"""
'''


@functools.cache
def gguf(repository):
    with mock.patch.dict(os.environ, THINKWIRE_HOME=str(HOME)):
        return find_weights(find_sources(repository), Children(), lambda name, progress: None).path


def embedded(repository):
    return engines.xllamacpp(gguf(repository), THREADS)


def llama_server(*flags):
    return engines.llama_server(*flags, gguf=gguf(SMOLLM3))


@contextmanager
def ollama():
    with tempfile.TemporaryDirectory() as folder:
        modelfile = Path(folder, "Modelfile")
        modelfile.write_text(f"FROM {gguf(SMOLLM3)}\nPARAMETER num_thread {THREADS}\n{_MODELFILE}")
        with engines.ollama(modelfile, "smollm3") as engine:
            # This loads the model, which on a busy machine takes longer than the gateway waits for a prompt.
            engines.call(engine, "/api/generate", {"model": engine.model, "stream": False})
            yield engine
