"""Shared steps of translating a chat-shaped request to the Messages or Responses protocol."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.carry.history import verifiable
from thinkwire.reasoning.plan import CallPlan

# Each encoder translates these itself.
_TRANSLATED = ("stream", "stream_options", "n", "max_tokens", "max_completion_tokens")
_CHAT_ONLY = (
    "audio",
    "frequency_penalty",
    "function_call",
    "functions",
    "logit_bias",
    "logprobs",
    "modalities",
    "prediction",
    "presence_penalty",
    "seed",
    "store",
    "top_logprobs",
    "web_search_options",
)


def supported_fields(request: Request, also_unsupported: tuple[str, ...] = ()) -> Json:
    """A copy of the fields without the unsupported ones, which are reported. Unknown fields stay."""
    fields = {
        key: value for key, value in request.fields.items() if value is not None and key not in _TRANSLATED
    }
    request.notes.adapted |= {
        key for key in _CHAT_ONLY + also_unsupported if fields.pop(key, False) is not False
    }
    return fields


def parts_of(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [] if content is None else list(content)


def pick_present(source: Json, *keys: str) -> Json:
    return {key: source[key] for key in keys if source.get(key) is not None}


def origin_fields(plan: CallPlan) -> Json:
    """The fields that record a reasoning detail's origin."""
    verifies = plan.model.dialect.verifies
    origin: Json = {"format": verifies[0]} if verifies else {}
    # The key "afresh" is stored, and sealed in signatures that clients hold.
    return origin | ({"afresh": True} if plan.request.without_signatures else {})


def sendable_details(messages: list[Json], dialect: Dialect) -> list[list[Json]]:
    """Each message's reasoning details that the upstream will accept.

    A detail marked "afresh" was generated after the upstream rejected all earlier ones, so those are left
    out.
    """
    found: list[list[Json]] = [[] for _ in messages]
    for at in reversed(range(len(messages))):
        if details := messages[at].get("reasoning_details"):
            with validating(f"messages[{at}]"):
                found[at] = verifiable(details, dialect)
                if any(detail.get("afresh") for detail in found[at]):
                    break
    return found


@contextmanager
def validating(name: str) -> Iterator[None]:
    """Turn an exception from reading a malformed field into a 400 that names the field."""
    try:
        yield
    except KeyError as missing:
        raise bad_field(name, f"lacks {missing}") from None
    except (AttributeError, TypeError, ValueError):
        raise bad_field(name, "does not have the shape that Chat Completions gives it") from None
