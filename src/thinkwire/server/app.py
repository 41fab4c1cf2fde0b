"""The HTTP app: every route, behind the front."""

from functools import partial

from aiohttp import web

from thinkwire.core.errors import ApiError
from thinkwire.server import cors
from thinkwire.server.middleware import with_middleware
from thinkwire.server.routes import chat, forward, messages, metrics, models, page, responses, usage
from thinkwire.server.services import Route, Services


def make_app(services: Services) -> web.Application:
    routes = [
        route
        for group in (chat, responses, messages, models, metrics, usage, forward, page)
        for route in group.routes(services)
    ]
    methods = {route.path: route.method for route in routes}

    async def unknown(http: web.Request) -> web.Response:
        if method := methods.get(http.path):
            raise ApiError(405, f"{http.path} takes {method}, not {http.method}.", headers={"Allow": method})
        hint = " The base URL ends in /v1." if f"/v1{http.path}" in methods else ""
        hint = " The base URL has /v1 too many." if http.path.startswith("/v1/v1/") else hint
        raise ApiError(404, f"There is no route {http.path}.{hint}", code="unknown_route")

    app = web.Application(client_max_size=services.settings.limits.body_bytes)
    app.on_response_prepare.append(partial(cors.add_headers, services))
    for route in (*routes, *cors.routes(services), Route("*", "/{path:.*}", unknown)):
        app.router.add_route(route.method, route.path, with_middleware(route, services))
    return app
