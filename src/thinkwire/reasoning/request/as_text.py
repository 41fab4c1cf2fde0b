"""Write tools, calls and their results as text, for a template that would drop them."""

from itertools import groupby

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.core.request import Request
from thinkwire.profiles.tool_syntax import ToolSyntax
from thinkwire.reasoning.carry.history import calls_of, text_of
from thinkwire.reasoning.request.calls import arguments_of, result_as_text
from thinkwire.reasoning.request.turns import joined, with_standing_text
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.render import render_calls

_EXAMPLE = ToolCall("tool_name", '{"argument_name": "value"}')


def with_tools_as_text(request: Request, syntax: ToolSyntax) -> Request:
    """The prompt describes the tools. They stay among the fields until a call is planned, to read it by."""
    tools = request.fields.get("tools")
    functions = [dig(tool, "function") for tool in tools] if isinstance(tools, list) else []
    if not (functions and all(isinstance(one, dict) for one in functions)):
        return request
    listed = "\n".join(encode(one).decode() for one in functions)
    text = (
        f"You can call these tools:\n{listed}\n\nTo call one, end your reply with a call in this form, and "
        f"wait for its result:\n{render_calls(syntax, [_EXAMPLE])}"
    )
    request.notes.adapted.add("tools_as_text")
    return replace(request, messages=with_standing_text(request.messages, text), tools_in_prompt=True)


def calls_as_text(messages: list[Json], syntax: ToolSyntax) -> list[Json]:
    return [_written(message, syntax) if calls_of(message) else message for message in messages]


def _written(turn: Json, syntax: ToolSyntax) -> Json:
    """The content is one string, since such templates print no parts."""
    functions = [call.get("function") for call in calls_of(turn)]
    if not all(isinstance(function, dict) for function in functions):
        return turn
    calls = [ToolCall(str(one.get("name")), encode(arguments_of(one)).decode()) for one in functions if one]
    text = "\n".join(filter(None, (text_of(turn.get("content")).rstrip(), render_calls(syntax, calls))))
    return {key: value for key, value in turn.items() if key != "tool_calls"} | {"content": text}


def results_as_text(messages: list[Json]) -> list[Json]:
    """Results join each other and the user's words beside them, as many templates refuse two in a row."""
    out: list[Json] = []
    for _, group in groupby(messages, lambda one: one.get("role") in ("tool", "user")):
        run = list(group)
        if any(one.get("role") == "tool" for one in run):
            run = [joined([result_as_text(one) if one["role"] == "tool" else one for one in run])]
        out += run
    return out
