"""The fixes that the doctor can name: an engine's flags, and lines for the config file."""

import glob

import tomli_w

from thinkwire.core.events import Json
from thinkwire.upstreams.model import Model

# What to change on the engine's side, by dialect and then by problem.
_ENGINE_FIXES = {
    "vllm": {
        "parser": "Start vLLM with the model's own --reasoning-parser NAME, or with none.",
        "tools": "Start vLLM with --enable-auto-tool-choice --tool-call-parser NAME.",
        "history": "Start vLLM with --chat-template FILE, and render reasoning_content in it.",
        "continuation": "Start vLLM with --chat-template FILE, and keep a last turn's thinking in it.",
    },
    "sglang": {
        "parser": "Start SGLang with the model's own --reasoning-parser NAME, or with none.",
        "history": "Start SGLang with --chat-template FILE, and render reasoning_content in it.",
    },
    "llamacpp": {
        "format": "Start llama-server with --jinja. If it has that, add these lines to the config file.",
        "thinking": "Start llama-server with --jinja --reasoning on --reasoning-budget -1.",
        "tools": "Start llama-server with --jinja.",
        "history": "Start llama-server with --chat-template-file FILE, and render reasoning_content in it.",
        "continuation": "Start llama-server with --chat-template-file FILE, and keep a last turn's thinking.",
    },
    "ollama": {
        "history": "In the Modelfile's TEMPLATE, render {{ .Thinking }} in assistant messages.",
        "continuation": "In the Modelfile's TEMPLATE, render {{ .Thinking }} in a last assistant message, "
        "and leave that message open.",
    },
}


def engine_fix(model: Model, problem: str) -> str:
    return _ENGINE_FIXES.get(model.profile.dialect_name, {}).get(problem, "")


def upstream_lines(upstream: str, keys: Json) -> str:
    return tomli_w.dumps({"upstreams": {upstream: keys}}).strip()


def option_lines(model: Model, keys: Json) -> str:
    return tomli_w.dumps({"models": {glob.escape(f"{model.client.name}/{model.profile.name}"): keys}}).strip()


def dialect_lines(model: Model, keys: Json) -> str:
    """For this model alone, since nothing was seen of the others."""
    dialect = {"models": {glob.escape(model.profile.name): keys}}
    return tomli_w.dumps({"dialects": {model.profile.dialect_name: dialect}}).strip()
