"""A Messages body as a Request."""

from thinkwire.apis.fields import optional, required
from thinkwire.apis.messages.parts import PartReader
from thinkwire.apis.messages.plain import plain_messages
from thinkwire.apis.messages.signatures import Signatures
from thinkwire.apis.messages.thinking import take_thinking
from thinkwire.apis.messages.tools import tool_fields
from thinkwire.apis.messages.turns import decode_turns
from thinkwire.apis.prefill import continue_last_turn
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.core.request import Notes, Request
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.cap.stops import MAX_STOP_CHARS, MAX_STOPS

_HANDLED = frozenset(
    {"model", "messages", "system", "stream", "max_tokens", "stop_sequences", "tools", "tool_choice"}
    | {"output_config", "output_format", "temperature", "top_p", "top_k", "chat_template_kwargs"}
)
# Passed to a Messages upstream, and to no other.
_NATIVE = frozenset({"metadata", "cache_control", "service_tier", "inference_geo"})
# They need Anthropic's servers, or a beta header.
_NEVER_SENT = frozenset({"context_management", "container", "diagnostics", "speed"})
# Dropping one of these would change what the request means, so they are rejected.
_REFUSED = {
    "mcp_servers": "names servers that only Anthropic can call. Send their tools in `tools`",
    "thread": "is not supported: no conversation is kept here. Send all of it in `messages`",
    "compaction": "is not supported. Ask for a summary in a message",
}


def decode_request(
    body: Json, dialect: Dialect, signatures: Signatures, *, counting: bool = False
) -> Request:
    """Decode the body. With `counting`, it is for `count_tokens` and needs no `max_tokens`."""
    native = dialect.wire == "messages"
    max_tokens = None if counting else required(body, "max_tokens", int)
    if max_tokens is not None and not 0 <= max_tokens < 2**31:
        raise bad_field("max_tokens", f"must be from 0 to {2**31 - 1}")
    notes = Notes()
    if max_tokens == 0 and not native:
        # A limit of 0 only warms the prompt cache. Chat's lowest limit is 1.
        max_tokens = 1
        notes.adapted.add("max_tokens=1")
    for name, problem in _REFUSED.items():
        if body.get(name):
            raise bad_field(name, problem)
    if dig(body, "billing_policy.bill_to") not in (None, "self"):
        raise bad_field("billing_policy", "is not supported: the gateway's own account would be billed")
    optional(body, "output_config", dict)
    control = take_thinking(body, max_tokens, dialect)
    # History that is forwarded unchanged is not filtered later, so others' signatures are dropped now.
    reader = PartReader(native, notes.adapted)
    messages = decode_turns(body, reader, signatures, foreign="as_sent" not in dialect.history)
    tools, native_tools = tool_fields(body, notes.adapted, native=native)
    request = Request(
        model=required(body, "model", str),
        messages=messages,
        stream=bool(optional(body, "stream", bool)),
        control=control,
        fields=_sampling(body, max_tokens) | tools | _format(body),
        native_api="messages" if native_tools else None,
        native_tools=native_tools,
        notes=notes,
        schema_fields=_schema_fields(body),
        needs_stop=True,
    )
    if not native:
        request.messages = plain_messages(messages, request.notes.adapted)
    _other_fields(request, body, dialect)
    if not native and messages[-1]["role"] == "assistant":
        continue_last_turn(request, dialect)
    return request


def _sampling(body: Json, max_tokens: int | None) -> Json:
    for name in ("temperature", "top_p"):
        if body.get(name) is not None and type(body[name]) not in (int, float):
            raise bad_field(name, "must be a number")
    stops = optional(body, "stop_sequences", list) or []
    if len(stops) > MAX_STOPS or not all(type(one) is str and len(one) <= MAX_STOP_CHARS for one in stops):
        limits = f"at most {MAX_STOPS} strings of at most {MAX_STOP_CHARS} characters"
        raise bad_field("stop_sequences", f"must be {limits}")
    fields = {name: body.get(name) for name in ("temperature", "top_p", "chat_template_kwargs")}
    fields |= {"max_tokens": max_tokens, "stop": stops or None}
    return {name: value for name, value in fields.items() if value is not None}


def _schema_fields(body: Json) -> dict[str, str]:
    tools = enumerate(body.get("tools") or ())
    strict = {tool.get("name"): f"tools[{at}].input_schema" for at, tool in tools if tool.get("strict")}
    return strict | {"": f"{_format_path(body)}.schema"}


def _format_path(body: Json) -> str:
    return "output_format" if body.get("output_format") else "output_config.format"


def _format(body: Json) -> Json:
    path = _format_path(body)
    if optional(body, path, dict) is None:
        return {}
    if required(body, f"{path}.type", str) != "json_schema":
        raise bad_field(f"{path}.type", 'must be "json_schema"')
    schema = {"name": "output", "schema": required(body, f"{path}.schema", dict)}
    return {"response_format": {"type": "json_schema", "json_schema": schema}}


def _other_fields(request: Request, body: Json, dialect: Dialect) -> None:
    """Forward the remaining fields that the upstream supports, and report the rest as dropped."""
    native, dropped = dialect.wire == "messages", request.notes.adapted
    if (top_k := optional(body, "top_k", int)) is not None:
        # `top_k` is not in OpenAI's API, but self-hosted engines accept it.
        if native or dialect.template_switch:
            request.fields["top_k"] = top_k
        else:
            dropped.add("top_k")
    for name in body.keys() - _HANDLED:
        if native and name in _NATIVE:
            request.fields[name] = body[name]
        elif body[name]:
            dropped.add(name if name in _NATIVE | _NEVER_SENT else "unknown_fields")
    if request.stream and dialect.controls_as_sent:
        # A Messages reply always has usage, and agents use it to decide when to compact.
        request.fields["stream_options"] = {"include_usage": True}
