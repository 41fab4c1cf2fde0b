"""Turn what went wrong at an upstream into an error that names the cause."""

import html
import math
import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any

from thinkwire.core.errors import ApiError, upstream_fault
from thinkwire.core.jsontext import decode_json, dig

_PASSED_HEADERS = ("Retry-After", "Retry-After-Ms")
_NUMBER = r"\d{1,12}(?:\.\d{1,9})?"
# The status that an error inside a stream would have had, by OpenAI's code or by Anthropic's type.
_STATUSES = {
    **dict.fromkeys(("context_length_exceeded", "invalid_prompt", "invalid_request_error"), 400),
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    **dict.fromkeys(("rate_limit_exceeded", "insufficient_quota", "rate_limit_error"), 429),
    "server_is_overloaded": 503,
    "timeout_error": 504,
    "overloaded_error": 529,
}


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


def response_error(upstream: str, status: int, header_lines: list[bytes], body: bytes) -> ApiError:
    """An upstream's own error, with its status and message."""
    try:
        error = parse_error(decode_json(body), status if status >= 400 else 502)
    except ValueError:
        error = unexpected_body(upstream, status, body)
    for name, _, value in (line.decode("latin-1").partition(":") for line in header_lines):
        if name.title() in _PASSED_HEADERS and value.strip().isprintable():
            error.headers[name.title()] = value.strip()
    # Google gives its delay in the body, where no client's SDK looks.
    for detail in details if isinstance(details := error.extra.get("details"), list) else ():
        if delay := re.fullmatch(f"({_NUMBER})s", str(dig(detail, "retryDelay"))):
            error.headers.setdefault("Retry-After", str(math.ceil(float(delay[1]))))
    return error


def parse_error(body: Any, status: int | None = None) -> ApiError:
    """Parse an error body in any common shape. In a stream, its status is inferred from its code."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict) and body.get("error"):
        body = body["error"]
    fields = dict(body) if isinstance(body, dict) else {"message": body}
    message, kind, code, param = (fields.pop(key, None) for key in ("message", "type", "code", "param"))
    if status is None:
        named = _STATUSES.get(str(code)) or _STATUSES.get(str(kind), 502)
        status = code if type(code) is int and 400 <= code < 600 else named
    return ApiError(
        status,
        str(message or fields.pop("detail", None) or body),
        kind=kind if isinstance(kind, str) else None,
        code=None if code is None else str(code),
        param=None if param is None else str(param),
        extra=fields,
    )


def retry_after(error: ApiError) -> float | None:
    """The seconds that the upstream asks to wait, from a number or a date."""
    if re.fullmatch(_NUMBER, milliseconds := error.headers.get("Retry-After-Ms", "")):
        return float(milliseconds) / 1000
    text = error.headers.get("Retry-After", "")
    with suppress(ValueError):
        return (
            float(text)
            if text.replace(".", "", 1).isdigit()
            else parsedate_to_datetime(text).timestamp() - time.time()
        )
    return None
