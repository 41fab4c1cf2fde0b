"""Turn LiteLLM's model groups into aliases with fallbacks, and its settings into thinkwire's."""

from collections import defaultdict
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from msgspec import Meta

from thinkwire.config.settings import is_glob
from thinkwire.core.errors import ConfigError
from thinkwire.core.events import Json
from thinkwire.core.jsontext import merged, nested
from thinkwire.core.options import Positive, Seconds
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.tools.litellm.deployment import Deployment, read_deployment
from thinkwire.tools.litellm.source import Note, Source, Table
from thinkwire.tools.litellm.upstreams import Upstreams, pools

# LiteLLM's key, its type, and thinkwire's key. The value in `router_settings` overrides the others.
_SETTINGS: tuple[tuple[str, Any, str], ...] = (
    ("request_timeout", Seconds, "limits.silence_seconds"),
    ("timeout", Seconds, "limits.silence_seconds"),
    ("num_retries", Annotated[int, Meta(ge=0, le=16)], "limits.retries"),
    ("cooldown_time", Seconds, "limits.cooldown_seconds"),
    ("health_check_interval", Seconds, "limits.health_seconds"),
    ("store_prompts_in_spend_logs", bool, "keep_text"),
)
# What `true` becomes.
_SWITCHES = {"json_logs": {"log": {"format": "json"}}, "set_verbose": {"log": {"level": "debug"}}}
# What to do about a setting that has no counterpart, by a part of its name. The first match counts.
_ADVICE = (
    ("environment_variables", "Nothing that carried over uses it."),
    ("database_url", "thinkwire has its own tables: give `database_url` another database, or use SQLite."),
    ("database", "It has no counterpart."),
    ("redis", "Gateways share their limits through `valkey_url`."),
    ("callback", "There are no callbacks. Metrics are at /metrics, and traces go to `otlp_endpoint`."),
    ("drop_params", "A field that a provider is known to refuse is always left out."),
    ("routing_strategy", "A new conversation goes to the least busy replica, and stays there."),
    ("allowed_fails", "A replica goes into cooldown after one failure."),
    ("timeout", "`limits.silence_seconds` holds for all models."),
    ("retr", "`limits.retries` holds for all models and errors."),
    ("budget", "Spending is limited for each key."),
    ("api_version", "Azure's v1 API needs none."),
    ("azure_ad_token", "Use `api_key_command`."),
    ("litellm_params", "It is not known. If it is a field of requests, add it to the alias's `request`."),
    ("", "It has no counterpart."),
)
# A request makes no more calls than this.
_MAX_FALLBACKS = 32


class Imported(NamedTuple):
    """A config with the file's keys, and what did not carry over."""

    config: Json
    notes: list[Note]
    # The variables that would have changed an upstream's address, had they been set.
    unset: list[str]


def import_litellm(path: Path) -> Imported:
    source, dialects = Source(path), DialectTable()
    module = source.module
    general, router = map(source.top.table, ("general_settings", "router_settings"))
    groups = _groups(source, dialects)
    if not groups:
        first = "".join(f" {note.model or note.setting}: {note.problem}" for note in source.notes[:1])
        raise ConfigError(f"{path} has no `model_list` with a model that can be carried over.{first}")
    other_names: dict[str, str] = {}
    for table, key in ((module, "model_alias_map"), (router, "model_group_alias")):
        for name, group in (table.take(key, Json) or {}).items():
            if (group := str(group.get("model") if isinstance(group, dict) else group)) in groups:
                other_names[name] = group
            else:
                table.note(f"{key}.{name}", "Its model was not carried over.")

    upstreams = Upstreams(
        dialects, [*groups, *other_names], router.take("default_max_parallel_requests", Positive)
    )
    aliases = _Aliases(groups, other_names, upstreams)
    aliases.add_fallbacks(module, router)
    config = _settings(general, module, router) | {
        "upstreams": upstreams.tables,
        "aliases": aliases.written(),
    }
    for table, key in source.untaken():
        table.note(key, next(advice for part, advice in _ADVICE if part in f"{table.place}.{key}"))
    return Imported(config, list(dict.fromkeys(source.notes)), sorted(source.unset))


def _groups(source: Source, dialects: DialectTable) -> dict[str, list[Deployment]]:
    listed = source.top.tables("credential_list", "credential_name")
    credentials = {one.model: one.table("credential_values") for one in listed}
    groups = defaultdict[str, list[Deployment]](list)
    for entry in source.top.tables("model_list", "model_name"):
        if deployment := read_deployment(entry, credentials, dialects):
            groups[deployment.group].append(deployment)
    return dict(groups)


def _settings(general: Table, *others: Table) -> Json:
    config: Json = {}
    if general.take("master_key") is not None:
        config["require_keys"] = True
        general.note("master_key", "No key carries over, and nobody is served until `thinkwire keys create`.")
    for table in (general, *others):
        for key, kind, own in _SETTINGS:
            if (value := table.take(key, kind)) is not None:
                config = merged(config, nested(own, value))
        for key, patch in _SWITCHES.items():
            config = merged(config, patch) if table.take(key, bool) else config
    return config


class _Aliases:
    """A group is an alias for its first pool. Its other pools are its first fallbacks."""

    def __init__(
        self, groups: dict[str, list[Deployment]], others: dict[str, str], upstreams: Upstreams
    ) -> None:
        self._groups, self._others = groups, others
        self._tables: dict[str, Json] = {}
        self._fallback_pools: dict[str, list[str]] = {}
        for name, group in groups.items():
            first, *rest = (_alias(pool, upstreams) for pool in pools(group))
            self._tables[name], self._fallback_pools[name] = first, []
            if rest:
                problem = (
                    "Different models do not share the load. The first serves, and the others are fallbacks."
                )
                group[0].params.note("model", problem)
            for number, fallback in enumerate(rest, 2):
                self._add_fallback_pool(name, number, fallback)

    def add_fallbacks(self, module: Table, router: Table) -> None:
        ordinary = self._chains("fallbacks", module, router)
        larger = self._chains("context_window_fallbacks", module, router)
        for table in (router, module):
            if names := table.take("default_fallbacks", list[str]):
                ordinary.setdefault("*", self._known(names, table, "default_fallbacks"))
        for name, group in self._groups.items():
            lists = {
                "fallbacks": self._fallback_pools[name] + self._followed(name, ordinary),
                "context_window_fallbacks": self._followed(name, larger),
            }
            if group[0].forwarded and (self._fallback_pools[name] or name in ordinary):
                group[0].params.note("model", "A model of this `mode` has replicas, but no fallbacks.")
            elif not group[0].forwarded:
                self._tables[name] |= {key: names for key, names in lists.items() if names}

    def written(self) -> Json:
        """The aliases, with longer globs first: LiteLLM takes the longest match, and thinkwire the first."""
        tables = self._tables | {
            name: self._tables[group]
            if len(self._tables[group]) == 1 or group in self._others
            else {"model": group}
            for name, group in self._others.items()
        }
        exact = {
            name: one if len(one) > 1 else one["model"] for name, one in tables.items() if not is_glob(name)
        }
        return exact | {name: tables[name] for name in sorted(filter(is_glob, tables), key=len, reverse=True)}

    def _add_fallback_pool(self, name: str, number: int, fallback: Json) -> None:
        """Add a fallback pool. It needs its own alias if it has settings, or would inherit the first's."""
        if is_glob(fallback["model"]):
            self._groups[name][0].params.note(
                "model", "A wildcard cannot be a fallback. Only the first is kept."
            )
        elif len(fallback) == 1 and "request" not in self._tables[name]:
            self._fallback_pools[name].append(fallback["model"])
        else:
            own = f"{name.replace('*', 'any')}-{number}"
            while own in self._groups or own in self._others or own in self._tables:
                own += "b"
            self._tables[own] = fallback
            self._fallback_pools[name].append(own)

    def _chains(self, key: str, *tables: Table) -> dict[str, list[str]]:
        chains: dict[str, list[str]] = {}
        for table in reversed(tables):
            for item in table.take(key, list[dict[str, list[str]] | str]) or ():
                for name, names in ({"*": [item]} if isinstance(item, str) else item).items():
                    if name in self._groups or name in self._others or name == "*":
                        chains.setdefault(self._others.get(name, name), self._known(names, table, key))
                    else:
                        table.note(
                            key, f"They are set for {name!r}, which is not a `model_name` that carried over."
                        )
        return chains

    def _known(self, names: list[str], table: Table, key: str) -> list[str]:
        def is_known(name: str) -> bool:
            return name in self._groups or any(fnmatchcase(name, one) for one in self._groups if "*" in one)

        names = [self._others.get(name, name) for name in names]
        for name in names:
            if not is_known(name):
                table.note(key, f"The fallback {name!r} is not a `model_name` that carried over.")
        return list(filter(is_known, names))

    def _followed(self, start: str, chains: dict[str, list[str]]) -> list[str]:
        """Flatten the chain, since LiteLLM follows a fallback's own fallbacks and thinkwire has one list."""
        found: dict[str, None] = {}

        def follow(name: str) -> None:
            for one in chains.get(name, chains.get("*", ())):
                if one != start and one not in found and len(found) < _MAX_FALLBACKS:
                    found.update(dict.fromkeys([one, *self._fallback_pools.get(one, ())]))
                    follow(one)

        follow(start)
        return list(found)


def _alias(pool: list[Deployment], upstreams: Upstreams) -> Json:
    if any(one.settings != pool[0].settings for one in pool):
        pool[0].params.note("", "Its replicas differ in fields or price. The first one's hold for all.")
    return {"model": upstreams.model_of(pool)} | pool[0].settings
