"""Admit a request by its key, within that key's limits, or as a local one where there are no keys."""

import asyncio
import math
from contextlib import AsyncExitStack

from aiohttp import web

from thinkwire.core.errors import ApiError
from thinkwire.core.home import home
from thinkwire.core.record import Record
from thinkwire.server.auth.keyless import check_keyless
from thinkwire.server.auth.keyring import Keyring
from thinkwire.server.context import CONTEXT
from thinkwire.server.services import Route, Services
from thinkwire.store.keys import PREFIX, Key
from thinkwire.store.rate_limit import Draw, LocalRateLimiter, RateLimiter
from thinkwire.store.valkey import ValkeyLink

# The first reading may have to create the tables.
_START_SECONDS = 30


async def guard(stack: AsyncExitStack, services: Services) -> None:
    settings, valkey = services.settings, None
    if settings.valkey_url:
        valkey = ValkeyLink(settings.valkey_url)
        stack.push_async_callback(valkey.close)
        await services.running.share(valkey)
    buckets = RateLimiter(
        LocalRateLimiter(home() / "limits.sqlite3" if settings.workers > 1 else None), valkey
    )
    stack.push_async_callback(buckets.close)
    keyring = Keyring(services.stores.database)
    stack.callback(asyncio.create_task(keyring.keep_fresh()).cancel)
    await keyring.refresh(_START_SECONDS)
    access = _Access(services, keyring, buckets)
    services.admissions.append(access.admit)
    services.observers.append(access.charge)


class _Access:
    def __init__(self, services: Services, keyring: Keyring, buckets: RateLimiter) -> None:
        self._services = services
        self._keyring = keyring
        self._buckets = buckets

    async def admit(self, http: web.Request, route: Route) -> None:
        keyring = self._keyring
        key = None if route.access == "anyone" else await self._key(http)
        if keyring.has_keys is False:
            check_keyless(http, route, self._services.settings)
        elif key:
            await self._apply(key, http, route)
        elif route.access != "anyone" or keyring.has_keys is None:
            raise self._unknown(_credentials(http))

    def charge(self, record: Record) -> None:
        if key := self._keyring.by_name.get(record.key):
            if record.cost:
                self._keyring.spent[key.name] = self._keyring.spent.get(key.name, 0) + record.cost
            tokens = record.prompt_tokens + record.completion_tokens
            if key.rules.tokens_per_minute and tokens > 0:
                self._buckets.charge(_bucket(key, "tokens"), key.rules.tokens_per_minute, tokens)

    async def _key(self, http: web.Request) -> Key | None:
        """Found by the very digest that owns stored thinking, responses and running replies."""
        if PREFIX not in _credentials(http):
            return None
        owner = http[CONTEXT].owner
        if owner not in self._keyring.by_digest:
            await self._keyring.refresh()  # It may have been made a moment ago.
        return self._keyring.by_digest.get(owner)

    def _unknown(self, sent: str) -> ApiError:
        if self._keyring.has_keys is None or (self._keyring.away and PREFIX in sent):
            return ApiError(
                503,
                "The key cannot be checked, because the gateway's database is away.",
                code="keys_unavailable",
                headers={"Retry-After": "2"},
            )
        return ApiError(
            401,
            "This key is unknown or revoked."
            if sent
            else "This gateway needs a key, as `Authorization: Bearer KEY` or `x-api-key: KEY`.",
            code="invalid_api_key",
            headers={"WWW-Authenticate": "Bearer"},
        )

    async def _apply(self, key: Key, http: web.Request, route: Route) -> None:
        context, rules = http[CONTEXT], key.rules
        context.record.key, context.admin, context.models = key.name, rules.admin, rules.models
        context.max_budget, context.thinking_as = rules.max_budget, rules.thinking_as
        if route.access == "admin" and not rules.admin:
            raise ApiError(403, "This route needs an admin's key.", code="admin_only")
        if route.api == "completions" and rules.max_budget is not None:
            raise ApiError(
                403,
                "This key has a ceiling on thinking, which raw completions would escape. Use a chat route.",
                code="route_not_allowed",
            )
        if not route.api:
            return
        if rules.max_spend is not None and self._keyring.spent.get(key.name, 0) >= rules.max_spend:
            # Not 429, which clients would try again in vain.
            raise ApiError(
                402,
                f"This key has reached its spending limit of {rules.max_spend:g}.",
                code="insufficient_quota",
            )
        # Tokens are taken afterwards, when their number is known.
        limits = (("requests", rules.requests_per_minute, 1), ("tokens", rules.tokens_per_minute, 0))
        draws = {unit: Draw(_bucket(key, unit), limit, 1, takes) for unit, limit, takes in limits if limit}
        if draws:
            wait, unit = max(zip(await self._buckets.draw(list(draws.values())), draws, strict=True))
            if wait:
                raise _too_fast(draws[unit].per_minute, unit, math.ceil(wait))


def _credentials(http: web.Request) -> str:
    return http.headers.get("x-api-key") or http.headers.get("Authorization", "")


def _bucket(key: Key, unit: str) -> str:
    """Not by name, which another team's database on the same Valkey may have too."""
    return f"{key.digest[:8].hex()}:{unit}"


def _too_fast(limit: int, unit: str, seconds: int) -> ApiError:
    return ApiError(
        429,
        f"This key is limited to {limit} {unit} a minute. Try again in {seconds} s.",
        code="rate_limit_exceeded",
        kind="rate_limit_error",
        headers={"Retry-After": str(seconds)},
    )
