"""Read typed fields from a client's JSON, with errors that name the field."""

from typing import Any, TypeVar

from thinkwire.core.errors import ApiError, bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import decode_json, dig

T = TypeVar("T")

_KINDS = {bool: "true or false", int: "a whole number", str: "a string", list: "a list", dict: "an object"}
_OBJECT = frozenset({dict})


def decode_body(data: bytes) -> Json:
    try:
        body = decode_json(data)
    except ValueError as error:
        raise ApiError(400, f"The request body is not usable JSON: {error}.", code="invalid_json") from None
    if not isinstance(body, dict):
        raise ApiError(400, "The request body must be a JSON object.", code="invalid_json")
    return body


def optional(body: Json, path: str, kind: type[T], within: str = "") -> T | None:
    value: Any = dig(body, path) if "." in path else body.get(path)
    if value is None:
        return None
    if kind is int and type(value) is float and value.is_integer():
        value = int(value)
    if type(value) is not kind:
        raise bad_field(within + path, f"must be {_KINDS[kind]}")
    return value


def required(body: Json, path: str, kind: type[T], within: str = "") -> T:
    value = body.get(path)
    if type(value) is kind and "." not in path:
        return value
    if (value := optional(body, path, kind, within)) is None:
        raise bad_field(within + path, "is required")
    return value


def objects(items: list[Any], name: str) -> list[Json]:
    if not _OBJECT.issuperset(map(type, items)):
        index = next(index for index, item in enumerate(items) if type(item) is not dict)
        raise bad_field(f"{name}[{index}]", "must be an object")
    return items


def one_of(body: Json, path: str, allowed: tuple[str, ...], within: str = "") -> str | None:
    value: str | None = dig(body, path)
    if value is not None and value not in allowed:
        raise bad_field(within + path, f"must be one of {', '.join(allowed)}")
    return value
