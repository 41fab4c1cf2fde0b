"""A Request as the body of a Messages call."""

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, merged
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.plan import CallPlan
from thinkwire.upstreams.messages.conversation import (
    append_instruction,
    conversation,
    drop_thinking,
    has_thinking,
    loop_lacks_thinking,
)
from thinkwire.upstreams.messages.decode import MessagesDecoder
from thinkwire.upstreams.reshape import origin_fields, pick_present, supported_fields, validating
from thinkwire.upstreams.wire import Outgoing

_UNSUPPORTED = ("prompt_cache_key", "prompt_cache_options", "prompt_cache_retention", "verbosity")
_TOOL_KEYS = ("cache_control", "defer_loading", "eager_input_streaming", "input_examples")
_CHOICES = {"auto": "auto", "none": "none", "required": "any"}
_TIERS = {"auto": "auto", "default": "standard_only", "standard_only": "standard_only"}
_BINDING_BETA = "thinking-binding-controls-2026-08-01"
_DISPLAY_BETAS = {
    "updates": "thinking-display-updates-2026-08-18",
    "titles": "thinking-display-titles-2026-12-01",
}


def encode_request(plan: CallPlan) -> Outgoing:
    request, model = plan.request, plan.model
    # `max_tokens: 0` only warms the prompt cache, and cannot be streamed.
    warms_cache = request.max_tokens is None and request.fields.get("max_tokens") == 0
    stream = plan.stream and not warms_cache
    if request.max_tokens is None and not warms_cache:
        raise bad_field("max_tokens", "must be a whole number above 0 for this model")
    system, turns = conversation(request.messages, model.dialect, request.notes.adapted)
    body: Json = supported_fields(request, _UNSUPPORTED) | {"model": model.name, "messages": turns}
    body["max_tokens"] = request.max_tokens or 0
    if system:
        body["system"] = system
    if stream:
        body["stream"] = True
    if stop := body.pop("stop", None):
        body["stop_sequences"] = [stop] if isinstance(stop, str) else stop
    instruction = _tool_choice_instruction(plan) if model.dialect.binds_thinking else ""
    _convert_tools(body, trims=not instruction)
    append_instruction(turns, instruction)
    _convert_format(body, request.notes.adapted)
    _convert_account(body, request.notes.adapted)
    _fit_thinking(body, model, request.notes.adapted)
    # The key "told" is stored, and sealed in signatures that clients hold.
    detail_fields = origin_fields(plan) | ({"told": instruction} if instruction else {})
    decoder = MessagesDecoder(detail_fields, request.notes.adapted)
    return Outgoing("messages", body, decoder, stream, set(), _beta_header(body.get("thinking", {})))


def _beta_header(thinking: Json) -> dict[str, str]:
    betas = (
        _BINDING_BETA if "block_binding" in thinking else None,
        _DISPLAY_BETAS.get(str(thinking.get("display"))),
    )
    return {"anthropic-beta": ",".join(filter(None, betas))} if any(betas) else {}


def _tool_choice_instruction(plan: CallPlan) -> str:
    """Express as an instruction a `tool_choice` that the model cannot be given.

    Removing tools from the list instead would invalidate its earlier thinking.
    """
    choice = plan.original.fields.get("tool_choice")
    if not (isinstance(choice, dict) and plan.request.fields.get("tools")):
        return ""
    with validating("tool_choice"):
        if choice["type"] == "allowed_tools":
            names = ", ".join(tool["function"]["name"] for tool in choice["allowed_tools"]["tools"])
            plan.request.notes.adapted.add("tool_choice=prompt")
            must = choice["allowed_tools"]["mode"] == "required"
            return (
                f"Now call one of these tools: {names}." if must else f"Now call no tool but these: {names}."
            )
        downgraded = plan.request.fields["tool_choice"] == "auto"
        return f"Now call the tool {choice['function']['name']}." if downgraded else ""


def _convert_tools(body: Json, *, trims: bool) -> None:
    tools, choice = body.pop("tools", None), body.pop("tool_choice", "auto")
    serial = body.pop("parallel_tool_calls", True) is False
    if not tools:
        return
    with validating("tools"):
        body["tools"] = [_tool(tool) for tool in tools]
    with validating("tool_choice"):
        if isinstance(choice, dict) and choice["type"] == "allowed_tools":
            names = [tool["function"]["name"] for tool in choice["allowed_tools"]["tools"]]
            body["tools"] = [tool for tool in body["tools"] if tool.get("name") in names or not trims]
            choice = choice["allowed_tools"]["mode"] if trims else "auto"
        if choice in tuple(_CHOICES):
            converted: Json = {"type": _CHOICES[choice]}
        else:
            converted = {"type": "tool", "name": choice["function"]["name"]}
    if serial and choice != "none":
        converted["disable_parallel_tool_use"] = True
    if converted != {"type": "auto"}:
        body["tool_choice"] = converted


def _tool(tool: Json) -> Json:
    if "custom" in tool:
        raise bad_field("tools", "has a custom tool, which the Messages protocol lacks. Make it a function")
    if tool["type"] != "function":
        return tool
    function = tool["function"]
    converted = {
        "name": function["name"],
        "input_schema": {"type": "object"} | (function.get("parameters") or {}),
    }
    converted |= pick_present(function, "description", "cache_control") | pick_present(tool, *_TOOL_KEYS)
    return converted | {"strict": True} if function.get("strict") else converted


def _convert_format(body: Json, adapted: set[str]) -> None:
    wanted = body.pop("response_format", None)
    if schema := dig(wanted, "json_schema.schema"):
        body |= merged(body, {"output_config": {"format": {"type": "json_schema", "schema": schema}}})
    elif dig(wanted, "type") not in (None, "text"):
        adapted.add("response_format")


def _convert_account(body: Json, adapted: set[str]) -> None:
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
    """Make `thinking` consistent with `max_tokens` and the history, which a dialect's patches cannot see."""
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
    if kind == "adaptive" and model.dialect.binds_thinking and has_thinking(body["messages"]):
        # Otherwise one edit to the conversation would get every later turn rejected.
        thinking = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}} | thinking
    if kind:
        body["thinking"] = thinking if kind in ("enabled", "adaptive") else {"type": kind}
    if kind == "disabled" or (kind is None and model.dialect.thinking in ("off", "never")):
        drop_thinking(body["messages"])
