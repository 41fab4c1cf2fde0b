"""Resolve a model name through the aliases."""

from collections.abc import Container, Mapping
from fnmatch import fnmatchcase
from typing import NamedTuple

from thinkwire.config.settings import Alias, is_glob


class Target(NamedTuple):
    """The model that a name resolves to, and the aliases passed. A later alias overrides an earlier one."""

    model: str
    aliases: dict[str, Alias]


def follow(name: str, aliases: Mapping[str, str | Alias], upstreams: Container[str]) -> Target:
    """Match an exact alias, or else the first glob unless the name has an upstream's prefix.

    An alias may point to another only if that one is a table, since a plain alias could be a model's own
    name.
    """
    key: str | None = name
    if name not in aliases:
        prefixed = "/" in name and name.partition("/")[0] in upstreams
        key = None if prefixed else next((one for one in aliases if fnmatchcase(name, one)), None)
    visited: dict[str, Alias] = {}
    while key is not None and key not in visited:
        alias = Alias(model=given) if isinstance(given := aliases[key], str) else given
        visited, name = {key: alias} | visited, _expand_star(alias.model, key, name)
        key = name if isinstance(aliases.get(name), Alias) else None
    return Target(name, visited)


def _expand_star(model: str, pattern: str, name: str) -> str:
    """A `*` in the model stands for what the pattern's one `*` matched."""
    before, star, after = pattern.partition("*")
    if not star or is_glob(before + after):
        return model
    return model.replace("*", name[len(before) : len(name) - len(after)])
