"""Fit schemas to the subset that Claude's grammars take. Other keywords move into descriptions."""

import re
from graphlib import CycleError, TopologicalSorter
from typing import Any

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, merged, nested, without
from thinkwire.core.request import Request

_SCHEMA, _PARAMETERS = "response_format.json_schema.schema", "function.parameters"
_STRICT = "function.strict"
_NAMED = ("properties", "$defs", "definitions")
_KEPT = {"type", "const", "required", "title", "description", "default", "$schema"}
_FORMATS = ("date-time", "time", "date", "duration", "email", "hostname", "uri", "ipv4", "ipv6", "uuid")
# Lookaround, backreferences and word boundaries.
_BEYOND_GRAMMAR = re.compile(r"\(\?<?[=!]|\\[1-9bB]")
_LOCAL = re.compile(r"#/(?:\$defs|definitions)/[^/]+")


class _Unfit(Exception):
    """No schema in the subset allows what this one does."""


def with_fitted_schemas(request: Request) -> tuple[Request, bool]:
    """Also returns whether `response_format` can be sent. A tool that does not fit loses `strict`."""
    fields, adapted, sendable = request.fields, request.notes.adapted, True
    if schema := dig(fields, _SCHEMA):
        sendable = (fit := fitted(schema)) is not None
        if sendable and fit != schema:
            adapted.add("response_format.schema")
            fields = merged(without(fields, _SCHEMA), nested(_SCHEMA, fit))
    if isinstance(tools := fields.get("tools"), list):
        fields = fields | {"tools": [_tool(tool, adapted) for tool in tools]}
    return replace(request, fields=fields), sendable


def without_strict_tools(request: Request) -> Request:
    """Remove `strict`, for an upstream that has no grammar for tools. The schemas are not changed."""
    tools = request.fields.get("tools")
    if not (isinstance(tools, list) and any(dig(tool, _STRICT) for tool in tools)):
        return request
    request.notes.adapted.add("tools.strict")
    tools = [without(tool, _STRICT) if dig(tool, _STRICT) else tool for tool in tools]
    return replace(request, fields=request.fields | {"tools": tools})


def _tool(tool: Any, adapted: set[str]) -> Any:
    schema = dig(tool, _PARAMETERS)
    if not (schema and dig(tool, _STRICT)) or (fit := fitted(schema)) == schema:
        return tool
    adapted.add("tools.parameters" if fit else "tools.strict")
    return tool | {"function": tool["function"] | ({"parameters": fit} if fit else {"strict": False})}


def fitted(schema: Any) -> Json | None:
    """The schema within the subset, or None if it is recursive or has an object with arbitrary keys."""
    uses: dict[str, set[str]] = {}
    try:
        fit = _fit(schema, "#", uses)
        TopologicalSorter(uses).prepare()
    except (_Unfit, CycleError):
        return None
    return fit


def _fit(schema: Any, within: str, uses: dict[str, set[str]]) -> Json:
    """`uses` gathers the definitions that each definition refers to."""
    if not isinstance(schema, dict):
        raise _Unfit
    fit: Json = {}
    described: Json = {}
    for key, value in schema.items():
        if key in _NAMED and isinstance(value, dict):
            fit[key] = {
                name: _fit(one, within if key == "properties" else f"#/{key}/{name}", uses)
                for name, one in value.items()
            }
        elif key in ("anyOf", "oneOf", "allOf") and isinstance(value, list):
            fit[key.replace("one", "any")] = [_fit(one, within, uses) for one in value]
        elif key == "items":
            fit[key] = _fit(value, within, uses)
        elif key == "$ref":
            if not _LOCAL.fullmatch(str(value)):
                raise _Unfit
            uses.setdefault(within, set()).add(value)
            fit[key] = value
        else:
            (fit if _is_supported(key, value) else described)[key] = value
    kind = schema.get("type")
    if "properties" in fit or "object" in (kind if isinstance(kind, list) else [kind]):
        if schema.get("additionalProperties", not fit.get("properties")) is not False:
            raise _Unfit
        fit["additionalProperties"] = False
    if "anyOf" in fit and fit.keys() & {"type", "properties"}:
        raise _Unfit
    if described:
        fit["description"] = f"{fit.get('description') or ''}\n\n{encode(described).decode()}".lstrip()
    return fit


def _is_supported(key: str, value: Any) -> bool:
    match key:
        case "format":
            return value in _FORMATS
        case "minItems":
            return value in (0, 1)
        case "pattern":
            return not _BEYOND_GRAMMAR.search(str(value))
        case "enum":
            return isinstance(value, list) and not any(isinstance(one, dict | list) for one in value)
    return key in _KEPT or (key == "additionalProperties" and value is False)
