"""Let the pages at `allowed_origins`, and no others, call the gateway from a browser."""

from fnmatch import fnmatchcase

from thinkwire.config.settings import Settings
from thinkwire.server.http import Http

_PREFLIGHT = {
    # Browsers do not take `*` to include Authorization.
    "Access-Control-Allow-Headers": "Authorization, *",
    "Access-Control-Allow-Methods": "GET, POST, DELETE",
    "Access-Control-Max-Age": "600",
}


def allows_origin(origin: str, settings: Settings) -> bool:
    return any(fnmatchcase(origin, pattern) for pattern in settings.allowed_origins)


def headers(http: Http, settings: Settings) -> dict[str, str]:
    if not ((origin := http.header(b"origin")) and allows_origin(origin, settings)):
        return {}
    allowed = {"Vary": "Origin", "Access-Control-Allow-Origin": origin, "Access-Control-Expose-Headers": "*"}
    return allowed | _PREFLIGHT if http.method == "OPTIONS" else allowed
