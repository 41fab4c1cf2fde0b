"""The recent requests, and what happened to one."""

import asyncio
import re

from thinkwire.core.errors import ApiError, bad_field
from thinkwire.server.http import Http, Response, json_response
from thinkwire.server.services import Route, Services
from thinkwire.store.filters import OUTCOMES, REPAIRS
from thinkwire.store.private import decrypted
from thinkwire.store.requests import NOT_FOUND, explain, recent
from thinkwire.store.usage import Scope, names_in

_MAX_LISTED = 200
_NO_STORE = {"Cache-Control": "no-store"}


def routes(services: Services) -> list[Route]:
    database = services.stores.ledger

    async def listing(http: Http) -> Response:
        query, context = http.query(), http.context
        limit_text = query.get("limit", "50")
        if not (re.fullmatch(r"[0-9]{1,3}", limit_text) and 1 <= (limit := int(limit_text)) <= _MAX_LISTED):
            raise bad_field("limit", f"must be a whole number from 1 to {_MAX_LISTED}")
        filters, after = query | {"key": context.visible_key(query.get("key"))}, query.get("after", "")
        if not after:
            await asyncio.shield(services.ledger.flush())  # A request may have ended a moment ago.
        rows = await recent(database, filters, limit + 1, after)
        body = {"object": "list", "data": rows[:limit], "has_more": len(rows) > limit}
        if "filters" in query:
            names = await names_in(database, Scope(key=context.visible_key(None)))
            body["filters"] = names | {"outcomes": list(OUTCOMES), "repairs": REPAIRS}
        return json_response(body, headers=_NO_STORE)

    async def explanation(http: Http) -> Response:
        own = http.context.record.key
        await asyncio.shield(services.ledger.flush())  # The request may have ended a moment ago.
        if (found := await explain(database, None if http.context.admin else own, http.param)) is None:
            raise ApiError(404, f"There is no such request. {NOT_FOUND}", code="request_not_found")
        # Not even an admin reads another key's text, and nobody does on a gateway open to other machines.
        is_own = found["key"] == own and bool(own or not services.settings.without_keys)
        found = decrypted(found, services.stores.seal if is_own else None)
        for attempt in () if http.context.admin else found["attempts"]:
            attempt["replica"] = None
        return json_response(found, headers=_NO_STORE)

    return [Route("GET", "/v1/requests", listing), Route("GET", "/v1/requests/{id}", explanation)]
