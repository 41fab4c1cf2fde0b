"""What was used: the ledger's sums for the web page, and the page that Prometheus scrapes."""

import re
import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.server.http import Http, Response, json_response
from thinkwire.server.services import Route, Services
from thinkwire.store.keys import Key, describe_keys, list_keys
from thinkwire.store.report import advice, figures
from thinkwire.store.usage import Scope, early_stops, endings, lengths, names_in, outcomes, totals

_MAX_DAYS = 3660
_PROMETHEUS = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
_SPENT = {"max_spend": "spent", "max_monthly_spend": "spent_this_month", "max_daily_spend": "spent_today"}


def _block_reasons(key: Key, described: Json) -> Iterator[Json]:
    """The reasons why the key is blocked, the most permanent first."""
    if key.revoked is not None:
        yield {"reason": "revoked"}
    if key.rules.expires is not None and key.rules.expires <= time.time():
        yield {"reason": "expired"}
    for rule, spent in _SPENT.items():
        if (limit := described[rule]) is not None and described[spent] >= limit:
            yield {"reason": rule, "limit": limit, "spent": described[spent]}


def routes(services: Services) -> list[Route]:
    async def blocked(scope: Scope) -> list[Json]:
        database = services.stores.database
        keys = [key for key in await list_keys(database) if scope.key in (None, key.name)]
        pairs = zip(keys, await describe_keys(database, keys), strict=True) if keys else ()
        return [
            {"key": key.name} | block for key, one in pairs if (block := next(_block_reasons(key, one), None))
        ]

    async def usage(http: Http) -> Response:
        query, context, database = http.query(), http.context, services.stores.ledger
        days_text, by = query.get("days", "30"), query.get("by", "model")
        if not (re.fullmatch(r"[0-9]{1,4}", days_text) and 1 <= (days := int(days_text)) <= _MAX_DAYS):
            raise bad_field("days", f"must be a whole number from 1 to {_MAX_DAYS}")
        if by not in ("model", "key"):
            raise bad_field("by", "must be model or key")
        today = datetime.now(UTC).date()
        visible = Scope(today - timedelta(days - 1), today, None if context.admin else context.record.key)
        scope = replace(visible, key=context.visible_key(query.get("key")), model=query.get("model"))
        body = {
            "days": days,
            "since": scope.since.isoformat(),
            "key": context.record.key or None,
            "all_keys": context.admin,
            "blocked": await blocked(scope),
            "filters": await names_in(database, visible),
            "total": (await figures(database, scope, ()))[0],
            "groups": await figures(database, scope, (by,)),
            "advice": await advice(database, scope),
            "rows": await totals(database, scope),
            "outcomes": await outcomes(database, scope),
            "endings": await endings(database, scope),
            "lengths": await lengths(database, scope),
            "early_stops": await early_stops(database, scope),
        }
        return json_response(body, headers={"Cache-Control": "no-store"})

    async def metrics(http: Http) -> Response:
        return Response(await services.telemetry.metrics.page(), _PROMETHEUS)

    return [Route("GET", "/v1/usage", usage), Route("GET", "/metrics", metrics, access="admin")]
