"""An error in OpenAI's shape."""

from msgspec.json import encode

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json


def error_body(error: ApiError) -> Json:
    shape = {"message": error.message, "type": error.kind, "param": error.param, "code": error.code}
    return {"error": error.extra | shape | error.origin}


def for_opencode(error: ApiError) -> ApiError:
    """In a stream of any API, OpenCode knows a full context only by a message that is this error in JSON."""
    if error.failure.kind != "context_overflow":
        return error
    return ApiError(error.status, encode({"type": "error"} | error_body(error)).decode(), code=error.code)


def error_event(error: ApiError) -> bytes:
    return b"data: " + encode(error_body(error)) + b"\n\n"
