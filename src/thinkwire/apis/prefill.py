"""Prefill, for the APIs in which a final assistant message is the start of the reply."""

from thinkwire.core.request import Request
from thinkwire.profiles.dialect import Dialect


def continue_last_turn(request: Request, dialect: Dialect) -> None:
    """Ask a chat server to continue the final assistant message."""
    request.messages[-1].pop("reasoning_details", None)
    bodies = (method.body for method in dialect.continuations if method.form == "inline" and not method.path)
    if body := next(bodies, None):
        request.fields |= body
    elif not dialect.continues_by_default:
        request.notes.unverified.add("prefill")
