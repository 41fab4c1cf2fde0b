"""An error in Ollama's shape."""

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json


def error_body(error: ApiError) -> Json:
    return {"error": error.message} | error.origin
