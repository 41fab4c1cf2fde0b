"""A Request as the body of a Responses call that the upstream does not store."""

from thinkwire.core.events import Json
from thinkwire.core.jsontext import merged
from thinkwire.reasoning.plan import CallPlan
from thinkwire.upstreams.reshape import origin_fields, pick_present, supported_fields, validating
from thinkwire.upstreams.responses.conversation import input_items
from thinkwire.upstreams.responses.decode import ResponsesDecoder
from thinkwire.upstreams.wire import Outgoing

_MIN_OUTPUT = 16
_ENCRYPTED = "reasoning.encrypted_content"


def encode_request(plan: CallPlan) -> Outgoing:
    request, model, stream = plan.request, plan.model, plan.stream
    body = supported_fields(request, ("stop", "cache_control"))
    items = input_items(request, model.dialect)
    body |= {"model": model.name, "input": items, "store": False}
    if stream:
        body["stream"] = True
    if limit := request.max_tokens:
        body["max_output_tokens"] = max(limit, _MIN_OUTPUT)
        if limit < _MIN_OUTPUT:
            request.notes.adapted.add(f"max_tokens={_MIN_OUTPUT}")
    with validating("tools"):
        if "tools" in body:
            body["tools"] = [_tool(tool) for tool in body["tools"]]
    with validating("tool_choice"):
        if isinstance(body.get("tool_choice"), dict):
            body["tool_choice"] = choice = _flat(body["tool_choice"])
            if "tools" in choice:
                choice["tools"] = [_flat(tool) for tool in choice["tools"]]
    with validating("response_format"):
        text = {"format": _flat(body.pop("response_format"))} if "response_format" in body else {}
    if text := text | pick_present(body, "verbosity"):
        body.pop("verbosity", None)
        body = merged(body, {"text": text})
    optional = _set_reasoning(body, plan)
    return Outgoing(
        "responses",
        body,
        ResponsesDecoder(origin_fields(plan), wants_json=request.wants_json),
        stream,
        optional,
    )


def _flat(typed: Json) -> Json:
    """Chat nests an object's fields under the name of its type. Responses does not."""
    kind = typed["type"]
    return {"type": kind} | typed[kind] if kind in typed else dict(typed)


def _tool(tool: Json) -> Json:
    flat = _flat(tool)
    if flat["type"] == "function":
        # Unlike chat, Responses defaults to strict.
        flat["strict"] = bool(flat.get("strict"))
        flat["parameters"] = flat.get("parameters") or {"type": "object", "properties": {}}
    elif flat["type"] == "custom" and flat.get("format"):
        flat["format"] = _flat(flat["format"])
    return flat


def _set_reasoning(body: Json, plan: CallPlan) -> set[str]:
    """Set the reasoning fields, and return those that can be dropped if the upstream rejects them.

    OpenAI gives summaries only to verified organizations.
    """
    request, model, effort = plan.request, plan.model, body.pop("reasoning_effort", None)
    if model.facts.thinks is False:
        return set()
    optional = {"include", "reasoning.summary"} - plan.refused
    reasoning = dict(request.control.leftovers.get("reasoning") or {}) | (
        {"effort": effort} if effort else {}
    )
    if "reasoning.summary" in plan.refused:
        if reasoning.pop("summary", None):
            request.notes.adapted.add("reasoning.summary")
    elif effort != "none" and not model.dialect.shows_thinking:
        reasoning["summary"] = reasoning.get("summary") or "auto"
    if reasoning:
        body["reasoning"] = reasoning
    if "include" in optional:
        with validating("include"):
            body["include"] = [*(one for one in body.get("include", ()) if one != _ENCRYPTED), _ENCRYPTED]
    return optional
