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
    message = _too_long(error) if error.failure.kind == "context_overflow" else error.message
    return {"type": "error", "error": {"type": kind, "message": message} | error.origin}


def _too_long(error: ApiError) -> str:
    """Anthropic's words. From their figures Claude Code works out how much to drop, or a lower limit."""
    failure = error.failure
    prompt, output, window = failure.prompt_tokens, failure.output_tokens, failure.context_window
    if prompt > window > 0:
        return f"{_TOO_LONG}: {prompt} tokens > {window} maximum"
    if prompt and prompt + output > window > 0:
        sizes = f"{prompt} + {output} > {window}"
        return f"{_TOO_LONG}: input length and `max_tokens` exceed context limit: {sizes}"
    return f"{_TOO_LONG}: {error.message}"
