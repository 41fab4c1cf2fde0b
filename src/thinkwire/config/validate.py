"""Check the settings, and work out each upstream from them, before anything is started."""

import os
import re
from dataclasses import dataclass

from yarl import URL

from thinkwire.config.settings import Settings, UpstreamSettings
from thinkwire.core.errors import ConfigError
from thinkwire.core.options import NO_PARSER
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.profiles.formats import find_format


@dataclass(frozen=True)
class Endpoint:
    """Where an upstream is, and what every request to it carries."""

    urls: list[str]
    headers: dict[str, str]
    # None until the server has been asked.
    dialect: str | None


def resolve_upstreams(settings: Settings, dialects: DialectTable) -> dict[str, Endpoint]:
    parsers = [options.reasoning_parser for options in settings.all_model_options()]
    for parser in (*parsers, *(dialects.get(name).format for name in settings.dialects)):
        if parser and parser != NO_PARSER:
            find_format(parser, extra=settings.formats)
    endpoints = {name: _endpoint(name, upstream, dialects) for name, upstream in settings.upstreams.items()}
    for name, endpoint in endpoints.items():
        own = {(host, settings.port) for host in (settings.host, "localhost", "127.0.0.1")}
        if any((url.host, url.port) in own for url in map(URL, endpoint.urls)):
            raise ConfigError(
                f"The upstream {name!r} is at this gateway's own address. Change its URL, or --port."
            )
    return endpoints


def _endpoint(name: str, settings: UpstreamSettings, dialects: DialectTable) -> Endpoint:
    if not re.fullmatch(r"[\w.-]+", name, re.ASCII):
        raise ConfigError(f"{name!r} cannot name an upstream. Use letters, digits, '.', '-' and '_'.")
    given = [settings.url] if isinstance(settings.url, str) else settings.url or []
    urls = [_base_url(name, one) for one in given if one]
    url = urls[0] if urls else None
    named = settings.dialect or (name if name in dialects.names else _by_host(url, dialects))
    dialect = dialects.get(named or "generic")
    if not (url or dialect.url):
        raise ConfigError(
            f"The upstream {name!r} needs a URL, as in --upstream {name}=http://127.0.0.1:8000/v1."
        )
    key = settings.api_key or (os.environ.get(dialect.key_variable) if dialect.key_variable else None)
    if dialect.key_variable and not (key or settings.headers or url):
        raise ConfigError(
            f"The upstream {name!r} needs a key. Set {dialect.key_variable}, or api_key in the config."
        )
    headers = dialect.headers | settings.headers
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
    return Endpoint(urls or [_base_url(name, dialect.url)], headers, named)


def _by_host(url: str | None, dialects: DialectTable) -> str | None:
    """The hosted provider whose address this is."""
    if url is None or URL(url).scheme != "https":
        return None
    return next((name for name in dialects.names if URL(dialects.get(name).url).host == URL(url).host), None)


def _base_url(name: str, text: str) -> str:
    try:
        url = URL(text.strip())
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise ConfigError(f"The URL of the upstream {name!r} must be like http://127.0.0.1:8000/v1.")
    path = url.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
    return str(url.with_path(path).with_query(url.query))
