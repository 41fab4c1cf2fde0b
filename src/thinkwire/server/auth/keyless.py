"""Guard a gateway that has no keys: only programs on this machine, and its own page, may use it."""

import asyncio
import re
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from thinkwire.config.settings import Settings
from thinkwire.core.errors import ApiError, ConfigError
from thinkwire.server.cors import allows_origin
from thinkwire.server.http import Http
from thinkwire.server.services import Route
from thinkwire.store.database.base import DatabaseError
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.key_marker import sign_of_keys
from thinkwire.store.keys import list_keys

# Headers that a reverse proxy, a CDN or a tunnel adds to a request that it passes on for someone else.
_is_from_proxy = re.compile(
    rb"via|(x-)?(original-)?forwarded(-[a-z-]+)?|[a-z-]+-(real|client|connecting)-ip|x-envoy-external-address"
).fullmatch


def check_address(settings: Settings) -> None:
    """Refuse to listen on a public address without keys. Each request is also checked by itself."""

    async def has_keys() -> bool:
        async with open_database_for(settings.database_url) as database:
            return bool(await list_keys(database))

    if settings.require_keys and settings.without_keys:
        raise ConfigError("`require_keys` and `without_keys` contradict each other. Set only one.")
    may_be_open, marker = is_loopback(settings.host) or settings.without_keys, sign_of_keys()
    if settings.require_keys or (may_be_open and not marker):
        return
    try:
        if asyncio.run(has_keys()):
            return
    except DatabaseError:
        if may_be_open:  # Requests are rejected until the database is available again.
            return
        raise
    raise ConfigError(
        lost_keys_message(marker)
        if marker
        else f"There are no keys, so anyone who can reach {settings.host!r} could use the gateway. "
        "Make one with `thinkwire keys create NAME`, or pass --without-keys."
    )


def lost_keys_message(marker: Path) -> str:
    return (
        f"The database has no keys, though {marker} shows that there were some. Restore the database, check "
        "`database_url`, copy this home's keys to PostgreSQL with `thinkwire keys import`, or make a key "
        "with `thinkwire keys create NAME`. To serve without keys, delete that file."
    )


def check_keyless(http: Http, route: Route, settings: Settings) -> None:
    if not (settings.without_keys or is_loopback((http.scope.get("client") or [""])[0])):
        raise ApiError(403, "This gateway has no keys, so it serves only its own machine.", code="not_local")
    if not settings.without_keys and (header := next(filter(_is_from_proxy, http.headers), None)):
        raise ApiError(
            403,
            f"This gateway has no keys, so it serves only its own machine, and `{header.decode()}` shows a "
            "proxy. Make a key with `thinkwire keys create NAME`, or set `without_keys`.",
            code="not_local",
        )
    host = http.header(b"host").lower()
    if not _is_allowed_host(_without_port(host), settings):
        raise ApiError(
            403,
            "This gateway has no keys, and does not know this Host. Add it to `allowed_hosts`.",
            code="host_not_allowed",
        )
    if origin := http.header(b"origin"):
        trusted = origin.lower() in (f"http://{host}", f"https://{host}") or allows_origin(origin, settings)
    else:
        # A browser sends no Origin for an image or a link, but still sends Sec-Fetch-Site.
        site = http.header(b"sec-fetch-site") or "none"
        trusted = site in ("none", "same-origin") or route.access == "anyone"
    if not trusted:
        raise ApiError(
            403,
            "This gateway has no keys, so other web pages may not use it. See `allowed_origins`.",
            code="origin_not_allowed",
        )


@lru_cache(256)
def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host.lower() == "localhost"


def _is_allowed_host(name: str, settings: Settings) -> bool:
    """Guard against DNS rebinding: a page whose name points at this machine counts as same-origin."""
    if is_loopback(name) or name in map(str.lower, settings.allowed_hosts):
        return True
    return settings.without_keys and (name == settings.host.lower() or _address(name) is not None)


def _without_port(host: str) -> str:
    name, colon, port = host.rpartition(":")
    return (name if colon and port.isdigit() else host).removeprefix("[").removesuffix("]")


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return (isinstance(address, IPv6Address) and address.ipv4_mapped) or address
