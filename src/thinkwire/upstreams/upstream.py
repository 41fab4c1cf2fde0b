"""One engine or provider: its connection, its dialect and the models that it lists."""

import asyncio
from contextlib import suppress
from typing import NamedTuple
from urllib.parse import urlencode

from thinkwire.core.errors import ApiError, upstream_fault
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.profiles.dialect import Dialect
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.upstreams.engine_routes import EngineRoutes, ask_route
from thinkwire.upstreams.http.client import Client
from thinkwire.upstreams.memo import Memo
from thinkwire.upstreams.ollama.runner import Runner

# How long facts are cached. An engine may be restarted with another model or other flags.
FACTS_TTL_SECONDS = 60
_LIST_SECONDS = 5
_MAX_PAGES = 10
# Where vLLM and SGLang, llama.cpp, OpenRouter and Together, Groq, Mistral and Anthropic list the window.
_CONTEXT_WINDOW_PATHS = (
    *("max_model_len", "meta.n_ctx", "context_length"),
    *("context_window", "max_context_length", "max_input_tokens"),
)


class Identity(NamedTuple):
    """What kind of server an upstream is."""

    dialect: str
    # The server answered as that engine does, so its other routes are safe to call.
    confirmed: bool
    # An identifying route failed, so the server may still be a known engine.
    lookup_failed: bool = False


class Upstream:
    """A named engine or provider. `listed` holds the last model list's names, or None before the first."""

    def __init__(self, client: Client, dialect: str | None, dialects: DialectTable) -> None:
        self.client = client
        self.name = client.name
        self._named = dialect
        self.as_named = Identity(dialect or "generic", confirmed=False)
        self._dialects = dialects
        self.listed: set[str] | None = None
        self._listed_windows: dict[str, int | None] = {}
        self._identity: Memo[Identity] = Memo(FACTS_TTL_SECONDS, is_known=lambda one: not one.lookup_failed)
        self._models: Memo[list[Json]] = Memo(_LIST_SECONDS)
        # Of Ollama's models. They outlive the facts, since they hold the size that a session runs with.
        self.runners: dict[str, Runner] = {}
        self._inspected_runners: Memo[Runner | None] = Memo(FACTS_TTL_SECONDS)

    async def identity(self) -> Identity:
        return await self._identity.get(None, self._identify)

    async def models(self) -> list[Json]:
        return await self._models.get(None, self.list_models)

    async def has(self, model: str) -> bool:
        names = {entry["id"] for entry in await self.models()}
        if model in names:
            return True
        dialect = self._dialects.get((await self.identity()).dialect)
        return dialect.name_prefix + model + dialect.default_tag in names

    async def runner(self, model: str) -> Runner | None:
        """What sizes the model's context, if the server has Ollama's own API."""
        identity = await self.identity()
        dialect = self._dialects.get(identity.dialect, model)
        if not (dialect.ollama_api and identity.confirmed):
            return None

        async def inspected() -> Runner | None:
            runner = self.runners.get(model) or Runner(self.client, model, dialect.default_tag)
            if not await runner.inspect():
                return None
            # Only a model that exists is kept, since a client can ask for any name.
            return self.runners.setdefault(model, runner) if runner.trained else runner

        return await self._inspected_runners.get(model, inspected)

    async def context_window(self, model: str) -> int | None:
        """The model's context window by the engine's own route or else its list, if either states it."""
        identity = await self.identity()
        dialect = self._dialects.get(identity.dialect)
        if identity.confirmed and (size := await EngineRoutes(self.client, dialect, model).context_window()):
            return size
        with suppress(ApiError):
            if runner := await self.runner(model):
                return runner.window or None
        # An engine may be restarted with another size. A provider's list is slow, and is not read again.
        if dialect.lists_context_window and (identity.confirmed or self.listed is None):
            with suppress(ApiError):
                await self.models()
        windows = self._listed_windows
        return windows.get(model) or windows.get(dialect.name_prefix + model + dialect.default_tag)

    async def _identify(self) -> Identity:
        names = [self._named] if self._named else self._dialects.names
        dialects = [self._dialects.get(name) for name in names]
        matches = await asyncio.gather(*map(self._answers_as, dialects))
        found = next((name for name, match in zip(names, matches, strict=True) if match), None)
        return (
            Identity(found, confirmed=True)
            if found
            else self.as_named._replace(lookup_failed=None in matches)
        )

    async def _answers_as(self, dialect: Dialect) -> bool | None:
        """Whether the server is this dialect's engine, or None if the identifying route failed."""
        if dialect.identify is None:
            return False
        try:
            reply = await ask_route(self.client, dialect.identify.path)
            # Another thinkwire serves one of these routes too, and marks its reply.
            return dig(reply, dialect.identify.read) is not None and not dig(reply, "thinkwire")
        except ApiError as error:
            # A loading llama.cpp (503) or an unreachable server cannot be identified yet.
            if error.code == "upstream_unreachable" or (
                error.status == 503 and error.kind == "unavailable_error"
            ):
                raise
            return None

    async def _read_pages(self) -> list[Json]:
        """Anthropic's list comes in pages."""
        found: dict[str, Json] = {}
        path = "models"
        for _ in range(_MAX_PAGES):
            reply = await self.client.look_up(path)
            page = (reply.get("data") or []) if isinstance(reply, dict) else reply
            if not isinstance(page, list) or not all(isinstance(dig(entry, "id"), str) for entry in page):
                raise upstream_fault(self.name, "sent a list of models that cannot be read")
            is_new = page and page[-1]["id"] not in found
            found |= {entry["id"]: entry for entry in page}
            if not (is_new and dig(reply, "has_more")):
                break
            path = "models?" + urlencode({"limit": 1000, "after_id": page[-1]["id"]})
        return [*found.values()]

    async def list_models(self) -> list[Json]:
        """Fetch the list, bypassing the cache that `models` uses."""
        entries = await self._read_pages()
        if renamed := [pair for replica in self.client.replicas.all for pair in replica.models.items()]:
            # Whichever replica answered, a model is listed under the upstream's name for it.
            shared = {own: name for name, own in renamed}
            named = (entry | {"id": shared.get(entry["id"], entry["id"])} for entry in entries)
            entries = [
                *({name: {"id": name} for name, _ in renamed} | {one["id"]: one for one in named}).values()
            ]
        self.listed = {entry["id"] for entry in entries}
        self._listed_windows = {entry["id"]: _stated_window(entry) for entry in entries}
        return entries


def _stated_window(entry: Json) -> int | None:
    sizes = (dig(entry, path) for path in _CONTEXT_WINDOW_PATHS)
    return next((size for size in sizes if type(size) is int and size > 0), None)
