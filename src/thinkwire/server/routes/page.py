"""The web page: its files, under a policy that lets it load and run nothing else, and its Markdown."""

import asyncio
from functools import cache
from pathlib import Path

from thinkwire.core.errors import ApiError, bad_field
from thinkwire.server.http import Http, Response, json_response
from thinkwire.server.services import Route, Services

_FOLDER = Path(__file__).parents[2] / "web"
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self'",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
    # With no policy allowed, the browser refuses to parse any string as HTML or script.
    "require-trusted-types-for 'script'",
    "trusted-types 'none'",
)
_HEADERS = {
    "Content-Security-Policy": "; ".join(_POLICY),
    "X-Content-Type-Options": "nosniff",
    "X-DNS-Prefetch-Control": "off",
    "Referrer-Policy": "no-referrer",
    # An upgrade must not leave a browser with a mix of old and new modules.
    "Cache-Control": "no-cache",
}
_MAX_MARKDOWN = 100_000


@cache
def _page_files() -> dict[str, tuple[bytes, str]]:
    """Requests are only looked up in this dict, so they cannot reach any other file."""
    files = (file for file in _FOLDER.rglob("*") if file.suffix in _TYPES)
    return {file.relative_to(_FOLDER).as_posix(): (file.read_bytes(), _TYPES[file.suffix]) for file in files}


def routes(services: Services) -> list[Route]:
    async def page(http: Http) -> Response:
        found = _page_files().get("index.html" if http.path == "/" else http.param)
        if found is None:
            raise ApiError(404, f"The page has no file {http.path}.", code="unknown_route")
        body, kind = found
        return Response(body, _HEADERS | {"Content-Type": f"{kind}; charset=utf-8"})

    async def markdown(http: Http) -> Response:
        # Imported here, so that a gateway whose page is not used never loads the parser.
        from thinkwire.server.markdown.tree import render

        text = (await http.json()).get("text")
        if not isinstance(text, str) or len(text) > _MAX_MARKDOWN:
            raise bad_field("text", f"must be a string of at most {_MAX_MARKDOWN:,} characters")
        return json_response(await asyncio.to_thread(render, text))

    pages = [Route("GET", path, page, access="anyone") for path in ("/", "/web/{name}")]
    return [*pages, Route("POST", "/web/markdown", markdown)]
