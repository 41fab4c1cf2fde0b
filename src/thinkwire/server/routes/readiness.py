"""Whether the gateway can reach a model, and which of its upstreams' replicas are up."""

import asyncio

from thinkwire.server.http import Http, Response, json_response
from thinkwire.server.services import Route, Services


def routes(services: Services) -> list[Route]:
    async def ready(http: Http) -> Response:
        """This route needs no key, so it names no upstream. It returns as soon as one replica is up."""
        clients, embedded = services.router.remote_clients(), services.router.embedded
        if embedded:
            return _readiness(embedded.handle.read().ready, "The embedded engine is not ready.")

        def any_is_up() -> bool:
            replicas = ((client.health, one) for client in clients for one in client.replicas.all)
            return any(health.is_fresh(one) and not one.problem for health, one in replicas)

        if not (up := any_is_up()):
            checks = {check for client in clients for check in client.health.refresh()}
            while checks and not up:
                checks = (await asyncio.wait(checks, return_when=asyncio.FIRST_COMPLETED))[1]
                up = any_is_up()
        return _readiness(up, "No upstream has a replica that is up.")

    async def upstreams(http: Http) -> Response:
        clients = services.router.remote_clients()
        if checks := [check for client in clients for check in client.health.refresh()]:
            await asyncio.wait(checks)
        data = [
            {
                "upstream": client.name,
                "replica": one.name,
                "up": one.problem == "",
                "problem": one.problem or None,
            }
            for client in clients
            for one in client.replicas.all
        ]
        return json_response({"object": "list", "data": data}, headers={"Cache-Control": "no-store"})

    return [
        Route("GET", "/v1/ready", ready, access="anyone"),
        Route("GET", "/v1/upstreams", upstreams, access="admin"),
    ]


def _readiness(is_ready: bool, why_not: str) -> Response:
    return (
        json_response({"status": "OK"})
        if is_ready
        else json_response({"status": "down", "message": why_not}, 503)
    )
