"""Validate values against a client's JSON Schema, at a bounded cost and without fetching anything."""

import re
import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any

from msgspec.json import decode, encode

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import follow_reference
from thinkwire.reasoning.valid.patterns import check_syntax, fails

# For one schema, and for all of one request's, where each counts as at least `_LEAST_BYTES`.
MAX_SCHEMA_BYTES, MAX_TOTAL_BYTES, _LEAST_BYTES = 2**18, 2**20, 2**10
_SMALL_BYTES = 2**13
# Processor time for all the patterns that one value meets.
_PATTERN_SECONDS = 0.25
_MAX_PATTERN_PROPERTIES = 32
# Explaining an error visits every branch of every reference, so references are followed only this far.
_EXPLAINED_BYTES, _EXPLAINED_DEPTH = 2**16, 24
_MESSAGE_CHARS = 300

_MAPS = ("properties", "patternProperties", "dependentSchemas", "dependencies", "$defs", "definitions")
_NESTED = (
    *("items", "prefixItems", "additionalItems", "contains", "unevaluatedItems", "additionalProperties"),
    *("unevaluatedProperties", "propertyNames", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
)
# These say nothing of a value, so a mistake in one is no reason to refuse the schema.
_ANNOTATIONS = frozenset({"$schema", "$comment", "title", "description", "default", "examples", "format"})
_TUPLE_STEP = re.compile(r"(?<!/properties)/items(?=/\d+(?:/|\Z))")
_deadline: ContextVar[float] = ContextVar("deadline")


class Validator:
    """One compiled schema. Constructing it raises ValueError for a schema that is wrong."""

    def __init__(self, text: bytes) -> None:
        self._text = text
        self._compiled = _compile(_standard_schema(text))

    def error_in(self, value: Any) -> str | None:
        """What is wrong with the value and where, or None."""
        _deadline.set(time.thread_time() + _PATTERN_SECONDS)
        try:
            if self._compiled.is_valid(value):
                return None
            _compile(_inlined(_standard_schema(self._text))).validate(value)
        except ValueError as error:
            return _explanation(error)
        return "it does not match the schema"


class Validators:
    """Those of one request, which share a limit on their size."""

    def __init__(self) -> None:
        self._bytes = 0

    def compile(self, schema: Any, field: str) -> Validator:
        """`field` names the schema's place in the request, for the 400 that a wrong schema gets."""
        if len(text := encode(schema)) > MAX_SCHEMA_BYTES:
            raise bad_field(field, f"is over {MAX_SCHEMA_BYTES} bytes")
        self._bytes += max(len(text), _LEAST_BYTES)
        if self._bytes > MAX_TOTAL_BYTES:
            raise bad_field(field, f"takes the request's strict schemas over {MAX_TOTAL_BYTES} bytes in all")
        is_small = len(text) <= _SMALL_BYTES and b"patternProperties" not in text
        try:
            return (_small if is_small else _large)(text)
        except ValueError as error:
            place = _path(getattr(error, "instance_path", ()))
            problem = f"is not valid JSON Schema: {_message(error)}"
            raise bad_field(f"{field}.{place}" if place else field, problem) from None


# Two caches, so that their memory is bounded and a few large schemas do not push out the usual ones.
_small, _large = lru_cache(256)(Validator), lru_cache(16)(Validator)


def rewritten(schema: Any, change: Callable[[Json], Json]) -> Any:
    """The schema with `change` applied to it and each subschema, innermost first."""
    if not isinstance(schema, dict):
        return schema
    return change(_map_subschemas(schema, lambda one: rewritten(one, change)))


def _standard_schema(text: bytes) -> Any:
    keys = list[str]()

    def standard(given: Json) -> Json:
        schema = _in_current_draft(given)
        if isinstance(patterns := schema.get("patternProperties"), dict):
            keys.extend(patterns)
        if len(keys) > _MAX_PATTERN_PROPERTIES:
            raise ValueError(f"it has more than {_MAX_PATTERN_PROPERTIES} patternProperties")
        return schema

    return rewritten(decode(text), standard)


def _in_current_draft(given: Json) -> Json:
    """One subschema in draft 2020-12, from the older and OpenAPI forms that providers also accept."""
    # Go's encoder writes null for a list or a map that is empty.
    schema = {
        key: one
        for key, one in given.items()
        if key not in _ANNOTATIONS and (one is not None or key == "const")
    }
    if str(schema.get("$id")).startswith("#"):
        del schema["$id"]
    if isinstance(schema.get("items"), list):
        schema["prefixItems"], schema["items"] = (
            schema["items"] or [True],
            schema.pop("additionalItems", True),
        )
    if isinstance(schema.get("$ref"), str):
        schema["$ref"] = _TUPLE_STEP.sub("/prefixItems", schema["$ref"])
    if isinstance(schema.get("type"), str):
        schema["type"] = schema["type"].lower()
    for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
        if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
            schema[exclusive] = schema.pop(bound)
    if schema.pop("nullable", None) is True:
        # These keywords allow null anyway, and stay where a reference may point into them.
        staying = {key: schema.pop(key) for key in (*_MAPS, "items", "prefixItems") if key in schema}
        return staying | {"anyOf": [schema, {"type": "null"}]}
    return schema


def _inlined(root: Any) -> Any:
    """The schema without references. Past the limits, a reference allows anything."""
    left = _EXPLAINED_BYTES

    def inlined(schema: Any, depth: int) -> Any:
        nonlocal left
        if not isinstance(schema, dict):
            return schema
        own = {key: one for key, one in schema.items() if not key.startswith("$") and key != "definitions"}
        own = _map_subschemas(own, lambda one: inlined(one, depth + 1))
        if left < 0 or depth > _EXPLAINED_DEPTH:
            return own
        if (target := follow_reference(root, schema.get("$ref"))) is None:
            return own
        left -= len(encode(target))
        return {"allOf": [inlined(target, depth + 1), own]}

    return inlined(root, 0)


def _compile(schema: Any) -> Any:
    import jsonschema_rs  # Most requests have no schema, and a gateway starts faster without it.

    if not isinstance(schema, dict | bool):
        raise ValueError("it must be an object")
    return jsonschema_rs.validator_for(
        schema,
        validate_formats=False,
        # For the keys of `patternProperties`.
        pattern_options=jsonschema_rs.RegexOptions(size_limit=2**17, dfa_size_limit=2**16),
        keywords={"pattern": _Pattern},
        offline=True,
    )


class _Pattern:
    """The keyword `pattern`, at a bounded cost."""

    def __init__(self, parent_schema: Json, value: Any, schema_path: list[str | int]) -> None:
        check_syntax(value)
        self._pattern = value

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str):
            if time.thread_time() > _deadline.get():
                raise ValueError("the schema's patterns take too long to check")
            if fails(self._pattern, instance):
                raise ValueError(f"{encode(instance).decode()} does not match the pattern {self._pattern}")


def _map_subschemas(schema: Json, change: Callable[[Any], Any]) -> Json:
    changed = dict(schema)
    for key, value in schema.items():
        if key in _MAPS and isinstance(value, dict):
            changed[key] = {name: change(one) for name, one in value.items()}
        elif key in _NESTED:
            changed[key] = [change(one) for one in value] if isinstance(value, list) else change(value)
    return changed


def _explanation(error: Any) -> str:
    """Of a union, it tells of the branch that the value came closest to, if there is one."""
    while branches := getattr(getattr(error, "kind", None), "context", None):
        firsts = [errors[0] for errors in branches if errors]
        deepest = max((len(one.instance_path) for one in firsts), default=0)
        closest = [
            one for one in firsts if len(one.instance_path) == deepest and one.schema_path[-1:] != ["type"]
        ] or [one for one in firsts if len(one.instance_path) == deepest > len(error.instance_path)]
        if len(closest) != 1:
            break
        error = closest[0]
    place = _path(getattr(error, "instance_path", ()))[:_MESSAGE_CHARS]
    return f"at `{place}`, {_message(error)}" if place else _message(error)


def _message(error: Exception) -> str:
    message = str(getattr(error, "message", error))
    if len(message) <= _MESSAGE_CHARS:
        return message
    return f"{message[: _MESSAGE_CHARS // 3]} … {message[-_MESSAGE_CHARS // 2 :]}"


def _path(steps: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
