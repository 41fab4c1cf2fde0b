"""An error in Anthropic's shape."""

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json

_KINDS = {
    401: "authentication_error",
    402: "billing_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    503: "overloaded_error",
    504: "timeout_error",
    529: "overloaded_error",
}
_TOO_LONG = "prompt is too long"


def error_body(error: ApiError) -> Json:
    kind = _KINDS.get(error.status, "invalid_request_error" if error.status < 500 else "api_error")
    message = error.message
    if error.failure.kind == "context_overflow" and not message.startswith(_TOO_LONG):
        message = f"{_TOO_LONG}: {message}"  # Clients compact the conversation when they see this phrase.
    return {"type": "error", "error": {"type": kind, "message": message}}
