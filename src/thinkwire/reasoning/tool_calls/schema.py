"""Find in a tool's JSON Schema what types an argument may have."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.jsontext import decode_json, follow_reference

_MAX_BRANCHES = 256
_TYPES = {
    str: "string",
    bool: "boolean",
    int: "integer",
    float: "number",
    list: "array",
    dict: "object",
    type(None): "null",
}
_IMPLIED = {"properties": "object", "items": "array", "prefixItems": "array"}
ALL_TYPES = frozenset(_TYPES.values())


class ToolsError(ThinkwireError, ValueError):
    """The `tools` argument is not a list of tools."""


def type_of(value: Any) -> str:
    return _TYPES.get(type(value), "string")


def has_type(json: str, types: frozenset[str]) -> bool:
    """Whether a text is JSON of one of these types."""
    try:
        found = type_of(decode_json(json.encode()))
    except ValueError:
        return False
    return found in types or (found == "integer" and "number" in types)


def offered_tools(tools: Iterable[Any]) -> dict[str, Any]:
    """Each tool's schema by its name, from the shapes of chat, Responses, Messages and MCP."""
    offered = {}
    for tool in tools:
        function = tool.get("function", tool) if isinstance(tool, Mapping) else None
        if isinstance(function, Mapping) and isinstance(name := function.get("name"), str) and name:
            offered[name] = (
                function.get("parameters") or function.get("input_schema") or function.get("inputSchema")
            )
    return offered


def check_tools(tools: Any, name: str) -> None:
    """Raise unless `tools` is a list of named tools. A provider's built-in tool needs no name."""
    example = '{"type": "function", "function": {"name": ..., "parameters": ...}}'
    if not isinstance(tools, list | tuple):
        raise ToolsError(f"{name} must be a list of tools, each like {example}.")
    for number, tool in enumerate(tools, 1):
        is_built_in = isinstance(tool, Mapping) and tool.get("type") not in (None, "function")
        if not (is_built_in or offered_tools([tool])):
            raise ToolsError(f"Tool {number} of {name} has no name. A tool is like {example}.")


class Schema:
    """The union of the schemas that apply to one value. Invalid parts of a schema are ignored."""

    def __init__(self, schemas: list[Any], root: Any) -> None:
        self._schemas = schemas
        self._root = root
        self._members: dict[str | None, Schema] = {}

    @cached_property
    def types(self) -> frozenset[str]:
        """The allowed types, which are all types if the schema names none."""
        types: set[str] = set()
        for branch in self._branches:
            declared = branch.get("type")
            own = {str(name).lower() for name in _as_list(declared) or [declared]} & ALL_TYPES
            values = [branch["const"]] if "const" in branch else _as_list(branch.get("enum"))
            types |= own or set(map(type_of, values)) or {_IMPLIED[key] for key in _IMPLIED if key in branch}
        if types and any(branch.get("nullable") is True for branch in self._branches):
            types.add("null")
        return frozenset(types) or ALL_TYPES

    def has(self, key: str) -> bool:
        return any(key in properties for properties in self._properties)

    def member(self, key: str) -> "Schema":
        if self is ANY:
            return ANY
        known = key if self.has(key) else None
        if known not in self._members:
            schemas = [properties[key] for properties in self._properties if key in properties]
            others = [branch.get("additionalProperties") for branch in self._branches]
            self._members[known] = self._inner(schemas or others)
        return self._members[known]

    @cached_property
    def item(self) -> "Schema":
        return self._inner([branch.get("items") for branch in self._branches])

    def _inner(self, schemas: list[Any]) -> "Schema":
        return Schema(schemas, self._root) if any(schemas) else ANY

    @cached_property
    def _properties(self) -> list[Mapping[str, Any]]:
        return [found for branch in self._branches if isinstance(found := branch.get("properties"), Mapping)]

    @cached_property
    def _branches(self) -> list[Mapping[str, Any]]:
        """The schemas, and those that they refer to or combine."""
        found: dict[int, Mapping[str, Any]] = {}
        waiting = self._schemas[:]
        while waiting and len(found) < _MAX_BRANCHES:
            if isinstance(schema := waiting.pop(), Mapping) and id(schema) not in found:
                found[id(schema)] = schema
                waiting.append(follow_reference(self._root, schema.get("$ref")))
                for key in ("anyOf", "oneOf", "allOf"):
                    waiting += _as_list(schema.get(key))[:_MAX_BRANCHES]
        return list(found.values())


ANY = Schema([], None)


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
