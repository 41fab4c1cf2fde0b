"""Authenticate a request and apply its key's limits, or admit it as local if there are no keys."""

import asyncio
import logging
import time
from contextlib import AsyncExitStack

from thinkwire.core.errors import ApiError, ThinkwireError
from thinkwire.core.home import home
from thinkwire.core.key_rules import as_iso
from thinkwire.server.auth.estimate import Demand
from thinkwire.server.auth.keyless import check_keyless
from thinkwire.server.auth.keyring import Keyring
from thinkwire.server.auth.limiter import Limiter
from thinkwire.server.http import Http, log
from thinkwire.server.services import Route, Services
from thinkwire.store.keys import PREFIX, Key
from thinkwire.store.limits.counter import Counter
from thinkwire.store.limits.file import CountsFile
from thinkwire.store.limits.valkey import ValkeyLink

# The first read of the keys may have to create the tables.
_START_SECONDS = 30


async def set_up_auth(stack: AsyncExitStack, services: Services, *, hosted: bool) -> None:
    """Set up authentication and limits on the services."""
    settings, valkey = services.settings, None
    if settings.valkey_url:
        valkey = ValkeyLink(settings.valkey_url)
        stack.push_async_callback(valkey.close)
        await services.running.share(valkey)
    file = await asyncio.to_thread(_counts_file, hosted=hosted) if hosted or settings.workers > 1 else None
    if file:
        stack.callback(file.close)
    keyring = Keyring(services.stores.database)
    stack.callback(asyncio.create_task(keyring.keep_fresh()).cancel)
    await keyring.refresh(_START_SECONDS)
    limiter = Limiter(keyring, Counter(file, valkey))
    stack.push_async_callback(limiter.close)
    access = _Access(services, keyring, limiter)
    services.admit, services.reserve, services.reread_keys = access.admit, access.reserve, keyring.refresh
    _warn_if_keyless(services, keyring)
    services.observers.append(limiter.settle)


def _counts_file(*, hosted: bool) -> CountsFile | None:
    try:
        return CountsFile(home() / "limits.sqlite3")
    except ThinkwireError as error:
        # Another program's server may have one worker and a read-only disk, and must still start.
        if not hosted:
            raise
        log.warning("This worker counts limits alone. %s", error)
        return None


def _warn_if_keyless(services: Services, keyring: Keyring) -> None:
    settings = services.settings
    if keyring.has_keys is False and settings.require_keys:
        log.warning("There are no keys, so nobody is served. Make one with `thinkwire keys create NAME`.")
    elif keyring.has_keys is False:
        # A gateway that a program started for itself, on a free port, must not write to its terminal.
        level = logging.WARNING if services.telemetry.lines or settings.port else logging.DEBUG
        who = "anyone who can reach it" if settings.without_keys else "this machine"
        log.log(level, "This gateway has no keys, so it is open to %s. See `require_keys`.", who)


class _Access:
    def __init__(self, services: Services, keyring: Keyring, limiter: Limiter) -> None:
        self._services = services
        self._keyring = keyring
        self._limiter = limiter

    async def admit(self, http: Http, route: Route) -> None:
        """Authenticate before reading the body, and again after it, since a body can take any time."""
        key = await self._authenticate(http, route)
        if route.method == "POST":
            await http.read()
            key = await self._authenticate(http, route) if self._keyring.has_keys else key
        if key:
            await self._apply(key, http, route)

    async def reserve(self, http: Http, demand: Demand) -> None:
        context = http.context
        context.check_model(demand.model)
        seconds = self._services.settings.limits.reserve_seconds
        await self._limiter.reserve(self._valid_key(http), context.record, demand, seconds)
        self._valid_key(http)  # The key may have been revoked during the wait.

    def _valid_key(self, http: Http) -> Key:
        if (key := self._keyring.by_digest.get(http.digest)) is None:
            raise self._unknown_key_error(http.credentials)
        _check_valid(key, http.digest)
        return key

    async def _authenticate(self, http: Http, route: Route) -> Key | None:
        keyring, settings, key = self._keyring, self._services.settings, None
        http.unauthenticated = True
        if route.access != "anyone" and PREFIX in http.credentials:
            if http.digest not in keyring.by_digest:
                await keyring.refresh()  # It may have been made a moment ago.
            key = keyring.by_digest.get(http.digest)
        if key:
            http.context.record.key = key.name
            _check_valid(key, http.digest)
        elif keyring.has_keys is False and not settings.require_keys:
            check_keyless(http, route, settings)
        elif route.access != "anyone" or keyring.has_keys is None:
            raise self._unknown_key_error(http.credentials)
        http.unauthenticated = False
        return key

    def _unknown_key_error(self, sent: str) -> ApiError:
        if self._keyring.has_keys is None or (self._keyring.unavailable and PREFIX in sent):
            return ApiError(
                503,
                "The key cannot be checked, because the gateway's database is unavailable.",
                code="keys_unavailable",
                headers={"Retry-After": "2"},
            )
        needed = "This gateway needs a key, as `Authorization: Bearer KEY` or `x-api-key: KEY`."
        return _unauthorized("This key is unknown." if sent else needed, "invalid_api_key")

    async def _apply(self, key: Key, http: Http, route: Route) -> None:
        context, rules = http.context, key.rules
        context.owner, context.rules, context.admin = key.owner, rules, rules.admin
        if route.access == "admin" and not rules.admin:
            raise ApiError(403, "This route needs an admin's key.", code="admin_only")
        if route.api == "completions" and rules.max_budget is not None:
            raise ApiError(
                403,
                "This key has a ceiling on thinking, which raw completions would escape. Use a chat route.",
                code="route_not_allowed",
            )
        if route.api and (rules.requests_per_minute or rules.limits_use):
            await self._limiter.arrive(key, context.record)


def _check_valid(key: Key, digest: bytes) -> None:
    if key.revoked is not None:
        raise _unauthorized(f"This key was revoked at {as_iso(key.revoked)}.", "key_revoked")
    if digest != key.digest and not (digest == key.old_digest and time.time() < (key.old_until or 0)):
        raise _unauthorized("This key was revoked when a new one replaced it.", "key_revoked")
    if (expires := key.rules.expires) is not None and expires <= time.time():
        raise _unauthorized(f"This key expired at {as_iso(expires)}.", "key_expired")


def _unauthorized(problem: str, code: str) -> ApiError:
    return ApiError(401, problem, code=code, headers={"WWW-Authenticate": "Bearer"})
