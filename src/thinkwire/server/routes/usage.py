"""The ledger's sums, for the web page."""

import re
from datetime import UTC, datetime, timedelta

from aiohttp import web

from thinkwire.core.errors import ApiError, bad_field
from thinkwire.server.context import CONTEXT
from thinkwire.server.http import json_response, log
from thinkwire.server.services import Route, Services
from thinkwire.store.database.base import DatabaseError
from thinkwire.store.usage import Scope, endings, lengths, totals

_MAX_DAYS = 3660


def routes(services: Services) -> list[Route]:
    async def usage(http: web.Request) -> web.Response:
        asked, context, database = http.query.get("days", "30"), http[CONTEXT], services.stores.database
        if not (re.fullmatch(r"[0-9]{1,4}", asked) and 1 <= (days := int(asked)) <= _MAX_DAYS):
            raise bad_field("days", f"must be a whole number from 1 to {_MAX_DAYS}")
        today = datetime.now(UTC).date()
        scope = Scope(today - timedelta(days - 1), today, None if context.admin else context.record.key)
        try:
            body = {
                "days": days,
                "rows": await totals(database, scope),
                "endings": await endings(database, scope),
                "lengths": await lengths(database, scope),
            }
        except DatabaseError as error:
            log.warning("%s", error)
            raise ApiError(503, "The ledger cannot be read now.", code="database_unavailable") from None
        return json_response(body, headers={"Cache-Control": "no-store"})

    return [Route("GET", "/v1/usage", usage)]
