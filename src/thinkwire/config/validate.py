"""Check the settings, and work out each upstream from them, before anything is started."""

import os
import re
from dataclasses import dataclass, field
from fnmatch import fnmatchcase

from msgspec.structs import replace
from yarl import URL

from thinkwire.config.settings import Command, ReplicaSettings, Settings, UpstreamSettings
from thinkwire.core.errors import ConfigError
from thinkwire.core.options import NO_PARSER
from thinkwire.profiles.dialect import Dialect
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.profiles.formats import find_format


@dataclass(frozen=True)
class Server:
    """Where a replica is, and what every request to it carries."""

    url: str
    headers: dict[str, str]
    weight: float = 1
    models: dict[str, str] = field(default_factory=dict)
    # The command that prints its key, and the key's header if it is not `Authorization: Bearer`.
    key_command: Command = ""
    key_header: str = ""


@dataclass(frozen=True)
class Endpoint:
    """An upstream's replicas and its dialect."""

    servers: list[Server]
    # None if it has to be detected from the server.
    dialect: str | None


def resolve_upstreams(settings: Settings, dialects: DialectTable) -> dict[str, Endpoint]:
    parsers = [options.reasoning_parser for options in settings.all_model_options()]
    for parser in (*parsers, *(dialects.get(name).format for name in settings.dialects)):
        if parser and parser != NO_PARSER:
            find_format(parser, extra=settings.formats)
    endpoints = {name: _endpoint(name, upstream, dialects) for name, upstream in settings.upstreams.items()}
    for name, endpoint in endpoints.items():
        own = {(host, settings.port) for host in (settings.host, "localhost", "127.0.0.1")}
        if any((url.host, url.port) in own for url in (URL(one.url) for one in endpoint.servers)):
            raise ConfigError(
                f"The upstream {name!r} is at this gateway's own address. Change its URL, or --port."
            )
        if (limit := settings.upstreams[name].max_requests) and limit < settings.workers:
            raise ConfigError(
                f"The {settings.workers} workers share the `max_requests` of the upstream {name!r}, "
                f"which is only {limit}. Use fewer workers."
            )
    return endpoints


def _endpoint(name: str, settings: UpstreamSettings, dialects: DialectTable) -> Endpoint:
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ConfigError(f"{name!r} cannot name an upstream. Use letters, digits, '.', '-' and '_'.")
    replicas = _replicas(name, settings)
    url = URL(_base_url(name, replicas[0].url, Dialect())) if replicas[0].url else None
    named = settings.dialect or _by_name(name, url, dialects) or dialect_at(url, dialects)
    dialect = dialects.get(named or "generic")
    return Endpoint([_server(name, replica, settings, dialect) for replica in replicas], named)


def _replicas(name: str, settings: UpstreamSettings) -> list[ReplicaSettings]:
    urls = [one for one in ([settings.url] if isinstance(settings.url, str) else settings.url or ()) if one]
    if not settings.replicas:
        return [ReplicaSettings(url=url) for url in urls] or [ReplicaSettings()]
    if len(urls) > 1 or (urls and all(one.url for one in settings.replicas)):
        raise ConfigError(
            f"The upstream {name!r} has `replicas`, so its `url` can only be one, for those that have none."
        )
    return [replace(one, url=one.url or next(iter(urls), None)) for one in settings.replicas]


def _server(name: str, replica: ReplicaSettings, settings: UpstreamSettings, dialect: Dialect) -> Server:
    url, own_headers = replica.url, settings.headers | replica.headers
    if not (url or dialect.url):
        raise ConfigError(
            f"The upstream {name!r} needs a URL, as in --upstream {name}=http://127.0.0.1:8000/v1."
        )
    keyed = replica if replica.api_key or replica.api_key_command else settings
    key, command = keyed.api_key, keyed.api_key_command or ""
    if key and command:
        raise ConfigError(f"The upstream {name!r} has both `api_key` and `api_key_command`. Remove one.")
    key = key or (os.environ.get(dialect.key_variable) if dialect.key_variable and not command else None)
    if dialect.key_variable and not (key or command or own_headers or url):
        raise ConfigError(
            f"The upstream {name!r} needs a key. Set {dialect.key_variable}, or api_key in the config."
        )
    headers = dialect.headers | own_headers
    if key:
        headers |= (
            {dialect.key_header: key.strip()}
            if dialect.key_header
            else {"Authorization": f"Bearer {key.strip()}"}
        )
    if not all(text.isprintable() for header in headers.items() for text in header):
        raise ConfigError(
            f"The key or a header of the upstream {name!r} has a line break or a control character."
        )
    base = _base_url(name, url or dialect.url, dialect)
    key_header = "" if dialect.bearer_tokens else dialect.key_header
    return Server(base, headers, replica.weight, replica.models, command, key_header)


def _by_name(name: str, url: URL | None, dialects: DialectTable) -> str | None:
    """The dialect with the upstream's name, unless the URL is another host, such as a proxy for it."""
    if name not in dialects.names:
        return None
    return name if url is None or not (dialect := dialects.get(name)).hosts or _is_at(url, dialect) else None


def dialect_at(url: URL | None, dialects: DialectTable) -> str | None:
    """The hosted provider whose address this is."""
    if url is None or url.scheme != "https":
        return None
    return next((name for name in dialects.names if _is_at(url, dialects.get(name))), None)


def _is_at(url: URL, dialect: Dialect) -> bool:
    return URL(dialect.url).host == url.host or any(fnmatchcase(url.host or "", one) for one in dialect.hosts)


def _base_url(name: str, text: str, dialect: Dialect) -> str:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigError(f"The URL of the upstream {name!r} must be like http://127.0.0.1:8000/v1.")
    path = re.sub("/(chat/completions|responses|messages)$", "", url.path.rstrip("/"))
    for ending, replacement in dialect.url_endings.items():
        if path.endswith(ending) if ending else not path:
            # The `api-version` belonged to the route that the URL was copied from.
            path, url = path.removesuffix(ending) + replacement, url.without_query_params("api-version")
            break
    return str(url.with_path(path or "/v1").with_query(url.query))
