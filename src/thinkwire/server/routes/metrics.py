"""The page that Prometheus scrapes."""

from aiohttp import web

from thinkwire.server.services import Route, Services

_TEXT_FORMAT = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}


def routes(services: Services) -> list[Route]:
    async def metrics(http: web.Request) -> web.Response:
        return web.Response(body=await services.metrics.page(), headers=_TEXT_FORMAT)

    return [Route("GET", "/metrics", metrics, access="admin")]
