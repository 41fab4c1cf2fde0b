"""Express a `tool_choice` that the upstream ignores or refuses, by the tools on offer and in words."""

from collections.abc import Set

from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, without
from thinkwire.core.request import Repair, Request
from thinkwire.reasoning.cap.ask_again import with_user_text
from thinkwire.reasoning.request.turns import with_question_text
from thinkwire.reasoning.tool_calls.schema import offered_tools

TOOL_FIELDS = ("tools", "tool_choice", "parallel_tool_calls")
_REPAIR_OF_TYPE: dict[str, Repair] = {"function": "named_tool", "allowed_tools": "allowed_tools"}


def with_supported_choice(request: Request, repairs: Set[Repair]) -> Request:
    """The request offers only the tools that may be called, and has no choice that the upstream lacks."""
    fields, adapted = request.fields, request.notes.adapted
    if "parallel_tool_calls" in repairs and "parallel_tool_calls" in fields:
        adapted.add("parallel_tool_calls")
        fields = without(fields, "parallel_tool_calls")
    mode, tools = _mode_and_tools(fields)
    if mode and "tool_choice" in repairs:
        adapted |= {"tool_choice"} if fields["tool_choice"] != "auto" else set()
        fields = without(fields, "tool_choice") | {"tools": tools}
        fields = without_tools(fields) if mode == "none" else fields
    elif mode and _REPAIR_OF_TYPE.get(dig(fields, "tool_choice.type")) in repairs:
        adapted.add(f"tool_choice={mode}")
        fields = fields | {"tools": tools, "tool_choice": mode}
    return request if fields is request.fields else replace(request, fields=fields)


def with_choice_in_prompt(request: Request, repairs: Set[Repair], *, hides_choice: bool) -> Request:
    """Tell the model of a choice that nothing else would make it obey.

    An engine that `hides_choice` reads "none" as leaving the calls unparsed, and the model still writes them.
    One that takes no name forces a call only with some templates.
    """
    mode, tools = _mode_and_tools(request.fields)
    messages = request.messages
    if mode == "required" and "named_tool" in repairs:
        name, *others = offered_tools(tools)
        call = "one of the tools" if others else f"the tool `{name}`"
        once = " Make only one call." if request.fields.get("parallel_tool_calls") is False else ""
        messages = with_question_text(messages, f"Reply with a call of {call}.{once}")
    elif mode == "none" and hides_choice and "tool_choice" not in repairs:
        add = with_user_text if dig(messages[-1:], "0.role") == "tool" else with_question_text
        messages = add(messages, "Reply without calling a tool.")
    else:
        return request
    request.notes.adapted.add("tool_choice=prompt")
    return replace(request, messages=messages)


def without_tools(fields: Json) -> Json:
    return {key: value for key, value in fields.items() if key not in TOOL_FIELDS}


def _mode_and_tools(fields: Json) -> tuple[str | None, list[Json]]:
    """The choice as one word, and the tools that it leaves. A malformed one is left to the upstream."""
    tools, mode = fields.get("tools"), fields.get("tool_choice")
    if not (mode and isinstance(tools, list)):
        return None, []
    if isinstance(mode, dict):
        is_named = mode.get("type") == "function"
        listed = (
            [mode] if is_named else mode.get("type") == "allowed_tools" and dig(mode, "allowed_tools.tools")
        )
        names = list(offered_tools(listed)) if isinstance(listed, list) else []
        tools = [tool for tool in tools if dig(tool, "function.name") in names]
        mode = "required" if is_named else dig(mode, "allowed_tools.mode")
    return (mode, tools) if mode in ("none", "auto", "required") and offered_tools(tools) else (None, [])
