"""Find which JSON types a schema can allow at one place in a value."""

from functools import cached_property
from typing import Any

from thinkwire.core.events import Json
from thinkwire.core.jsontext import follow_reference
from thinkwire.reasoning.tool_calls.schema import ALL_TYPES, type_of

_MAX_ALTERNATIVES = 256
_OWN_WORDS = frozenset({"type", "enum", "const", "properties", "items", "prefixItems"})


class Place:
    """It errs toward allowing a type, since a value is converted only if its own type is ruled out."""

    def __init__(self, schemas: list[Any], root: Any) -> None:
        self._schemas, self._root = schemas, root
        self._inner: dict[str | int | None, Place] = {}

    @cached_property
    def types(self) -> frozenset[str]:
        return frozenset().union(*map(_types, self._alternatives)) or ALL_TYPES

    def member(self, key: str) -> "Place":
        named = key if key in self._keys else None
        if named not in self._inner:
            self._inner[named] = self._within([_member(one, key) for one in self._of_type("object")])
        return self._inner[named]

    def item(self, index: int) -> "Place":
        index = min(index, self._longest_tuple)
        if index not in self._inner:
            self._inner[index] = self._within([_item(one, index) for one in self._of_type("array")])
        return self._inner[index]

    def _of_type(self, name: str) -> list[Json]:
        return [one for one in self._alternatives if name in _types(one)]

    @cached_property
    def _keys(self) -> set[str]:
        return {key for one in self._alternatives for key in _table(one, "properties")}

    def _within(self, schemas: list[Any]) -> "Place":
        allowed = [one for one in schemas if one is not False]
        return Place(allowed, self._root) if allowed and all(allowed) else ANYWHERE

    @cached_property
    def _longest_tuple(self) -> int:
        return max((len(_tuple(one)) for one in self._alternatives), default=0)

    @cached_property
    def _alternatives(self) -> list[Json]:
        """A valid value matches at least one of these. A keyword that is left unread only narrows them."""
        found, waiting = list[Json](), self._schemas[:]
        for _ in range(_MAX_ALTERNATIVES):
            if not waiting:
                return found
            schema = waiting.pop()
            if not isinstance(schema, dict):
                break
            branches = schema.get("anyOf") or schema.get("oneOf")
            if schema.get("nullable") is True:
                found.append({"type": "null"})
            if not _OWN_WORDS.isdisjoint(schema):
                found.append(schema)
            elif "$ref" in schema:
                waiting.append(follow_reference(self._root, schema["$ref"]))
            elif isinstance(branches, list):
                waiting += branches
            elif isinstance(parts := schema.get("allOf"), list) and parts:
                waiting.append(parts[0])
            else:
                break
        return [{}]


ANYWHERE = Place([{}], None)


def arguments_place(schema: Any) -> Place:
    """Arguments are an object, whatever a tool's schema says."""
    if (place := Place([schema], schema)).types == {"object"}:
        return place
    return Place([(schema if isinstance(schema, dict) else {}) | {"type": "object"}], schema)


def _types(schema: Json) -> frozenset[str]:
    """The schema of a tool that is not strict may name an unknown type, or list values of another type."""
    declared = schema.get("type") or []
    types = {str(one).lower() for one in (declared if isinstance(declared, list) else [declared])}
    values = [schema["const"]] if "const" in schema else schema.get("enum")
    types.update(map(type_of, values) if isinstance(values, list) else ())
    return frozenset(types) if types and types <= ALL_TYPES else ALL_TYPES


def _table(schema: Json, key: str) -> Json:
    return table if isinstance(table := schema.get(key), dict) else {}


def _member(schema: Json, key: str) -> Any:
    others = {} if "patternProperties" in schema else schema.get("additionalProperties", {})
    return _table(schema, "properties").get(key, others)


def _tuple(schema: Json) -> list[Any]:
    return next((one for key in ("prefixItems", "items") if isinstance(one := schema.get(key), list)), [])


def _item(schema: Json, index: int) -> Any:
    first, rest = _tuple(schema), schema.get("items", {})
    return first[index] if index < len(first) else {} if isinstance(rest, list) else rest
