"""The built-in dialects, merged with those in the user's config."""

import tomllib
from collections.abc import Mapping
from difflib import get_close_matches
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from itertools import product
from typing import Any

import msgspec

from thinkwire.core.errors import ConfigError
from thinkwire.core.events import Json
from thinkwire.profiles.dialect import Dialect


def _patch_type(name: str, *more: tuple[str, Any]) -> Any:
    """A struct with every key of Dialect, each optional: only those that are given count."""
    keys = [*((field.name, field.type) for field in msgspec.structs.fields(Dialect)), *more]
    optional = [(key, kind | None, None) for key, kind in keys]
    return msgspec.defstruct(
        name, optional, module=__name__, kw_only=True, forbid_unknown_fields=True, omit_defaults=True
    )


ModelPatch = _patch_type("ModelPatch")
DialectPatch = _patch_type("DialectPatch", ("base", str), ("models", dict[str, ModelPatch]))  # type: ignore[valid-type]


_FILES = {file.name.removesuffix(".toml"): file for file in files(__package__).joinpath("dialects").iterdir()}


@cache
def _built_in(name: str) -> Json:
    return tomllib.loads(_FILES[name].read_text("utf-8"))


class DialectTable:
    """Finds a dialect by name. The user's dialects are validated when the table is built."""

    def __init__(self, own: Mapping[str, Any] | None = None) -> None:
        self._own = {name: msgspec.to_builtins(patch) for name, patch in (own or {}).items()}
        self._layers: dict[str, list[Json]] = {}
        self.names = sorted({*_FILES, *self._own})
        for name, own in self._own.items():
            self.get(name)
            for patch in own.get("models", {}).values():
                self.get(patch.get("served_as") or name)

    def get(self, name: str, model: str = "") -> Dialect:
        """The dialect resolved for one model. A later key replaces an earlier one without merging."""
        dialect = self._merged(name, model)
        return self._merged(dialect.served_as, model) if dialect.served_as else dialect

    def _merged(self, name: str, model: str) -> Dialect:
        layers, keys = self._layers_of(name, ()), Json()
        prefix = next((layer["name_prefix"] for layer in reversed(layers) if "name_prefix" in layer), "")
        # Vertex puts "@" before a model's date, where Anthropic has "-".
        spellings = {model.lower(), model.lower().removeprefix(prefix).replace("@", "-")} - {""}
        for layer in layers:
            keys |= layer
            for patterns, patch in layer.get("models", {}).items():
                if any(fnmatchcase(*pair) for pair in product(spellings, patterns.lower().split("|"))):
                    keys |= patch
        return msgspec.convert({key: keys[key] for key in keys.keys() - {"base", "models"}}, Dialect)

    def _layers_of(self, name: str, within: tuple[str, ...]) -> list[Json]:
        if name in within:
            raise ConfigError(f"The dialect {name!r} has itself as a base.")
        if name not in self.names:
            (nearest,) = get_close_matches(name, self.names, n=1, cutoff=0)
            raise ConfigError(f"There is no dialect {name!r}. The nearest is {nearest!r}.")
        if name not in self._layers:
            layers = [_built_in(name)] if name in _FILES else []
            layers += [self._own[name]] if name in self._own else []
            base = next((layer["base"] for layer in reversed(layers) if "base" in layer), None)
            self._layers[name] = (self._layers_of(base, (*within, name)) if base else []) + layers
        return self._layers[name]
