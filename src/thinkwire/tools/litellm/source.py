"""Read LiteLLM's config, and keep track of which of its settings have been carried over."""

import os
import re
from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import yaml

from thinkwire.core.errors import ConfigError
from thinkwire.core.events import Json

MAX_BYTES, MAX_VALUES = 2**20, 200_000
_FROM_ENVIRONMENT = re.compile(r"os\.environ/([A-Za-z_]\w*)", re.ASCII)
# A `${` that is not a valid variable, which thinkwire's config has to escape.
_PLACEHOLDER = re.compile(r"\$\{(?![A-Za-z_]\w*(?::-[^{}]*)?\})", re.ASCII)


class Note(msgspec.Struct, frozen=True):
    """A setting that did not carry over, or not as it was. It never quotes a value, which may be a secret."""

    setting: str
    problem: str
    # Its `model_name`, if it is a model's.
    model: str = ""


class Source:
    """A file, with those that it includes."""

    def __init__(self, path: Path) -> None:
        self.notes: list[Note] = []
        self._tables: list[Table] = []
        self.top = self.table(_with_included(path), "")
        self.variables = self.top.table("environment_variables")
        self.module = self.top.table("litellm_settings")
        # The variables that LiteLLM would have taken an address from, and that are not set here.
        self.unset: set[str] = set()

    def table(self, values: Json, place: str, model: str = "") -> "Table":
        self._tables.append(Table(self, values, place, model))
        return self._tables[-1]

    def untaken(self) -> Iterator[tuple["Table", str]]:
        return ((table, key) for table in self._tables for key in table.untaken())

    def variable(self, name: str) -> str:
        """A variable as thinkwire's config writes it.

        One that the file itself sets is replaced by its value.
        """
        value = self.variables.take(name, str, as_written=True) or f"os.environ/{name}"
        other = _FROM_ENVIRONMENT.fullmatch(value)
        return f"${{{other[1]}}}" if other else _escaped(value)

    def with_variables(self, value: Any) -> Any:
        """A value with its variables as thinkwire writes them."""
        if isinstance(value, dict):
            return {key: self.with_variables(one) for key, one in value.items()}
        if isinstance(value, list):
            return list(map(self.with_variables, value))
        if not isinstance(value, str):
            return value
        named = _FROM_ENVIRONMENT.fullmatch(value.strip())
        return self.variable(named[1]) if named else _escaped(value)


class Table:
    """A mapping in the file. A key that is never taken is reported as not carried over."""

    def __init__(self, source: Source, values: Json, place: str, model: str) -> None:
        self.source, self.place, self.model = source, place, model
        self._values, self._taken = values, set[str]()

    def take(self, key: str, kind: Any = Any, *, as_written: bool = False) -> Any:
        """None if it is not set. A value of the wrong kind is noted, and is None too."""
        self._taken.add(key)
        if (value := self._values.get(key)) is None:
            return None
        if kind is str and type(value) in (int, float):
            value = str(value)
        try:
            # Not strict, since YAML 1.1 reads `1e-6` as a string.
            return msgspec.convert(
                value if as_written else self.source.with_variables(value), kind, strict=False
            )
        except msgspec.ValidationError as error:
            self.note(key, f"Its value cannot be used. {error}.")
            return None

    def table(self, key: str) -> "Table":
        values = self.take(key, Json, as_written=True) or {}
        return self.source.table(values, self._name(key), self.model)

    def tables(self, key: str, named_by: str) -> Iterator["Table"]:
        """The members of a list. Each has its name as its `model`."""
        for number, values in enumerate(self.take(key, list[Any], as_written=True) or (), 1):
            if not isinstance(values, dict) or type(values.get(named_by)) not in (str, int, float):
                self.note(key, f"Its entry number {number} has no `{named_by}`.")
                continue
            table = self.source.table(values, self._name(key), str(values[named_by]))
            table.take(named_by)
            yield table

    def take_from_environment(self, key: str, *variables: str) -> str | None:
        """What LiteLLM takes for an absent `key`: the first variable that the file or this shell sets."""
        for name in variables:
            if value := self.source.variables.take(name, str):
                return str(value)
            if value := os.environ.get(name, "").strip():
                if "@" in value or "?" in value:  # It may hold a secret.
                    self.note(key, f"It is absent, so the variable {name} is used, as in LiteLLM.")
                    return f"${{{name}}}"
                self.note(key, f"It is absent, so it is written out as the variable {name} has it now.")
                return _escaped(value)
        self.source.unset.update(variables)
        return None

    def fill_from(self, other: "Table") -> None:
        other.drop()
        self._values = other._values | self._values

    def note(self, key: str, problem: str) -> None:
        self.source.notes.append(Note(self._name(key), problem, self.model))

    def drop(self) -> None:
        """Mark every key as taken, because one note already covers the whole table."""
        self._taken |= self._values.keys()

    def untaken(self) -> list[str]:
        return [
            key for key, one in self._values.items() if key not in self._taken and one not in (None, [], {})
        ]

    def _name(self, key: str) -> str:
        return ".".join(filter(None, (self.place, key)))


def _escaped(text: str) -> str:
    return _PLACEHOLDER.sub("$${", text)


def _with_included(path: Path) -> Json:
    """As in LiteLLM, an included list is appended, and any other value replaces."""
    config: Json = {}
    paths, seen = [path], set[Path]()
    for one in paths:
        if one.resolve() in seen:
            continue
        seen.add(one.resolve())
        values = _read(one)
        included = values.pop("include", None) or []
        paths += (one.parent / str(name) for name in (included if isinstance(included, list) else [included]))
        for key, value in values.items():
            both_lists = isinstance(value, list) and isinstance(config.get(key), list)
            config[key] = config[key] + value if both_lists else value
    return config


def _read(path: Path) -> Json:
    try:
        with path.open("rb") as file:
            if len(data := file.read(MAX_BYTES + 1)) > MAX_BYTES:
                raise ValueError(f"It is over {MAX_BYTES} bytes")
        values = _plain(yaml.safe_load(data), count())
    except OSError as error:
        raise ConfigError(f"Cannot read {path}: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        hint = " The file has a no-break space, which YAML does not treat as a space." * (
            "\xa0".encode() in data
        )
        raise ConfigError(f"{path}{line}: This is not valid YAML: {error.problem}.{hint}") from None
    except yaml.YAMLError:
        raise ConfigError(f"{path} is not UTF-8 text, or has a control character.") from None
    except RecursionError:
        raise ConfigError(f"{path} nests too deeply, or an anchor holds itself.") from None
    except ValueError as error:
        raise ConfigError(f"{path} cannot be used. {error}.") from None
    if not isinstance(values, dict):
        raise ConfigError(f"{path} is not a config of LiteLLM's, which has keys such as `model_list`.")
    return values


def _plain(value: Any, counter: Iterator[int]) -> Any:
    """Reduce to JSON's types, with each YAML anchor expanded."""
    if next(counter) > MAX_VALUES:
        raise ValueError(f"With its anchors written out it has over {MAX_VALUES} values")
    if isinstance(value, dict):
        return {str(key): _plain(one, counter) for key, one in value.items()}
    if isinstance(value, list):
        return [_plain(one, counter) for one in value]
    return value if value is None or isinstance(value, int | float) else str(value)
