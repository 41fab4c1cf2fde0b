"""Decode JSON from outside, within a stated depth, and reach into it by dotted paths."""

import gc
from collections.abc import Mapping
from itertools import repeat
from typing import Any
from urllib.parse import unquote

import msgspec

MAX_DEPTH = 128


def decode_json(data: bytes) -> Any:
    """Raise ValueError, with the cause, for anything but JSON of at most MAX_DEPTH levels."""
    try:
        value = msgspec.json.decode(data)
    except msgspec.DecodeError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        pass
    else:
        if _is_shallow(value):
            return value
    raise ValueError(f"it nests more than {MAX_DEPTH} levels deep")


def _is_shallow(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        # This gives the members of every list and object of a level, five times as fast as a loop does.
        if not (level := gc.get_referents(*level)):
            return True
    return not any(type(one) in (dict, list) for one in level)


def dig(value: Any, path: str) -> Any:
    """The value at a path such as `choices.0.usage`, or None."""
    if value is None:
        return None
    if type(value) is dict and "." not in path:
        return value.get(path)
    for key in path.split("."):
        if isinstance(value, dict):
            if (value := value.get(key)) is None:
                break
        elif isinstance(value, list) and key.isdigit() and int(key) < len(value):
            value = value[int(key)]
        else:
            return None
    return value


def follow_reference(root: Any, reference: Any) -> Any:
    """What a `$ref` within one schema points to, or None."""
    if not isinstance(reference, str) or not (reference == "#" or reference.startswith("#/")):
        return None
    target = root
    for step in unquote(reference).split("/")[1:]:
        if isinstance(target, list):
            target = {str(place): item for place, item in enumerate(target)}
        if not isinstance(target, Mapping):
            return None
        target = target.get(step.replace("~1", "/").replace("~0", "~"))
    return target


def pluck(objects: list[dict[str, Any]], key: str) -> list[Any]:
    """Each object's value for the key, or None. This is faster than a comprehension on a long history."""
    return list(map(dict.get, objects, repeat(key)))


def merged(base: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """A copy of `base` with `patch` merged into it recursively."""
    result = dict(base)
    for key, value in patch.items():
        old = result.get(key)
        result[key] = merged(old, value) if isinstance(old, dict) and isinstance(value, dict) else value
    return result


def nested(path: str, value: Any) -> dict[str, Any]:
    """The patch that sets one dotted path."""
    key, _, rest = path.partition(".")
    return {key: nested(rest, value) if rest else value}


def without(fields: dict[str, Any], path: str) -> dict[str, Any]:
    """A copy that lacks one dotted path, and any table that this leaves empty."""
    key, _, rest = path.partition(".")
    if key not in fields or (rest and not isinstance(fields[key], dict)):
        return fields
    inner = without(fields[key], rest) if rest else None
    return fields | {key: inner} if inner else {name: value for name, value in fields.items() if name != key}
