"""The list of models, and the health check."""

import asyncio
from contextlib import suppress

from thinkwire.apis.messages.models import model_info, model_page
from thinkwire.apis.responses.catalogue import CATALOGUE_PARAMETER, catalogue
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.options import ModelOptions
from thinkwire.pipeline.fingerprint import fingerprint
from thinkwire.server.http import ANTHROPIC_HEADER, Http, Response, json_response
from thinkwire.server.services import Route, Services

# Clients read the size under Groq's and Codex's name for it, vLLM's, or OpenRouter's.
_WINDOW_KEYS = ("context_window", "max_model_len", "context_length")
# A list does not wait longer than this for an upstream that is starting or silent.
_WINDOW_SECONDS = 3


def routes(services: Services) -> list[Route]:
    async def health(http: Http) -> Response:
        embedded = services.router.embedded
        if embedded and not (state := embedded.handle.read()).ready:
            now = state.progress
            body = {"status": now.phase, "message": now.sentence, "done": now.done, "total": now.total}
            return json_response(body, 503)
        return json_response({"status": "OK"})

    async def models(http: Http) -> Response:
        entries = await allowed_models(services, http)
        page = model_page(entries) if ANTHROPIC_HEADER in http.headers else {"data": entries}
        if CATALOGUE_PARAMETER in http.query():
            page["models"] = catalogue(entries)
        return json_response({"object": "list"} | page)

    async def model(http: Http) -> Response:
        upstream, name = await services.router.locate(http.param)
        http.context.check_model(f"{upstream.name}/{name}")
        listed = {entry["id"]: entry for entry in await services.router.list_models()}
        if entry := listed.get(f"{upstream.name}/{name}") or listed.get(http.param):
            entry = await _with_window(services, http.param, entry, seconds=None)
            return json_response(model_info(entry) if ANTHROPIC_HEADER in http.headers else entry)
        raise ApiError(404, f"The upstream {upstream.name!r} does not list {name!r}.", code="model_not_found")

    async def model_fingerprint(http: Http) -> Response:
        destination = await services.router.destination(http.param)
        http.context.check_model(name := f"{destination.upstream.name}/{destination.name}")
        digest = await fingerprint(services.settings, destination, http.context.rules)
        return json_response({"model": name, "fingerprint": digest})

    return [
        Route("GET", "/v1/health", health, access="anyone"),
        Route("GET", "/v1/models", models),
        Route("GET", "/v1/models/{name}", model),
        Route("GET", "/v1/fingerprints/{name}", model_fingerprint),
    ]


async def allowed_models(services: Services, http: Http) -> list[Json]:
    """Those that the caller may use, with their context windows. An alias is allowed if its model is."""

    async def allowed(listed: str) -> bool:
        try:
            upstream, name = await services.router.locate(listed)
        except ApiError:
            return False
        return http.context.allows(f"{upstream.name}/{name}")

    entries = await services.router.list_models()
    entries = [entry for entry in entries if http.context.models is None or await allowed(entry["id"])]
    return await asyncio.gather(*(_with_window(services, one["id"], one, _WINDOW_SECONDS) for one in entries))


async def _with_window(services: Services, name: str, entry: Json, seconds: float | None) -> Json:
    """Add the context window that a request for this name gets, if it is known."""
    with suppress(ApiError, TimeoutError):
        async with asyncio.timeout(seconds):
            upstream, model, aliases = await services.router.destination(name)
            options = services.settings.for_model(upstream.name, model, ModelOptions(), aliases)
            # The embedded engine has applied the option already, and may have had to run with less.
            given = None if upstream.client is services.router.embedded else options.context_window
            if window := given or await upstream.context_window(model):
                return entry | dict.fromkeys(_WINDOW_KEYS, window)
    return entry
