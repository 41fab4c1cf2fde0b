"""Write tool calls as a model would."""

import re
from collections.abc import Iterable
from typing import Any

from thinkwire.core.jsontext import decode_json
from thinkwire.profiles.tool_syntax import CDATA_END, CDATA_START, FIELD, ToolSyntax
from thinkwire.reasoning.tool_calls.events import ToolCall
from thinkwire.reasoning.tool_calls.literals import as_json
from thinkwire.reasoning.tool_calls.schema import type_of


def render_calls(syntax: ToolSyntax, calls: Iterable[ToolCall]) -> str:
    """The calls of one turn. Raises ValueError for arguments that are neither a JSON object nor empty."""
    if not (calls := list(calls)):
        return ""
    texts = [_call(syntax, call, index) for index, call in enumerate(calls)]
    text = f"[{', '.join(texts)}]" if syntax.listed else syntax.separator.join(texts)
    if not syntax.section_openers:
        return text
    return _filled(syntax.section_openers[0], name=calls[0].name) + text + "".join(syntax.section_closers[:1])


def example_call(syntax: ToolSyntax) -> str:
    """A call with placeholders, to show a model the form."""
    return render_calls(syntax, [ToolCall("tool_name", '{"argument_name": "value"}')])


def _call(syntax: ToolSyntax, call: ToolCall, index: int) -> str:
    arguments = decode_json(call.arguments.strip().encode() or b"{}")
    if not isinstance(arguments, dict):
        raise ValueError(f"The arguments of {call.name!r} are not a JSON object.")
    match syntax.arguments:
        case "json":
            text = as_json(arguments)
        case "object":
            id = {syntax.id_key: str(index)} if syntax.id_key else {}
            text = as_json(id | {syntax.name_key: call.name, syntax.arguments_key: arguments})
        case "tags":
            text = _tags(syntax, arguments.items())
        case "python":
            text = f"({', '.join(f'{key}={_python(value)}' for key, value in arguments.items())})"
        case "unquoted":
            text = _unquoted(arguments, syntax.quote)
    opener = _filled(syntax.openers[0], name=call.name, id=call.id or index, index=index, number=index + 1)
    return opener + text + "".join(syntax.closers[:1])


def _tags(syntax: ToolSyntax, members: Iterable[tuple[str, Any]]) -> str:
    pieces: list[str] = []
    for key, value in members:
        if syntax.item_key and isinstance(value, dict):
            text = _tags(syntax, value.items())
        elif syntax.item_key and isinstance(value, list):
            text = _tags(syntax, ((syntax.item_key, item) for item in value))
        elif syntax.cdata and isinstance(value, str) and re.search("[<&\n]", value):
            text = CDATA_START + value + CDATA_END
        else:
            text = value if isinstance(value, str) else as_json(value)
        type = type_of(value).replace("integer", "number")
        opener = _filled(syntax.parameter_openers[0], key=key, type=type, is_string=as_json(type == "string"))
        pieces += opener, text, _filled(syntax.parameter_closer, key=key)
    return "".join(pieces)


def _python(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_json(key)}: {_python(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_python, value))}]"
    return as_json(value) if isinstance(value, str) else repr(value)


def _unquoted(value: Any, quote: str) -> str:
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_unquoted(item, quote)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{','.join(_unquoted(item, quote) for item in value)}]"
    return quote + value + quote if isinstance(value, str) else as_json(value)


def _filled(template: str, **fields: object) -> str:
    return FIELD.sub(lambda field: str(fields.get(field[1], "")), template)
