"""Convert a Messages body's `tools` and `tool_choice` to chat's."""

import msgspec

from thinkwire.apis.fields import objects, optional, required
from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json

_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
# A tool's keys that only a Messages upstream gets.
_REPORTED = ("defer_loading", "input_examples")
_NATIVE = (*_REPORTED, "cache_control", "eager_input_streaming")


def tool_fields(body: Json, adapted: set[str], *, native: bool) -> tuple[Json, list[Json]]:
    """The chat fields, and the tools that Anthropic defines or runs."""
    listed = objects(optional(body, "tools", list) or [], "tools")
    tools, anthropics = [], []
    for index, tool in enumerate(listed):
        # A tool of the type `function` is in chat's form by mistake, and gets the error for that.
        if optional(tool, "type", str, at := f"tools[{index}].") in (None, "custom", "function"):
            tools.append(_tool(tool, at, native))
        else:
            anthropics.append(tool)
    if not native:
        adapted.update(key for tool in listed for key in _REPORTED if tool.get(key))
        # Claude Code runs a search in a request of its own, and would take any answer for the results.
        if len(listed) == len(anthropics) == 1 and (kind := listed[0]["type"]).startswith("web_search"):
            raise bad_field("tools[0].type", f"is {kind[:64]!r}, a tool that only Anthropic runs")
    choice = _choice(body, [tool.get("name") for tool in listed])
    # Engines refuse an empty list, and a choice with nothing to choose from.
    return {"tools": tools} | choice if listed else {}, anthropics


def _tool(tool: Json, at: str, native: bool) -> Json:
    function = {
        "name": required(tool, "name", str, at),
        "description": optional(tool, "description", str, at) or "",
        "parameters": required(tool, "input_schema", dict, at),
    } | ({"strict": True} if optional(tool, "strict", bool, at) else {})
    if not native and (examples := optional(tool, "input_examples", list, at)):
        lines = "\n".join(msgspec.json.encode(example).decode() for example in examples)
        function["description"] = f"{function['description']}\n\nExamples of its input:\n{lines}".lstrip()
    return {"type": "function", "function": function} | {
        key: tool[key] for key in _NATIVE if native and tool.get(key)
    }


def _choice(body: Json, names: list[str | None]) -> Json:
    if optional(body, "tool_choice", dict) is None:
        return {}
    kind = required(body, "tool_choice.type", str)
    serial = optional(body, "tool_choice.disable_parallel_tool_use", bool)
    fields = {"parallel_tool_calls": False} if serial else {}
    if kind == "tool":
        if (name := required(body, "tool_choice.name", str)) not in names:
            raise bad_field("tool_choice.name", "must be the name of one of `tools`")
        return fields | {"tool_choice": {"type": "function", "function": {"name": name}}}
    if kind not in _CHOICES:
        raise bad_field("tool_choice.type", 'must be "auto", "any", "tool" or "none"')
    if kind == "any" and not names:
        raise bad_field("tool_choice.type", 'is "any", but there are no `tools`')
    return fields | {"tool_choice": _CHOICES[kind]}
