"""Turn what went wrong at an upstream into an error that names the cause."""

import html
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from thinkwire.core.errors import ApiError, upstream_fault
from thinkwire.core.jsontext import decode_json

_PASSED_HEADERS = ("Retry-After", "Retry-After-Ms")


def unexpected_body(upstream: str, status: int, body: bytes) -> ApiError:
    """For a reply that is not the API's: a proxy's error page, or a web UI at the wrong URL."""
    text = body[:4096].decode(errors="replace").strip()
    is_page = text.startswith("<")
    if is_page:
        title = re.search(r"<title>([^<]*)", text, re.IGNORECASE)
        text = html.unescape(title[1] if title else re.sub(r"<[^<>]*>", " ", text))
    what = "an HTML page" if is_page else "something other than JSON" if text else "an empty body"
    quote = f" ({' '.join(text.split())[:300]})" if text else ""
    hint = ". Check its URL, which usually ends in /v1" if status < 500 and status != 429 else ""
    error = upstream_fault(upstream, f"answered {status} with {what}{quote}{hint}")
    if status >= 400:
        error.status = status
    return error


def refusal(upstream: str, status: int, header_lines: list[bytes], body: bytes) -> ApiError:
    """An upstream's own error, with its status and message."""
    try:
        error = reported(decode_json(body), status if status >= 400 else 502)
    except ValueError:
        error = unexpected_body(upstream, status, body)
    for name, _, value in (line.decode("latin-1").partition(":") for line in header_lines):
        if name.title() in _PASSED_HEADERS and value.strip().isprintable():
            error.headers[name.title()] = value.strip()
    return error


def reported(body: Any, status: int | None = None) -> ApiError:
    """Read an error in any of the shapes in use. Inside a stream it has no status but its own code."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    fields = dict(body) if isinstance(body, dict) else {"message": body}
    message, kind, code, param = (fields.pop(key, None) for key in ("message", "type", "code", "param"))
    if status is None:
        status = code if type(code) is int and 400 <= code < 600 else 502
    return ApiError(
        status,
        str(message or fields.pop("detail", None) or body),
        kind=kind if isinstance(kind, str) else None,
        code=None if code is None else str(code),
        param=None if param is None else str(param),
        extra=fields,
    )


def named_fields(error: ApiError, fields: Iterable[str]) -> frozenset[str]:
    """Those that a refusal mentions."""
    said = f"{error.message} {error.param} {error.code}" if error.status in (400, 422) else ""
    return frozenset(field for field in fields if field in said)


def is_passing(error: ApiError) -> bool:
    """Whether the fault is the upstream's, so that another try or another upstream could help."""
    return error.status in (408, 429) or error.status >= 500


def retry_after(error: ApiError) -> float | None:
    """The seconds that the upstream asked us to wait: it gives a number or a date."""
    text = error.headers.get("Retry-After", "")
    with suppress(ValueError):
        return (
            float(text)
            if text.replace(".", "", 1).isdigit()
            else parsedate_to_datetime(text).timestamp() - time.time()
        )
    return None
