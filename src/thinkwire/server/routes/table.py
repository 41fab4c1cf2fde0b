"""Every route, and which of them a request is for."""

import re

from thinkwire.apis.ollama.errors import error_body as ollama_error
from thinkwire.core.errors import ApiError
from thinkwire.server.http import Http, Response
from thinkwire.server.routes import (
    chat,
    forward,
    keys,
    messages,
    models,
    ollama,
    page,
    readiness,
    requests,
    responses,
    stored_responses,
    usage,
)
from thinkwire.server.services import Route, Services

# Other paths for these routes: Cohere's rerank, and LiteLLM's health probes.
_PATH_ALIASES = {
    "/v1/rerank": ("/v2/rerank",),
    "/v1/health": ("/health/liveliness", "/health/liveness", "/health/readiness"),
}


class RouteTable:
    """A path may have one parameter in braces, which matches any text. The first match wins."""

    def __init__(self, services: Services) -> None:
        groups = (
            *(chat, responses, stored_responses, messages, ollama, models),
            *(readiness, usage, requests, keys, forward, page),
        )
        self.all: list[Route] = [route for group in groups for route in group.routes(services)]
        self.all += [one._replace(path=path) for one in self.all for path in _PATH_ALIASES.get(one.path, ())]
        self.all += [
            one._replace(path=responses.OPEN_RESPONSES + one.path)
            for one in self.all
            if one.path.startswith(("/v1/responses", "/v1/models"))
        ]
        # LiteLLM's clients leave out the /v1.
        self.all += [one._replace(path=one.path[3:]) for one in self.all if one.path.startswith("/v1/")]
        # A browser sends no key with a preflight.
        self.all += [Route("OPTIONS", "/{path}", _preflight, access="anyone")]
        self.all += [Route("*", "/{path}", self._unknown)]
        self._exact = {(route.method, route.path): route for route in self.all if "{" not in route.path}
        self._patterns = [
            (re.compile(re.sub(r"\{\w+\}", "(.*)", route.path), re.DOTALL), route)
            for route in self.all
            if "{" in route.path
        ]

    def find(self, http: Http) -> Route:
        method = "GET" if http.method == "HEAD" else http.method  # The server leaves the body out.
        if route := self._exact.get((method, http.path)):
            return route
        for pattern, route in self._patterns:
            if route.method == method and (match := pattern.fullmatch(http.path)):
                http.param = match[1]
                return route
        unknown = self.all[-1]
        return unknown._replace(error_body=ollama_error) if "/api/" in http.path else unknown

    async def _unknown(self, http: Http) -> Response:
        path = http.path
        if methods := [method for method, known in self._exact if known == path]:
            problem = f"{path} takes {' or '.join(methods)}, not {http.method}."
            raise ApiError(405, problem, headers={"Allow": ", ".join(methods)})
        hint = " Remove /v1 from the base URL." if path.startswith(("/v1/v1/", "/v1/api/")) else ""
        raise ApiError(404, f"There is no route {path}.{hint}", code="unknown_route")


async def _preflight(http: Http) -> Response:
    return Response(b"", {}, 204)
