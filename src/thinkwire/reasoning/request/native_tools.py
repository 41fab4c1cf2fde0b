"""Offer a provider's own tools, such as hosted ones, to an upstream that speaks the client's API."""

from typing import Any

from msgspec.structs import replace

from thinkwire.core.errors import bad_field
from thinkwire.core.jsontext import dig
from thinkwire.core.request import Request
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.request.tool_choice import without_tools
from thinkwire.reasoning.request.turns import with_standing_text
from thinkwire.reasoning.tool_calls.schema import offered_tools


def with_native_tools(request: Request, dialect: Dialect) -> Request:
    """They join `tools`, or are left out and reported. A request that forces such a tool is then refused."""
    native, fields, messages = request.native_tools, request.fields, request.messages
    if not native and "native_tools" in request.refused and isinstance(tools := fields.get("tools"), list):
        # A chat client lists them among its functions.
        native = list(filter(_is_native, tools))
        fields = fields | {"tools": [tool for tool in tools if not _is_native(tool)]}
    if not native:
        return request
    if request.native_api == dialect.wire and "native_tools" not in request.refused:
        return replace(request, fields=fields | {"tools": fields["tools"] + native}, native_tools=[])
    kinds = ", ".join(sorted({tool["type"][:64] for tool in native}))
    choice, functions = fields.get("tool_choice"), offered_tools(fields["tools"])
    if request.forces_tool and not (
        functions if choice == "required" else dig(choice, "function.name") in functions
    ):
        raise bad_field("tool_choice", f"requires a tool that {request.model!r} cannot be offered ({kinds})")
    request.notes.adapted.add("native_tools")
    if not fields["tools"]:
        # With nothing to call, a model that is asked to use a tool would make up its result.
        fields = without_tools(fields)
        messages = with_standing_text(messages, f"[These tools are not available here: {kinds}.]")
    return replace(request, fields=fields, messages=messages, native_tools=[])


def _is_native(tool: Any) -> bool:
    return isinstance(kind := dig(tool, "type"), str) and kind not in ("function", "custom")
