"""An error in OpenAI's shape."""

from msgspec.json import encode

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json


def error_body(error: ApiError) -> Json:
    shape = {"message": error.message, "type": error.kind, "param": error.param, "code": error.code}
    return {"error": error.extra | shape | error.origin}


def error_event(error: ApiError) -> bytes:
    return b"data: " + encode(error_body(error)) + b"\n\n"
