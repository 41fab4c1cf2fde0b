"""Move the keywords that engines' grammars refuse into descriptions, where the model still reads them."""

from collections.abc import Callable, Set
from typing import Any

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig, without
from thinkwire.core.request import Repair, Request
from thinkwire.reasoning.valid.schemas import rewritten

# The keywords that give a value its shape, which every grammar takes.
_KEPT = {"type", "enum", "const", "required", "$ref", "title", "description", "default", "$schema"}
_MAPS = ("properties", "$defs", "definitions")
_BRANCHES = ("anyOf", "oneOf", "allOf")


def with_loose_schemas(request: Request, repairs: Set[Repair]) -> Request:
    """The reply is still checked against the client's own schemas."""
    fields, adapted = request.fields, request.notes.adapted
    if repairs.isdisjoint(("schema_keywords", "schema_patterns")):
        return request
    loosen = _loosened if "schema_keywords" in repairs else _without_patterns
    given = fields.get("response_format")
    if (wanted := _changed_in(given, "json_schema", "schema", loosen)) != given:
        adapted.add("response_format.schema")
        fields = fields | {"response_format": wanted}
    if "schema_keywords" in repairs and isinstance(given := fields.get("tools"), list):
        tools = [_changed_in(tool, "function", "parameters", loosen) for tool in given]
        if tools != given:
            adapted.add("tools.parameters")
            fields = fields | {"tools": tools}
    return request if fields is request.fields else replace(request, fields=fields)


def _changed_in(holder: Any, outer: str, inner: str, change: Callable[[Any], Any]) -> Any:
    schema = dig(holder, f"{outer}.{inner}")
    return holder | {outer: holder[outer] | {inner: change(schema)}} if schema else holder


def _without_patterns(schema: Any) -> Any:
    """The prompt shows the whole schema."""
    return rewritten(schema, lambda one: without(one, "pattern"))


def _loosened(schema: Any) -> Json:
    if not isinstance(schema, dict):
        return {}
    kept: Json = {}
    described: Json = {}
    for key, value in schema.items():
        if key in _MAPS and isinstance(value, dict):
            kept[key] = {name: _loosened(one) for name, one in value.items()}
        elif key in _BRANCHES and isinstance(value, list):
            # Branches that differed only in what is left out would now both match.
            kept[key.replace("one", "any")] = list(map(_loosened, value))
        elif key == "additionalProperties" and "patternProperties" in schema:
            kept[key] = True
        elif key == "additionalProperties" and isinstance(value, bool):
            kept[key] = value
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            kept[key] = {} if "prefixItems" in schema else _loosened(value)
        else:
            (kept if key in _KEPT else described)[key] = value
    if described:
        kept["description"] = f"{kept.get('description') or ''}\n\n{encode(described).decode()}".lstrip()
    return kept
