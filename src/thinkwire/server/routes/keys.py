"""Key management over HTTP, for admins: the equivalent of `thinkwire keys`."""

from collections.abc import Awaitable, Callable
from functools import partial

from thinkwire.apis.fields import required
from thinkwire.core.errors import ApiError, bad_field
from thinkwire.core.events import Json
from thinkwire.core.key_rules import Rules, checked_rules, future_time
from thinkwire.server.http import Http, Response, json_response, log
from thinkwire.server.services import Route, Services
from thinkwire.store import keys

_quoted = "`{}`".format
_UNCACHED = {"Cache-Control": "no-store"}


def routes(services: Services) -> list[Route]:
    database = services.stores.database

    async def listing(http: Http) -> Response:
        entries = await keys.describe_keys(database, await keys.list_keys(database))
        return json_response({"object": "list", "data": entries}, headers=_UNCACHED)

    async def show(http: Http, more: Json | None = None) -> Response:
        (entry,) = await keys.describe_keys(database, [await keys.find_key(database, http.param)])
        return json_response(entry | (more or {}), headers=_UNCACHED)

    async def change(done: str, work: Callable[[Http], Awaitable[str | None]], http: Http) -> Response:
        secret = await work(http)
        log.info("The key %r was %s by %r.", http.param, done, http.context.record.key)
        await services.reread_keys()
        return await show(http, {"key": secret} if secret else None)

    async def create(http: Http) -> str:
        body = await http.json()
        http.param = required(body, "name", str)
        del body["name"]
        return await keys.create_key(database, http.param, Rules(**checked_rules(body, _quoted)))

    async def edit(http: Http) -> None:
        await keys.edit_key(database, http.param, checked_rules(await http.json(), _quoted))

    async def rotate(http: Http) -> str:
        body = await http.json() if await http.read() else {}
        grace = body.pop("grace", None)
        if body:
            raise bad_field(next(iter(body)), "is unknown. A rotation takes only `grace`")
        until = None if grace is None else future_time(grace, "grace", "`grace`")
        return await keys.rotate_key(database, http.param, until)

    async def revoke(http: Http) -> None:
        await keys.revoke_key(database, http.param)

    table = (
        ("GET", "/v1/keys", listing),
        ("GET", "/v1/keys/{name}", show),
        ("POST", "/v1/keys", partial(change, "made", create)),
        ("POST", "/v1/keys/{name}/rotate", partial(change, "rotated", rotate)),
        ("POST", "/v1/keys/{name}", partial(change, "edited", edit)),
        ("DELETE", "/v1/keys/{name}", partial(change, "revoked", revoke)),
    )
    return [Route(method, path, partial(_guarded, serve), access="admin") for method, path, serve in table]


async def _guarded(serve: Callable[[Http], Awaitable[Response]], http: Http) -> Response:
    rules = http.context.rules
    if not rules.admin:
        # On a gateway without keys every caller counts as an admin, and could lock the others out.
        problem = "This route needs an admin's key. Make one with `thinkwire keys create NAME --admin`."
        raise ApiError(403, problem, code="admin_only")
    if rules.read_only and http.method not in ("GET", "HEAD"):
        problem = "This admin's key is read-only. See `thinkwire keys edit NAME --no-read-only`."
        raise ApiError(403, problem, code="read_only")
    return await serve(http)
