"""Take a chat-shaped request apart, for a protocol that has another shape."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.carry.history import verifiable
from thinkwire.reasoning.plan import CallPlan

# Said in other ways by every protocol.
_SPENT = ("stream", "stream_options", "n", "max_tokens", "max_completion_tokens")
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


def placeable(request: Request, also_unplaced: tuple[str, ...] = ()) -> Json:
    """A copy of the fields without those that have no place, which are noted. Unknown ones stay."""
    fields = {key: value for key, value in request.fields.items() if value is not None and key not in _SPENT}
    request.notes.adapted |= {
        key for key in _CHAT_ONLY + also_unplaced if fields.pop(key, False) is not False
    }
    return fields


def parts_of(content: Any) -> list[Json]:
    if isinstance(content, str):
        return [{"type": "text", "text": content}]
    return [] if content is None else list(content)


def picked(source: Json, *keys: str) -> Json:
    return {key: source[key] for key in keys if source.get(key) is not None}


def label(plan: CallPlan) -> Json:
    """What each of the reply's details says of where it was made."""
    verifies = plan.model.dialect.verifies
    origin: Json = {"format": verifies[0]} if verifies else {}
    # This key is stored, and sealed in signatures that clients hold.
    return origin | ({"afresh": True} if plan.request.without_signatures else {})


def sendable_details(messages: list[Json], dialect: Dialect) -> list[list[Json]]:
    """For each message. Those before a turn that was made `afresh` were rejected, and would be again."""
    found: list[list[Json]] = [[] for _ in messages]
    for at in reversed(range(len(messages))):
        if details := messages[at].get("reasoning_details"):
            with reading(f"messages[{at}]"):
                found[at] = verifiable(details, dialect)
                if any(detail.get("afresh") for detail in found[at]):
                    break
    return found


@contextmanager
def reading(name: str) -> Iterator[None]:
    """A chat upstream would judge this field's shape itself. Here a wrong one is ours to refuse."""
    try:
        yield
    except KeyError as missing:
        raise bad_field(name, f"lacks {missing}") from None
    except (AttributeError, TypeError, ValueError):
        raise bad_field(name, "does not have the shape that Chat Completions gives it") from None
