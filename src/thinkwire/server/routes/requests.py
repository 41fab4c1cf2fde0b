"""The recent requests, and what happened to one."""

import asyncio
import re

from thinkwire.core.errors import ApiError, bad_field
from thinkwire.server.http import Http, Response, json_response
from thinkwire.server.services import Route, Services
from thinkwire.store.requests import NOT_FOUND, explain, recent

_MAX_LISTED = 200
_NO_STORE = {"Cache-Control": "no-store"}


def routes(services: Services) -> list[Route]:
    database = services.stores.ledger

    async def listing(http: Http) -> Response:
        query, context = http.query(), http.context
        limit_text, own = query.get("limit", "50"), context.record.key
        if not (re.fullmatch(r"[0-9]{1,3}", limit_text) and 1 <= (limit := int(limit_text)) <= _MAX_LISTED):
            raise bad_field("limit", f"must be a whole number from 1 to {_MAX_LISTED}")
        if not context.admin and query.get("key", own) != own:
            raise ApiError(403, "Another key's requests need an admin's key.", code="admin_only", param="key")
        key = query.get("key") if context.admin else own
        if (rows := await recent(database, key, limit + 1, query.get("after", ""))) is None:
            raise bad_field("after", "must be the `id` of a listed request")
        body = {"object": "list", "data": rows[:limit], "has_more": len(rows) > limit}
        return json_response(body, headers=_NO_STORE)

    async def explanation(http: Http) -> Response:
        own = http.context.record.key
        await asyncio.shield(services.ledger.flush())  # The request may have ended a moment ago.
        if (found := await explain(database, None if http.context.admin else own, http.param)) is None:
            raise ApiError(404, f"There is no such request. {NOT_FOUND}", code="request_not_found")
        # Not even an admin reads another key's text, and nobody does on a gateway open to other machines.
        if found["key"] != own or (not own and services.settings.without_keys):
            found["text"] = None
        for attempt in () if http.context.admin else found["attempts"]:
            attempt["replica"] = None
        return json_response(found, headers=_NO_STORE)

    return [Route("GET", "/v1/requests", listing), Route("GET", "/v1/requests/{id}", explanation)]
