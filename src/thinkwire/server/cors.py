"""Let the pages at `allowed_origins`, and no others, call the gateway from a browser."""

from fnmatch import fnmatchcase

from aiohttp import web

from thinkwire.config.settings import Settings
from thinkwire.server.services import Route, Services


def allows_origin(origin: str, settings: Settings) -> bool:
    return any(fnmatchcase(origin, pattern) for pattern in settings.allowed_origins)


def routes(services: Services) -> list[Route]:
    async def preflight(http: web.Request) -> web.Response:
        return web.Response(status=204)

    # A browser sends no key with a preflight.
    return [Route("OPTIONS", "/{path:.*}", preflight, access="anyone")]


async def add_headers(services: Services, http: web.Request, response: web.StreamResponse) -> None:
    origin = http.headers.get("Origin")
    if origin and allows_origin(origin, services.settings):
        response.headers.add("Vary", "Origin")
        response.headers["Access-Control-Allow-Origin"] = origin
        response.headers["Access-Control-Expose-Headers"] = "*"
        if http.method == "OPTIONS":
            # Browsers do not take `*` to include Authorization.
            response.headers["Access-Control-Allow-Headers"] = "Authorization, *"
            response.headers["Access-Control-Allow-Methods"] = "GET, POST, DELETE"
            response.headers["Access-Control-Max-Age"] = "600"
