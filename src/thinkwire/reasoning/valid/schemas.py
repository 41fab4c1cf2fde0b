"""Validate values against a client's JSON Schema, at a bounded cost and without fetching anything."""

import time
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import cached_property, lru_cache
from typing import Any

from msgspec.json import decode, encode

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import follow_reference

MAX_SCHEMA_BYTES = 2**18
# Processor time for all the patterns of one schema, or of one value.
_PATTERN_SECONDS = 0.25
# Lookaround and backreferences need an engine that backtracks, so they are checked only on short strings.
_BACKTRACKED_CHARS, _BACKTRACK_LIMIT = 512, 10_000
_MAX_PATTERN_PROPERTIES = 32
# Explaining an error visits every branch of every reference, so it is done on at most this many subschemas.
_EXPLAINED_SUBSCHEMAS = 2000
_MESSAGE_CHARS = 300

_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_NESTED = (
    *("items", "prefixItems", "additionalItems", "contains", "unevaluatedItems", "additionalProperties"),
    *("unevaluatedProperties", "propertyNames", "anyOf", "oneOf", "allOf", "not", "if", "then", "else"),
)
_deadline: ContextVar[float] = ContextVar("deadline")


class Validator:
    """One compiled schema. Constructing it raises ValueError for a schema that is wrong."""

    def __init__(self, schema: Any) -> None:
        self._pattern_properties = 0
        self._schema = self._standard(schema)
        self._compiled = _compile(self._schema)

    def error_in(self, value: Any) -> str | None:
        """What is wrong with the value and where, or None."""
        _deadline.set(time.thread_time() + _PATTERN_SECONDS)
        if self._compiled.is_valid(value):
            return None
        error = next(iter(self._explainer.iter_errors(value)), None)
        if error is None:
            return "it does not match the schema"
        message = error.message
        if len(message) > _MESSAGE_CHARS:
            message = f"{message[: _MESSAGE_CHARS // 3]} … {message[-_MESSAGE_CHARS // 2 :]}"
        return f"at `{_path(error.instance_path)}`, {message}" if error.instance_path else message

    @cached_property
    def _explainer(self) -> Any:
        left = _EXPLAINED_SUBSCHEMAS

        def inlined(schema: Any, depth: int = 0) -> Any:
            nonlocal left
            left -= 1
            if not isinstance(schema, dict) or left < 0 or depth > 24:
                return schema is not False
            own = {
                key: one for key, one in schema.items() if not key.startswith("$") and key != "definitions"
            }
            own = _map_subschemas(own, lambda one: inlined(one, depth + 1))
            if "$ref" in schema:
                return {"allOf": [inlined(follow_reference(self._schema, schema["$ref"]), depth + 1), own]}
            return own

        return _compile(inlined(self._schema))

    def _standard(self, schema: Any) -> Any:
        """The schema in draft 2020-12, with the older and OpenAPI forms that providers also accept."""
        if not isinstance(schema, dict):
            return schema
        schema = _map_subschemas(
            {key: one for key, one in schema.items() if key != "$schema"}, self._standard
        )
        if isinstance(schema.get("items"), list):
            schema["prefixItems"], schema["items"] = schema["items"], schema.pop("additionalItems", True)
        if isinstance(schema.get("type"), str):
            schema["type"] = schema["type"].lower()
        for bound, exclusive in (("minimum", "exclusiveMinimum"), ("maximum", "exclusiveMaximum")):
            if isinstance(schema.get(exclusive), bool) and schema.pop(exclusive) and bound in schema:
                schema[exclusive] = schema.pop(bound)
        if isinstance(patterns := schema.get("patternProperties"), dict):
            self._pattern_properties += len(patterns)
            if self._pattern_properties > _MAX_PATTERN_PROPERTIES:
                raise ValueError(f"it has more than {_MAX_PATTERN_PROPERTIES} patternProperties")
        if schema.pop("nullable", None) is True:
            definitions = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
            return {"anyOf": [schema, {"type": "null"}]} | definitions
        return schema


def validator_for(schema: Any, field: str) -> Validator:
    """`field` names the schema's place in the request, for the 400 that a wrong schema gets."""
    if len(text := encode(schema)) > MAX_SCHEMA_BYTES:
        raise bad_field(field, f"is over {MAX_SCHEMA_BYTES} bytes")
    try:
        return _cached(text)
    except ValueError as error:
        place = _path(getattr(error, "instance_path", ()))
        problem = str(getattr(error, "message", error))[:_MESSAGE_CHARS]
        raise bad_field(
            f"{field}.{place}" if place else field, f"is no valid JSON Schema: {problem}"
        ) from None


@lru_cache(256)
def _cached(text: bytes) -> Validator:
    return Validator(decode(text))


def _compile(schema: Any) -> Any:
    import jsonschema_rs  # Most requests have no schema, and a gateway starts faster without it.

    if not isinstance(schema, dict | bool):
        raise ValueError("it must be an object")
    _deadline.set(time.thread_time() + _PATTERN_SECONDS)
    return jsonschema_rs.validator_for(
        schema,
        validate_formats=False,
        pattern_options=jsonschema_rs.RegexOptions(),
        keywords={"pattern": _Pattern},
        offline=True,
    )


class _Pattern:
    """The keyword `pattern`, in linear time wherever the pattern allows that."""

    def __init__(self, parent_schema: Json, value: Any, schema_path: list[str | int]) -> None:
        import jsonschema_rs

        _check_time()
        self._pattern, self._most_chars = value, None
        try:
            linear = jsonschema_rs.RegexOptions()
            self._compiled = jsonschema_rs.validator_for({"pattern": value}, pattern_options=linear)
        except ValueError:
            backtracking = jsonschema_rs.FancyRegexOptions(backtrack_limit=_BACKTRACK_LIMIT)
            self._compiled = jsonschema_rs.validator_for({"pattern": value}, pattern_options=backtracking)
            self._most_chars = _BACKTRACKED_CHARS

    def validate(self, instance: Any) -> None:
        if isinstance(instance, str) and len(instance) <= (self._most_chars or len(instance)):
            _check_time()
            if not self._compiled.is_valid(instance):
                raise ValueError(f"{encode(instance).decode()} does not match the pattern {self._pattern}")


def _check_time() -> None:
    if time.thread_time() > _deadline.get():
        raise ValueError("its patterns take too long")


def _map_subschemas(schema: Json, change: Callable[[Any], Any]) -> Json:
    changed = dict(schema)
    for key, value in schema.items():
        if key in _MAPS and isinstance(value, dict):
            changed[key] = {name: change(one) for name, one in value.items()}
        elif key in _NESTED:
            changed[key] = [change(one) for one in value] if isinstance(value, list) else change(value)
    return changed


def _path(steps: Sequence[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in steps).removeprefix(".")
