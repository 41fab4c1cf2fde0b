"""Read a client's body within its limit, and write whole replies and errors."""

import logging
from collections.abc import Awaitable, Callable
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError
from msgspec.json import encode

from thinkwire.apis.fields import decode_body
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.store.database.base import DatabaseError

log = logging.getLogger("thinkwire")

Handler = Callable[[web.Request], Awaitable[web.StreamResponse]]

# Anthropic's clients always send it.
ANTHROPIC_HEADER = "anthropic-version"


async def read_json(http: web.Request) -> Json:
    limit = http.client_max_size
    try:
        if (http.content_length or 0) <= limit:
            return decode_body(await http.read())
    except web.HTTPRequestEntityTooLarge:
        pass
    except (web.RequestPayloadError, HttpProcessingError):
        raise ApiError(400, "The request body does not match its Content-Encoding or its length.") from None
    raise ApiError(
        413, f"The request body is over {limit} bytes (limits.body_bytes).", code="request_too_large"
    )


def json_response(body: Any, status: int = 200, headers: dict[str, str] | None = None) -> web.Response:
    data = body if isinstance(body, bytes) else encode(body)
    return web.Response(body=data, status=status, headers=headers, content_type="application/json")


def as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, DatabaseError):
        log.warning("%s", error)
        return ApiError(503, "The gateway's database cannot be reached.", code="database_unavailable")
    log.error("A request failed", exc_info=error)
    return ApiError(500, f"thinkwire failed ({type(error).__name__}). Its log has the details.")
