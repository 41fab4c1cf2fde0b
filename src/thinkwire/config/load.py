"""Read the config file into settings, and name the line of whatever is wrong in it."""

import os
import re
import tomllib
from bisect import bisect_left
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec

from thinkwire.config.settings import Alias, Settings
from thinkwire.core.errors import ConfigError, ThinkwireError

# The path from the top of the file to a value: table keys and array indexes.
Keys = tuple[str | int, ...]

_VARIABLE = re.compile(r"\$\$\{|\$\{(?:(?P<name>[A-Za-z_]\w*)(?::-(?P<default>(?:(?!\$\{)[^}])*))?\})?")
_TYPE_WORDS = {
    "`str`": "a string",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "a boolean",
    "`array`": "an array",
    "`object`": "a table",
}


class _InvalidValue(Exception):
    """The value at these keys is invalid. `problem` never quotes the value, which may be a secret."""

    def __init__(self, keys: Keys, problem: str) -> None:
        self.keys = keys
        self.problem = problem


def load_settings(path: str | os.PathLike[str]) -> Settings:
    path = Path(path).expanduser()
    try:
        text = path.read_text(encoding="utf-8-sig")
        settings: Settings = _convert(tomllib.loads(text), Settings, (), path.absolute().parent)
    except OSError as error:
        raise ConfigError(f"Cannot read the config file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        problem, _, place = str(error).rpartition(" (at ")
        line = int(found[0]) if (found := re.search(r"\d+", place)) else text.rstrip().count("\n") + 1
        raise ConfigError(f"{path}, line {line}: This is not valid TOML. {problem}.") from None
    except _InvalidValue as invalid:
        raise ConfigError(f"{path}, line {_line_of(invalid.keys, text)}: {invalid.problem}") from None
    return settings


def settings_of(keys: Mapping[str, Any]) -> Settings:
    """Settings from a dict, as if it were a config file in the current directory."""
    try:
        settings: Settings = _convert(dict(keys), Settings, (), Path.cwd())
    except _InvalidValue as invalid:
        raise ConfigError(invalid.problem) from None
    return settings


def _convert(value: Any, annotation: Any, keys: Keys, folder: Path) -> Any:
    """Convert the innermost values first, so that an error names the exact key."""
    shape = _shape(annotation)
    variables = False
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if isinstance(value, str):
        variables = "${" in value
        value = _VARIABLE.sub(lambda match: _substitute(match, keys), value)
        if _may_be_path(keys) and value and os.path.exists(folder / value):  # noqa: PTH110 (never raises)
            value = str(folder / value)
    elif isinstance(value, dict | list):
        if isinstance(value, dict) and get_origin(shape) in (Union, UnionType):
            shape = next(filter(_fields, get_args(shape)), shape)
        inner = {
            key: _convert(item, _annotation_of(key, shape, keys), (*keys, key), folder)
            for key, item in (value.items() if isinstance(value, dict) else enumerate(value))
        }
        value = inner if isinstance(value, dict) else list(inner.values())
    try:
        # A variable is always text, so there "8000" may be a number and "true" a boolean.
        return msgspec.convert(value, annotation, strict=not variables)
    except (msgspec.ValidationError, ThinkwireError) as error:
        raise _InvalidValue(keys, f"`{_dotted(keys)}` is wrong. {_in_toml_terms(error, shape)}.") from None


def _may_be_path(keys: Keys) -> bool:
    return keys == ("embedded", "model") or keys[-1] == "tokenizer"


def _substitute(match: re.Match[str], keys: Keys) -> str:
    name, default = match["name"], match["default"]
    if match[0] == "$${":
        return "${"
    if name is None:
        problem = "has a `${` that is not `${NAME}` or `${NAME:-default}`. Write `$${` for a plain `${`."
    elif default is not None:
        return os.environ.get(name) or default
    elif name in os.environ:
        return os.environ[name]
    else:
        problem = f"needs the variable {name}, which is not set."
    raise _InvalidValue(keys, f"`{_dotted(keys)}` {problem}")


def _shape(annotation: Any) -> Any:
    """The type without its constraints, and without None, which TOML cannot express."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    members = [argument for argument in arguments if argument is not NoneType]
    if origin is Annotated or (origin in (Union, UnionType) and len(members) == 1):
        return _shape(members[0])
    return annotation


def _fields(shape: Any) -> dict[str, Any]:
    if isinstance(shape, type) and issubclass(shape, msgspec.Struct):
        return {field.encode_name: field.type for field in msgspec.structs.fields(shape)}
    return {}


def _annotation_of(key: str | int, shape: Any, table: Keys) -> Any:
    """The type of one member. It is Any if the container has the wrong type, which fails later."""
    origin, arguments = get_origin(shape), get_args(shape)
    if isinstance(key, int):
        alike = origin not in (Literal, Annotated) and (len(arguments) == 1 or ... in arguments)
        return arguments[0] if alike else Any
    if fields := _fields(shape):
        if key not in fields:
            advice = _suggestion(key, shape) + " A field of a request goes in `request`." * (shape is Alias)
            raise _InvalidValue((*table, key), f"Unknown key `{_dotted((*table, key))}`. {advice}")
        return fields[key]
    return arguments[1] if origin in (dict, Mapping) else Any


def _suggestion(key: str, shape: Any) -> str:
    here = list(_fields(shape))
    elsewhere: dict[str, list[str]] = {}
    for table, other in _tables(Settings, ()):
        for name in _fields(other):
            if name not in here:
                place = f"in [{_dotted(table)}]" if table else "above the first table"
                elsewhere.setdefault(name, []).append(place)
    if key in elsewhere:
        also = "".join(f" Or did you mean `{name}`?" for name in get_close_matches(key, here, 1, 0.8))
        return f"It belongs {' or '.join(elsewhere[key])}.{also}"
    if not get_close_matches(key, here, 1, 0.7) and (
        words := [name for name in here if name in key.split("_")]
    ):
        return f"Did you mean `{words[0]}`?"
    # A close match in any table is a better hint than a distant one in this table.
    for names, cutoff in ((here, 0.7), (list(elsewhere), 0.8), (here, 0.5)):
        for name in get_close_matches(key.lower(), names, 1, cutoff):
            where = f", {' or '.join(elsewhere[name])}" if name in elsewhere else ""
            return f"Did you mean `{name}`{where}?"
    return f"The keys here are {', '.join(here)}."


def _tables(annotation: Any, keys: Keys) -> Iterator[tuple[Keys, Any]]:
    """Every kind of table that the file can hold."""
    shape = _shape(annotation)
    if fields := _fields(shape):
        yield keys, shape
        for name, inner in fields.items():
            yield from _tables(inner, (*keys, name))
    for inner in get_args(shape):
        yield from _tables(inner, (*keys, "NAME") if get_origin(shape) in (dict, Mapping) else keys)


def _in_toml_terms(error: Exception, shape: Any) -> str:
    if get_origin(shape) is Literal:
        return "Expected one of " + ", ".join(map(str, get_args(shape)))
    if str(error).startswith("Invalid enum value"):  # This is the only msgspec message that quotes the value.
        return "That is not one of its choices"
    message = str(error).replace(" | null", "").replace("Object missing required field", "It needs the key")
    return re.sub(r"`\w+`", lambda name: _TYPE_WORDS.get(name[0], name[0]), message).rstrip(".")


def _dotted(keys: Keys) -> str:
    names = (key for key in keys if isinstance(key, str))
    return ".".join(name if re.fullmatch(r"[\w-]+", name) else f'"{name}"' for name in names)


def _line_of(keys: Keys, text: str) -> int:
    """tomllib keeps no positions, so find the shortest prefix of the file that has these keys."""
    lines = text.split("\n")

    def has_keys(count: int) -> bool:
        for end in range(count, len(lines) + 1):
            try:
                value: Any = tomllib.loads("\n".join(lines[:end]))
                for key in keys:
                    value = value[key]
            except tomllib.TOMLDecodeError:
                continue  # The prefix ends inside a multiline value.
            except LookupError:
                return False
            break
        return True

    return bisect_left(range(len(lines)), True, lo=1, key=has_keys)
