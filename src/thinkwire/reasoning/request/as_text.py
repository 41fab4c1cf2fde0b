"""Write tools, calls, their thinking and their results as text, for a template that would drop them.

A message's text depends only on the messages up to it, so that the engine's prefix cache keeps hitting.
"""

from collections import Counter
from itertools import groupby
from typing import Any

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.core.request import Request
from thinkwire.profiles.format import Format
from thinkwire.profiles.repairs import HistoryForm
from thinkwire.profiles.tool_syntax import ToolSyntax
from thinkwire.reasoning.carry.history import calls_of, take_thinking, text_of
from thinkwire.reasoning.request.calls import arguments_of, id_key
from thinkwire.reasoning.request.turns import INSTRUCTING, joined, with_instruction, with_standing_text
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.render import example_call, render_calls

# How much of a call's arguments is repeated with its result.
_ARGUMENT_CHARS = 200


def with_tools_as_text(request: Request, syntax: ToolSyntax) -> Request:
    """The prompt describes the tools. They stay among the fields until a call is planned, to read it by."""
    tools = request.fields.get("tools")
    functions = [dig(tool, "function") for tool in tools] if isinstance(tools, list) else []
    if not (functions and all(isinstance(one, dict) for one in functions)):
        return request
    listed = "\n".join(encode(one).decode() for one in functions)
    text = (
        f"You can call these tools:\n{listed}\n\nTo call one, end your reply with a call in this form, and "
        f"wait for its result:\n{example_call(syntax)}"
    )
    request.notes.adapted.add("tools_as_text")
    messages = request.messages
    end = next((at + 1 for at, one in enumerate(messages) if one.get("role") == "user"), len(messages))
    messages = with_standing_text(messages[:end], text) + messages[end:]
    return replace(request, messages=messages, tools_in_prompt=True)


def with_call_instruction(request: Request, default: str) -> Request:
    """Put back the template's system message, which says how to call, ahead of the client's.

    With only the sentence on calling, Granite 3.3 also calls a tool when it is greeted.
    """
    if not (default and request.fields.get("tools") and dig(request.messages[:1], "0.role") in INSTRUCTING):
        return request
    request.notes.adapted.add("call_instruction")
    return replace(request, messages=with_instruction(request.messages, default, first=True))


def thinking_as_text(messages: list[Json], format: Format) -> list[Json]:
    return [_with_block(message, format) if calls_of(message) else message for message in messages]


def _with_block(turn: Json, format: Format) -> Json:
    bare, thinking = take_thinking(turn, ())
    if not thinking.text:
        return turn
    return bare | {"content": format.block(thinking.text) + text_of(bare.get("content")).lstrip("\n")}


def named_results(messages: list[Json], form: HistoryForm) -> list[Json]:
    """Say in each result which call it answers, since the prompt will have no ids to tell that by."""
    out: list[Json] = []
    waiting: dict[str, list[str]] = {}
    for message in messages:
        if message.get("role") != "tool":
            if out and message.get("role") == "assistant" != out[-1].get("role"):
                waiting.clear()
            for call_id, name in _names(calls_of(message)):
                waiting.setdefault(call_id, []).append(name)
            out.append(message)
            continue
        names = waiting.get(id_key(message.get("tool_call_id")))
        call = names.pop(0) if names else "a tool call"
        # With the name before the result, SmolLM3 and Granite 3.3 more often lose their place in a task.
        after = f"{form.after_result}\nThat is the result of {call}."
        out.append(message | {"content": _between(form.before_result, message.get("content"), after)})
    return out


def _names(calls: list[Json]) -> list[tuple[str, str]]:
    """Each call's id and name. Calls of one tool are told apart by their arguments."""
    tools = [str(dig(call, "function.name")) for call in calls]
    counts = Counter(tools)
    return [
        (id_key(call.get("id")), tool if counts[tool] == 1 else f"{tool}({_arguments_start(call)})")
        for call, tool in zip(calls, tools, strict=True)
    ]


def _arguments_start(call: Json) -> str:
    text = str(dig(call, "function.arguments") or "")
    return text if len(text) <= _ARGUMENT_CHARS else text[:_ARGUMENT_CHARS] + "…"


def _between(before: str, content: Any, after: str) -> str | list[Any]:
    """One string, unless the content has a part that is not text."""
    if isinstance(content, list) and any(dig(part, "type") != "text" for part in content):
        return [*[{"type": "text", "text": before}] * bool(before), *content, {"type": "text", "text": after}]
    if isinstance(content, list):
        content = "\n".join(text_of([part]) for part in content)
    return (
        before
        + (content if isinstance(content, str) else encode(content).decode() if content else "")
        + after
    )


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
            run = [joined([_as_user(one) if one["role"] == "tool" else one for one in run])]
        out += run
    return out


def _as_user(result: Json) -> Json:
    return {"role": "user", "content": result.get("content")}
