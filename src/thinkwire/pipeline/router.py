"""Resolve a model name to its upstream and its model."""

import asyncio
import dataclasses
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from thinkwire.apis.defaults import Defaults
from thinkwire.config.aliases import follow
from thinkwire.config.settings import Alias, Settings, is_glob
from thinkwire.config.validate import resolve_upstreams
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.options import ModelOptions
from thinkwire.core.request import Request
from thinkwire.embedded.attachments import refuse_links
from thinkwire.embedded.client import EmbeddedClient
from thinkwire.embedded.configured import EMBEDDED
from thinkwire.embedded.state import EngineHandle
from thinkwire.profiles.dialect import Dialect
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.profiles.formats import find_format
from thinkwire.reasoning.count.vocabulary import Vocabulary
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.switch import template_switch, will_think
from thinkwire.upstreams.engine_routes import EngineRoutes
from thinkwire.upstreams.http.client import Bounds, Client
from thinkwire.upstreams.http.slots import Slots
from thinkwire.upstreams.inspect import inspect
from thinkwire.upstreams.memo import Memo
from thinkwire.upstreams.model import Model
from thinkwire.upstreams.ollama.runner import Runner, native_dialect
from thinkwire.upstreams.upstream import FACTS_TTL_SECONDS, Upstream

DEFAULT_MODEL = "default"
_MAX_NAME = 512
_NAMES_IN_ERROR = 10


class Destination(NamedTuple):
    """The upstream that serves a name, its own name for the model, and the aliases on the way."""

    upstream: Upstream
    name: str
    aliases: dict[str, Alias]


class Router:
    """The upstreams of one loaded config, and a cache of the models that have been requested."""

    def __init__(
        self, settings: Settings, engine: EngineHandle | None, vocabularies: Mapping[str, Vocabulary]
    ) -> None:
        self._settings = settings
        self._dialects = DialectTable(settings.dialects)
        self._vocabularies = vocabularies
        self._models: Memo[Model] = Memo(FACTS_TTL_SECONDS, is_known=lambda one: not one.lookup_failed)
        self._detours: Memo[Model] = Memo(FACTS_TTL_SECONDS, is_known=lambda one: not one.lookup_failed)
        bounds = Bounds(**{key: getattr(settings.limits, key) for key in Bounds.__struct_fields__})
        self.upstreams: dict[str, Upstream] = {}
        for name, plan in resolve_upstreams(settings, self._dialects).items():
            own = settings.upstreams[name]
            slots = Slots(name, own.max_requests and own.max_requests // settings.workers, own.queue_seconds)
            client = Client(name, plan.servers, bounds, slots)
            self.upstreams[name] = Upstream(client, plan.dialect, self._dialects)
        self.embedded = EmbeddedClient(EMBEDDED, engine, bounds) if engine else None
        if self.embedded:
            self.upstreams[EMBEDDED] = Upstream(self.embedded, "llamacpp", self._dialects)

    def inherit_slots(self, old: "Router") -> None:
        """After a config reload, count the old router's open requests against this one's limits."""
        for name in self.upstreams.keys() & old.upstreams.keys():
            client = self.upstreams[name].client
            client.slots = old.upstreams[name].client.slots.resized(client.slots)

    def remote_clients(self) -> list[Client]:
        return [one.client for one in self.upstreams.values() if one.client is not self.embedded]

    async def close(self) -> None:
        await asyncio.gather(*(upstream.client.close() for upstream in self.upstreams.values()))

    async def model(self, name: str) -> Model:
        try:
            return await self._models.get(name, lambda: self._inspect(name))
        except ApiError as error:
            if not error.is_transient:
                raise
        # The upstream is down. The name still tells enough for a retry or a fallback, and is not remembered.
        return await self._inspect(name, ask=False)

    async def model_for(self, request: Request, first: Model | None = None) -> Model:
        """The model, on the wire protocol that can serve this request. A fallback is given the `first`."""
        model = await self.model(name := request.model)
        if model.client is self.embedded:
            refuse_links(request.messages)
        dialect = model.profile.dialect
        needed = dialect.detour_when == "always" or (
            dialect.detour_when == "tools"
            and bool((request := model.with_defaults(request, first)).fields.get("tools"))
            and will_think(request.control, model.profile.abilities) is not False
        )
        return await self._detours.get(name, lambda: self._inspect(name, dialect.detour)) if needed else model

    async def locate(self, name: str) -> tuple[Upstream, str]:
        return (await self.destination(name))[:2]

    async def destination(self, name: str) -> Destination:
        if len(name) > _MAX_NAME:
            raise _not_found(f"A model's name has at most {_MAX_NAME} characters.")
        name, aliases = follow(name, self._settings.aliases, self.upstreams)
        return Destination(*await self._find(name, aliases), aliases)

    async def _find(self, name: str, aliases: dict[str, Alias]) -> tuple[Upstream, str]:
        if self.embedded and any(_means_embedded(name, one) for one in self.embedded.handle.names):
            own_name = (await self.embedded.started()).name
            if _means_embedded(name, own_name):
                return self.upstreams[EMBEDDED], own_name
        prefix, _, rest = name.partition("/")
        if rest and prefix in self._settings.upstreams:
            return self.upstreams[prefix], rest
        return await self._search(name, aliases)

    async def list_models(self) -> list[Json]:
        """The models of every upstream that answers, and the aliases. It fails only with nothing to list."""
        lists, failures = await self.lists()
        aliases = {one: _listed({}, one, "thinkwire") for one in self._settings.aliases if not is_glob(one)}
        if failures and not (lists or aliases):
            raise failures[0]
        return [
            entry | _listed(entry, name, upstream.name)
            for upstream, entries in lists.items()
            for entry in entries
            if (name := f"{upstream.name}/{entry['id']}") not in aliases
        ] + list(aliases.values())

    async def lists(
        self, ask: Callable[[Upstream], Awaitable[list[Json]]] = Upstream.models
    ) -> tuple[dict[Upstream, list[Json]], list[BaseException]]:
        upstreams = list(self.upstreams.values())
        if self.embedded and not self.embedded.state.ready and len(upstreams) > 1:
            upstreams.remove(self.upstreams[EMBEDDED])  # Do not wait for it to start.
        found = await asyncio.gather(*map(ask, upstreams), return_exceptions=True)
        lists = {
            upstream: one for upstream, one in zip(upstreams, found, strict=True) if isinstance(one, list)
        }
        return lists, [one for one in found if isinstance(one, BaseException)]

    async def _search(self, name: str, aliases: dict[str, Alias]) -> tuple[Upstream, str]:
        async def unless_down(upstream: Upstream) -> list[Json]:
            if upstream.listed is not None or self._would_serve(upstream, name, aliases):
                upstream.client.replicas.check_any_up()
            return await upstream.models()

        lists, failures = await self.lists(unless_down if len(self.upstreams) > 1 else Upstream.models)
        holders = [upstream for upstream in lists if await upstream.has(name)]
        if len(holders) == 1:
            return holders[0], name
        if holders:
            choices = " or ".join(f"{upstream.name}/{name}" for upstream in holders)
            raise ApiError(400, f"Several upstreams have this model. Ask for {choices}.", param="model")
        down = (
            one
            for one in self.upstreams.values()
            if one not in lists and self._would_serve(one, name, aliases)
        )
        if name != DEFAULT_MODEL and (holder := next(down, None)):
            return holder, name
        if failures and len(self.upstreams) == 1 and name != DEFAULT_MODEL:
            # The upstream has no model list or is down. Its own reply to the request is then the clearest
            # error.
            return next(iter(self.upstreams.values())), name
        known = [(upstream, entry["id"]) for upstream, entries in lists.items() for entry in entries]
        if failures and not known:
            raise failures[0]
        if name == DEFAULT_MODEL and len(known) == 1 and not failures:
            return known[0]
        names = [f"{upstream.name}/{model}" for upstream, model in known[:_NAMES_IN_ERROR]]
        there = ", ".join(names) + (", and more at /v1/models" if len(known) > len(names) else "")
        error = _not_found(f"No upstream has the model {name!r}. There is: {there or 'none'}.")
        unlisted = (one for one in self.upstreams.values() if one not in lists)
        error.public = error.message + "".join(
            f" The upstream {one.name!r} gave no list." for one in unlisted
        )
        error.message += "".join(f" {failure}" for failure in failures)
        raise error

    async def _inspect(self, name: str, detour: str = "", *, ask: bool = True) -> Model:
        upstream, own_name, aliases = await self.destination(name)
        if ask and self._settings.for_model(upstream.name, own_name, ModelOptions(), aliases).fallbacks:
            upstream.client.replicas.check_any_up()  # Fall back at once, and not after the lookups time out.
        identity = await upstream.identity() if ask else upstream.as_named
        dialect = self._dialects.get(detour or identity.dialect, own_name)
        embedded = self.embedded if upstream.client is self.embedded else None
        dialect, defaults = await embedded.model_settings(dialect) if embedded else (dialect, {})
        options = self._settings.for_model(upstream.name, own_name, ModelOptions(**defaults), aliases)
        if embedded:
            options.context_window = embedded.state.context
        runner, lookup_failed = await _runner_of(upstream, own_name, ask=ask and not identity.lookup_failed)
        dialect = native_dialect(dialect, options.context_window) if runner else dialect
        profile = ModelProfile(
            upstream=upstream.name,
            name=own_name,
            dialect=dialect,
            dialect_name=detour or identity.dialect,
            options=options,
            tool_syntaxes=self._settings.tool_syntaxes,
        )
        translate = partial(runner.lookup_body, options.context_window) if runner else None
        routes = EngineRoutes(
            upstream.client, dialect if identity.confirmed else Dialect(), own_name, translate
        )
        model = Model(upstream.client, routes, profile, self._vocabularies.get(options.tokenizer or ""))
        model.runner, model.lookup_failed = runner, lookup_failed
        if aliases:
            model.alias = name
            model.defaults = tuple(Defaults(one.request) for one in reversed(aliases.values()) if one.request)
        find = partial(find_format, sglang=dialect.sglang_names, extra=self._settings.formats)
        await inspect(model, find, await upstream.context_window(own_name) if ask else None)
        if embedded and not (format := model.profile.format).thinks_by_default:
            # Turn thinking on by default. llama.cpp does that itself only if the switch is `enable_thinking`.
            dialect = replace(dialect, defaults=template_switch(format, True))
            model.profile = dataclasses.replace(model.profile, dialect=dialect)
        return model

    def _would_serve(self, upstream: Upstream, name: str, aliases: dict[str, Alias]) -> bool:
        """Whether an upstream that is down had listed the model, or has no list but fallbacks for it."""
        if upstream.listed is not None:
            return name in upstream.listed or any(one.rpartition(":")[0] == name for one in upstream.listed)
        return bool(self._settings.for_model(upstream.name, name, ModelOptions(), aliases).fallbacks)


async def _runner_of(upstream: Upstream, name: str, *, ask: bool) -> tuple[Runner | None, bool]:
    """A local Ollama model's runner, and whether that is only the last known one."""
    runner, is_stale = upstream.runners.get(name), True
    if ask:
        with suppress(ApiError):
            runner, is_stale = await upstream.runner(name), False
    return None if runner and runner.is_remote else runner, is_stale


def _means_embedded(name: str, model: str) -> bool:
    return name in (DEFAULT_MODEL, model, f"{EMBEDDED}/{model}")


def _listed(entry: Json, name: str, upstream: str) -> Json:
    created = entry.get("created")
    return {
        "id": name,
        "object": "model",
        "created": created if type(created) is int else 0,
        "owned_by": entry.get("owned_by") or upstream,
    }


def _not_found(message: str) -> ApiError:
    return ApiError(404, message, code="model_not_found", param="model")
