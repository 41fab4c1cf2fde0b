"""Shorten the tool results of a request for a summary that its client cannot make any smaller."""

from msgspec.structs import replace

from thinkwire.core.errors import Failure
from thinkwire.core.events import Json
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import text_of

# When its request for a summary overflows, Claude Code puts this in place of the oldest steps and tries
# again. It never drops the last step, so one whose results fill the context would end the session for good.
_DROPPED_STEPS = "[earlier conversation truncated for compaction retry]"
_NOTE = "\n[The rest of this result did not fit in the context.]"
_MIN_CHARACTERS = 200
_CHARACTERS_PER_TOKEN = 4
# The share of the context that is left for the summary.
_ROOM = 1 / 8


def with_shorter_results(request: Request, overflow: Failure) -> Request | None:
    """None for any other request, whose client must hear of the overflow, or if nothing is left to cut."""
    first = next((one for one in request.messages if one.get("role") == "user"), {})
    if not text_of(first.get("content")).startswith(_DROPPED_STEPS):
        return None
    total = sum(len(text_of(one.get("content"))) for one in request.messages if one.get("role") == "tool")
    excess = (overflow.prompt_tokens - overflow.context_window * (1 - _ROOM)) * _CHARACTERS_PER_TOKEN
    # At least half goes, since the error may give no sizes, or only a lower bound.
    share = min(0.5, 1 - excess / max(total, 1))
    messages = [_shortened(one, share) if one.get("role") == "tool" else one for one in request.messages]
    if messages == request.messages:
        return None
    notes = replace(request.notes, adapted=request.notes.adapted | {"tool_results=shortened"})
    return replace(request, messages=messages, notes=notes)


def _shortened(message: Json, share: float) -> Json:
    text = text_of(message.get("content")).removesuffix(_NOTE)
    keep = max(int(len(text) * share), _MIN_CHARACTERS)
    return message if keep >= len(text) else message | {"content": text[:keep] + _NOTE}
