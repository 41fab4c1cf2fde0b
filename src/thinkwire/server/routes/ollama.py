"""Ollama's API."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from thinkwire import __version__
from thinkwire.apis.fields import optional, required
from thinkwire.apis.ollama.decode import decode_chat, decode_generate
from thinkwire.apis.ollama.encode import STREAM_TYPE, OllamaEncoder, Shape, as_message, as_response
from thinkwire.apis.ollama.errors import error_body
from thinkwire.apis.ollama.models import VERSION, ps_entry, show_body, tags_entry
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.model import ModelProfile
from thinkwire.server.http import Http, Response, json_response
from thinkwire.server.reply import reply, thinking_as
from thinkwire.server.routes.models import allowed_models
from thinkwire.server.services import Route, Services
from thinkwire.server.stream import Stream
from thinkwire.upstreams.model import Model

_DEFAULT_TAG = ":latest"


def routes(services: Services) -> list[Route]:
    chat = partial(_answer, services, decode_chat, as_message)
    generate = partial(_answer, services, decode_generate, as_response)
    return [
        Route("POST", "/api/chat", chat, error_body, api="ollama"),
        Route("POST", "/api/generate", generate, error_body, api="ollama"),
        Route("GET", "/api/tags", partial(_list, services, tags_entry), error_body),
        Route("GET", "/api/ps", partial(_list, services, ps_entry), error_body),
        Route("POST", "/api/show", partial(_show, services), error_body),
        Route("GET", "/api/version", _version, error_body),
    ]


async def _answer(
    services: Services, decode: Callable[[Json, Dialect], Request], shape: Shape, http: Http
) -> Response:
    body, context = await http.json(), http.context
    requested = required(body, "model", str)
    streams = optional(body, "stream", bool) is not False

    def encoder(serving: ModelProfile | None = None) -> OllamaEncoder:
        return OllamaEncoder(requested, shape, context.elapsed, stream=streams)

    async def decode_for(fallback: Model) -> Request:
        return decode(await http.json() | {"model": name}, fallback.profile.dialect)

    async with Stream(http, encoder(), STREAM_TYPE, streams=streams) as stream:
        body["model"] = name = await _untagged(services, requested)
        model = await services.router.model(name)
        request = decode(body, model.profile.dialect)
        if not request.messages:
            # This is how clients load or unload a model, which is left to the upstream.
            context.record.requested = name
            context.use_model(model.profile.full_name)
            await _entry(services, model)
            reason = "unload" if body.get("keep_alive") in (0, "0", "0s", "0m") else "load"
            return json_response(encoder().empty_reply(reason))
        model = await services.router.model_for(request)
        inline = thinking_as(services, http, model) == "inline"
        return await reply(
            services, http, stream, request, model, encoder, inline=inline, decode_for=decode_for
        )


async def _list(services: Services, convert: Callable[[Json], Json], http: Http) -> Response:
    return json_response({"models": list(map(convert, await allowed_models(services, http)))})


async def _show(services: Services, http: Http) -> Response:
    body = await http.json()
    # `name` is the older name of `model`.
    name = await _untagged(services, optional(body, "name", str) or required(body, "model", str))
    model = await services.router.model(name)
    http.context.check_model(model.profile.full_name)
    return json_response(show_body(model.profile, await _entry(services, model)))


async def _version(http: Http) -> Response:
    return json_response({"version": VERSION, "thinkwire": __version__})


async def _untagged(services: Services, name: str) -> str:
    """Remove the default tag that clients add, unless the model is listed with it."""
    if name.endswith(_DEFAULT_TAG):
        with suppress(ApiError):
            listed = (entry["id"] for entry in await services.router.list_models())
            if not any(name in (one, one.partition("/")[2]) for one in listed):
                return name.removesuffix(_DEFAULT_TAG)
    return name


async def _entry(services: Services, model: Model) -> Json:
    """The model's entry in the upstream's list. An alias need not be listed, nor need the list exist."""
    name = model.profile.name
    try:
        entries = await services.router.upstreams[model.profile.upstream].models()
    except ApiError:
        return {}
    ids = name, name + model.profile.dialect.default_tag
    found = next((one for one in entries if one["id"] in ids), {})
    if not (found or model.alias):
        problem = f"The upstream {model.profile.upstream!r} does not list {name!r}."
        raise ApiError(404, problem, code="model_not_found")
    return found
