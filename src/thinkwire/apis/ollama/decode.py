"""The body of Ollama's /api/chat or /api/generate as a Request."""

from typing import Any, get_args

from thinkwire.apis.control import take_control
from thinkwire.apis.fields import objects, optional, required
from thinkwire.apis.ollama.turns import chat_turns, prompt_turns
from thinkwire.apis.prefill import continue_last_turn
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import merged, without
from thinkwire.core.request import Control, Effort, Request
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.switch import template_switch

# Options and their types: those that OpenAI's API shares, and those that only some dialects accept.
_COMMON = {"temperature": float, "top_p": float, "presence_penalty": float, "frequency_penalty": float}
_SAMPLERS = {
    "top_k": int, "min_p": float, "typical_p": float, "repeat_penalty": float, "repeat_last_n": int,
    "num_ctx": int,
}  # fmt: skip
_HANDLED_OPTIONS = frozenset({*_COMMON, *_SAMPLERS, "seed", "num_predict", "stop"})
_HANDLED = frozenset(
    {"model", "messages", "prompt", "system", "images", "stream", "options", "format", "tools"}
    | {"logprobs", "top_logprobs", "chat_template_kwargs"}
)
# These control how Ollama loads and runs a model. The upstream decides that, so they are dropped.
_RUNNER_FIELDS = frozenset(
    {"keep_alive", "truncate", "shift", "options.num_keep", "options.num_batch"}
    | {"options.num_gpu", "options.main_gpu", "options.use_mmap", "options.num_thread"}
)
# They need the prompt as text or as tokens, and the pipeline works on messages.
_RAW_PROMPT = ("raw", "template", "suffix", "context")


def decode_chat(body: Json, dialect: Dialect) -> Request:
    request = _request(body, chat_turns(body), dialect)
    if tools := objects(optional(body, "tools", list) or [], "tools"):
        request.fields["tools"] = [_tool(tool, f"tools[{index}].") for index, tool in enumerate(tools)]
    last = request.messages[-1] if request.messages else {}
    if last.get("role") == "assistant" and last["content"] and dialect.wire != "messages":
        continue_last_turn(request, dialect)
    return request


def decode_generate(body: Json, dialect: Dialect) -> Request:
    for name in _RAW_PROMPT:
        if body.get(name):
            raise bad_field(name, "is not supported. Use /api/chat, or /v1/completions for a raw prompt")
    return _request(body, prompt_turns(body), dialect)


def _request(body: Json, messages: list[Json], dialect: Dialect) -> Request:
    request = Request(
        model=required(body, "model", str),
        messages=messages,
        stream=optional(body, "stream", bool) is not False,
        control=_control(body, dialect),
        fields=_format(body),
        schema_fields={"": "format"},
        drops_call_ids=True,
    )
    _add_options(request, body, dialect)
    if optional(body, "logprobs", bool):
        request.fields["logprobs"] = True
        if top_logprobs := optional(body, "top_logprobs", int):
            request.fields["top_logprobs"] = top_logprobs
    if body.get("chat_template_kwargs"):
        request.fields["chat_template_kwargs"] = body["chat_template_kwargs"]
    if request.stream and dialect.controls_as_sent:
        request.fields["stream_options"] = {"include_usage": True}  # This API always has the counts.

    # Ollama ignores unknown fields but other providers may reject them, so they are dropped.
    options = body.get("options") or {}
    rest = [name for name in body.keys() - _HANDLED if body[name]]
    rest += [f"options.{name}" for name in options.keys() - _HANDLED_OPTIONS if options[name] is not None]
    request.notes.adapted.update(name if name in _RUNNER_FIELDS else "unknown_fields" for name in rest)
    return request


def _control(body: Json, dialect: Dialect) -> Control:
    if type(level := body.get("think")) is str and level not in (*get_args(Effort), "none"):
        raise bad_field("think", f"must be true, false or one of {', '.join(get_args(Effort))}")
    control = take_control(body)
    if dialect.controls_as_sent and level is not None:
        # The server is of an unknown kind, so `think` is translated to common chat fields.
        translated: Any = (
            {"reasoning_effort": level} if control.effort == level else template_switch(None, True)
        )
        translated = (dialect.off or {}) if control.enabled is False else translated
        control.as_sent, control.respelled = merged(translated, without(control.as_sent, "think")), True
    return control


def _add_options(request: Request, body: Json, dialect: Dialect) -> None:
    options, fields = optional(body, "options", dict) or {}, request.fields
    for name, kind in (_COMMON | _SAMPLERS).items():
        if (value := _number(options, name, kind)) is None:
            continue
        if field := name if name in _COMMON else dialect.samplers.get(name):
            fields[field] = value
        else:
            request.notes.adapted.add(f"options.{name}")
    # Ollama reads a negative seed as random, and a `num_predict` below 1 as no limit.
    for name, field, minimum in (("seed", "seed", 0), ("num_predict", "max_tokens", 1)):
        if (value := _number(options, name, int)) is not None and value >= minimum:
            fields[field] = value
    if stops := optional(body, "options.stop", list):
        if not all(type(one) is str for one in stops):
            raise bad_field("options.stop", "must be a list of strings")
        fields["stop"] = stops


def _number(options: Json, name: str, kind: type) -> Any:
    if kind is int:
        return optional(options, name, int, "options.")
    if (value := options.get(name)) is not None and type(value) not in (int, float):
        raise bad_field(f"options.{name}", "must be a number")
    return value


def _format(body: Json) -> Json:
    wanted = body.get("format")
    if wanted in (None, ""):
        return {}
    if wanted in ("json", {}):
        return {"response_format": {"type": "json_object"}}
    if type(wanted) is not dict:
        raise bad_field("format", 'must be "json" or a JSON Schema')
    return {"response_format": {"type": "json_schema", "json_schema": {"name": "output", "schema": wanted}}}


def _tool(tool: Json, at: str) -> Json:
    """Normalize a tool's schema. Ollama does not validate schemas, so its clients send invalid ones."""
    if "function" not in tool and tool.get("type") not in (None, "function"):
        return tool  # One of the upstream's own, if it has any.
    required(tool, "function.name", str, at)
    given = optional(tool, "function.parameters", dict, at) or {}
    schema = {key: value for key, value in given.items() if value not in (None, "")}
    properties = optional(tool, "function.parameters.properties", dict, at) or {}
    for one in properties.values():
        # Ollama's Python package writes a union as "integer, string".
        if type(one) is dict and type(kinds := one.get("type")) is str and ", " in kinds:
            one["type"] = kinds.split(", ")
    parameters = {"type": "object"} | schema | {"properties": properties}
    return {"type": "function", "function": tool["function"] | {"parameters": parameters}}
