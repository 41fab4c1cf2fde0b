"""A Request as the body of a Messages call."""

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, merged
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.plan import CallPlan
from thinkwire.upstreams.messages.conversation import conversation, drop_thinking, loop_lacks_thinking
from thinkwire.upstreams.messages.decode import MessagesDecoder
from thinkwire.upstreams.reshape import picked, placeable, reading
from thinkwire.upstreams.wire import Outgoing

_UNPLACED = ("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "verbosity")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_TIERS = {"auto": "auto", "default": "standard_only", "standard_only": "standard_only"}


def encode_request(plan: CallPlan) -> Outgoing:
    request, model, stream = plan.request, plan.model, plan.stream
    if request.max_tokens is None:
        raise bad_field("max_tokens", "must be a whole number above 0 for this model")
    system, turns = conversation(request.messages, model.dialect, request.notes.adapted)
    body = placeable(request, _UNPLACED) | {"model": model.name, "messages": turns}
    body["max_tokens"] = request.max_tokens
    if system:
        body["system"] = system
    if stream:
        body["stream"] = True
    if stop := body.pop("stop", None):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    _place_tools(body)
    _place_format(body, request.notes.adapted)
    _place_account(body, request.notes.adapted)
    _fit_thinking(body, model, request.notes.adapted)
    return Outgoing("messages", body, MessagesDecoder(model.dialect), stream, set())


def _place_tools(body: Json) -> None:
    tools, choice = body.pop("tools", None), body.pop("tool_choice", "auto")
    serial = body.pop("parallel_tool_calls", True) is False
    if not tools:
        return
    with reading("tools"):
        body["tools"] = [_tool(tool) for tool in tools]
    with reading("tool_choice"):
        if isinstance(choice, dict) and choice["type"] == "allowed_tools":
            names = [tool["function"]["name"] for tool in choice["allowed_tools"]["tools"]]
            body["tools"] = [tool for tool in body["tools"] if tool.get("name") in names]
            choice = choice["allowed_tools"]["mode"]
        if choice in tuple(_CHOICES):
            placed: Json = {"type": _CHOICES[choice]}
        else:
            placed = {"type": "tool", "name": choice["function"]["name"]}
    if serial and choice != "none":
        placed["disable_parallel_tool_use"] = True
    if placed != {"type": "auto"}:
        body["tool_choice"] = placed


def _tool(tool: Json) -> Json:
    if "custom" in tool:
        raise bad_field("tools", "has a custom tool, which the Messages protocol lacks. Make it a function")
    if tool["type"] != "function":
        return tool
    function = tool["function"]
    placed = {
        "name": function["name"],
        "input_schema": {"type": "object"} | (function.get("parameters") or {}),
    }
    placed |= picked(function, "description", "cache_control") | picked(tool, "cache_control")
    return placed | {"strict": True} if function.get("strict") else placed


def _place_format(body: Json, adapted: set[str]) -> None:
    wanted = body.pop("response_format", None)
    if schema := dig(wanted, "json_schema.schema"):
        body |= merged(body, {"output_config": {"format": {"type": "json_schema", "schema": schema}}})
    elif dig(wanted, "type") not in (None, "text"):
        adapted.add("response_format")


def _place_account(body: Json, adapted: set[str]) -> None:
    metadata = body.pop("metadata", None)
    users = (dig(metadata, "user_id"), body.pop("safety_identifier", None), body.pop("user", None))
    if user := next(filter(None, users), None):
        body["metadata"] = {"user_id": user}
    if metadata and metadata != body.get("metadata"):
        adapted.add("metadata")
    if tier := body.pop("service_tier", None):
        if str(tier) in _TIERS:
            body["service_tier"] = _TIERS[tier]
        else:
            adapted.add("service_tier")


def _fit_thinking(body: Json, model: ModelProfile, adapted: set[str]) -> None:
    """The rules that tie `thinking` to the rest of the body, which a dialect's patches cannot see."""
    thinking = body.pop("thinking", {})
    kind = thinking.get("type")
    if kind == "enabled":
        room = body["max_tokens"] - 1
        unfit = model.dialect.loop_needs_thinking and loop_lacks_thinking(body["messages"])
        if unfit or room < model.dialect.budget_range[0]:
            kind = "disabled"
            adapted.add("thinking=off")
        elif thinking.get("budget_tokens", 0) > room:
            thinking = thinking | {"budget_tokens": room}
            adapted.add(f"thinking.budget_tokens={room}")
    if kind:
        body["thinking"] = thinking if kind in ("enabled", "adaptive") else {"type": kind}
    if kind == "disabled" or (kind is None and model.dialect.thinking in ("off", "never")):
        drop_thinking(body["messages"])
