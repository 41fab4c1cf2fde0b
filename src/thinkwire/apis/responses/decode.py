"""Decode a Responses body to a Request, and collect the fields that its response must echo."""

from typing import Any, NamedTuple, get_args

from thinkwire.apis.control import take_control
from thinkwire.apis.fields import objects, one_of, optional, required
from thinkwire.apis.responses.conversation import Conversation, Unseal
from thinkwire.apis.responses.tools import Tools
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, without
from thinkwire.core.request import Control, Effort, Notes, Request
from thinkwire.reasoning.request.truncation import truncated_histories

# Sampling fields that a reply must state, with the API's defaults.
_NUMBERS = {"temperature": 1.0, "top_p": 1.0, "presence_penalty": 0.0, "frequency_penalty": 0.0}
# Fields forwarded to a chat upstream unchanged. Most are extensions of engines and routers.
_FORWARDED = (
    *_NUMBERS,
    *("user", "seed", "stop", "logit_bias", "top_k", "min_p", "repetition_penalty"),
    *("chat_template_kwargs", "provider"),
)
_REFUSED = {
    "background": "Stream the response instead",
    "conversation": "Use `previous_response_id`",
    "prompt": "Send `instructions` and `input`",
    "moderation": "Moderate the text before you send it",
}
# Fields that thinkwire ignores, each with its default. Any other value is reported as ignored.
_IGNORED: Json = {
    "top_logprobs": 0,
    "max_tool_calls": None,
    "context_management": [],
    "text.verbosity": "medium",
    "reasoning.mode": "standard",
    "reasoning.context": "auto",
}
_ACCOUNT = (
    *("service_tier", "safety_identifier"),
    *("prompt_cache_key", "prompt_cache_retention", "prompt_cache_options"),
)
_KNOWN = {
    *_ACCOUNT,
    *_FORWARDED,
    *_REFUSED,
    *_IGNORED,
    *("model", "input", "instructions", "previous_response_id", "store", "include", "text", "metadata"),
    *("stream", "stream_options", "tools", "tool_choice", "parallel_tool_calls", "max_output_tokens"),
    *("client_metadata", "truncation", "generate"),
}
_SUMMARIES = ("auto", "concise", "detailed")


class DecodedRequest(NamedTuple):
    """A decoded request, with what only the encoder of its response needs."""

    request: Request
    tools: Tools
    # The response's fields that repeat the request.
    echo: Json
    wants_sealed: bool
    # The client follows Open Responses where that differs from OpenAI's API.
    open_responses: bool = False


def is_warm_up(body: Json) -> bool:
    """Whether it asks only for a response to continue from, with no output."""
    return optional(body, "generate", bool) is False


def input_items(body: Json) -> list[Json]:
    given = body.get("input")
    if isinstance(given, str):
        return [{"role": "user", "content": given}]
    if given is None and (body.get("previous_response_id") or is_warm_up(body)):
        return []
    if not isinstance(given, list):
        raise bad_field("input", "must be a string or a list")
    return objects(given, "input")


def decode_request(
    body: Json, earlier: list[Json], items: list[Json], unseal: Unseal, *, can_store: bool
) -> DecodedRequest:
    """`earlier` are the items of the responses that this one follows, and `items` are its own."""
    notes = Notes()
    for name, advice in _REFUSED.items():
        if body.get(name):
            raise bad_field(name, f"is not supported. {advice}")
    notes.ignored |= {path for path, default in _IGNORED.items() if dig(body, path) not in (None, default)}
    include = optional(body, "include", list) or []
    if "message.output_text.logprobs" in include:
        notes.ignored.add("include.logprobs")
    if optional(body, "store", bool) and not can_store:
        notes.ignored.add("store")

    tools = Tools(notes)
    tools.add(optional(body, "tools", list) or [], "tools")
    conversation = Conversation(optional(body, "instructions", str), tools, unseal, notes)
    conversation.add(earlier, "previous_response_id")
    conversation.add(items, "input")
    if not ((messages := conversation.messages()) or is_warm_up(body)):
        raise bad_field("input", "has no message")
    fields = tools.fields(body) | _response_format(body)
    echo = _echo(body, can_store)
    if echo["max_output_tokens"] is not None:
        fields["max_tokens"] = echo["max_output_tokens"]
    control = _control(body)
    if not _KNOWN.issuperset(body):
        notes.ignored.add("unknown_fields")
    request = Request(
        model=echo["model"],
        messages=messages,
        stream=bool(optional(body, "stream", bool)),
        control=control,
        fields=fields | {name: body[name] for name in _FORWARDED if body.get(name) is not None},
        account_fields={name: body[name] for name in _ACCOUNT if body.get(name) not in (None, "auto")},
        native_api="responses" if tools.native or conversation.has_unknown else None,
        native_tools=tools.native,
        phases=conversation.phases,
        schema_fields=tools.schema_fields | {"": "text.format.schema"},
        only_offered_tools=dig(body, "tool_choice.type") == "allowed_tools",
        shorten=truncated_histories if echo["truncation"] == "auto" else None,
        notes=notes,
    )
    return DecodedRequest(request, tools, echo, "reasoning.encrypted_content" in include or not echo["store"])


def _control(body: Json) -> Control:
    for key in ("summary", "generate_summary", "mode", "context"):
        body["reasoning"] = without(body, f"reasoning.{key}").get("reasoning")
    if not body["reasoning"]:
        del body["reasoning"]
    control = take_control(body)
    # `as_sent` goes to servers of an unknown kind, which are likelier to accept `reasoning_effort`.
    if effort := dig(control.as_sent, "reasoning.effort"):
        control.as_sent = without(control.as_sent, "reasoning.effort") | {"reasoning_effort": effort}
    return control


def _response_format(body: Json) -> Json:
    optional(body, "text", dict)
    if optional(body, "text.format", dict) is None:
        return {}
    required(body, "text.format.type", str)
    kind = one_of(body, "text.format.type", ("text", "json_object", "json_schema"))
    if kind != "json_schema":
        return {} if kind == "text" else {"response_format": {"type": kind}}
    schema = {
        "name": required(body, "text.format.name", str),
        "schema": required(body, "text.format.schema", dict),
        "description": optional(body, "text.format.description", str),
        "strict": optional(body, "text.format.strict", bool),
    }
    given = {key: value for key, value in schema.items() if value is not None}
    return {"response_format": {"type": kind, "json_schema": given}}


def _echo(body: Json, can_store: bool) -> Json:
    limit = optional(body, "max_output_tokens", int)
    if limit is not None and not 0 < limit < 2**31:
        raise bad_field("max_output_tokens", f"must be from 1 to {2**31 - 1}")
    metadata = optional(body, "metadata", dict) or {}
    if not all(type(value) is str for value in metadata.values()):
        raise bad_field("metadata", "must have only strings as values")
    optional(body, "reasoning", dict)
    effort = optional(body, "reasoning.effort", str)
    summary = one_of(body, "reasoning.summary", (*_SUMMARIES, "none"))
    summary = summary or one_of(body, "reasoning.generate_summary", _SUMMARIES)
    texts = ("instructions", "previous_response_id", "safety_identifier", "prompt_cache_key")
    return {
        "model": required(body, "model", str),
        **{name: optional(body, name, str) for name in texts},
        **{name: _number(body, name, default) for name, default in _NUMBERS.items()},
        "reasoning": {
            "effort": effort if effort in ("none", *get_args(Effort)) else None,
            "summary": summary if summary in _SUMMARIES else None,
        },
        "text": {"format": dig(body, "text.format") or {"type": "text"}},
        "tools": [_tool_with_defaults(tool) for tool in body.get("tools") or ()],
        "tool_choice": body.get("tool_choice") or "auto",
        "parallel_tool_calls": body.get("parallel_tool_calls") is not False,
        "max_output_tokens": limit,
        "metadata": metadata,
        "store": can_store and body.get("store") is not False,
        "background": False,
        "max_tool_calls": None,
        "service_tier": "default",
        "top_logprobs": 0,
        "truncation": one_of(body, "truncation", ("auto", "disabled")) or "disabled",
    }


def _number(body: Json, name: str, default: float) -> Any:
    value = body.get(name)
    if value is not None and type(value) not in (int, float):
        raise bad_field(name, "must be a number")
    return default if value is None else value


def _tool_with_defaults(tool: Json) -> Json:
    return (
        {"description": None, "parameters": None, "strict": False} | tool
        if tool["type"] == "function"
        else tool
    )
