"""Choose more repairs for one request from the words with which its upstream refused it."""

import re

from msgspec.structs import replace

from thinkwire.core.errors import ApiError
from thinkwire.core.request import Notes, Repair, Request
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.repair.request.apply import may_repair, repaired

# llama.cpp gives a 500 for what a template refuses.
_STATUSES = (400, 422, 500)
_MOST_READ = 4000
# A prompt that is too long, and a schema that is wrong, are for the caller to hear of.
_NOT_CURED = re.compile(r"context.(?:length|size|window)|prompt is too long|invalid (?:json )?schema", re.I)
_FORMAT = r"(?=.*(?:response.format|output_config\.format|json_schema|json_object|json mode))"
_UNOFFERED = r"support|available|one of|unknown variant|be ['\"`]|allowed|permitted|format\.type"
# The first row that matches and changes the request is taken.
_WORDS: tuple[tuple[str, tuple[Repair, ...]], ...] = (
    (rf"tools\S*\.strict\b.*(?:{_UNOFFERED})", ("strict_tools",)),
    (rf"\A{_FORMAT}.*(?:{_UNOFFERED}|must contain the word)", ("json_schema",)),
    (rf"\A{_FORMAT}.*(?:{_UNOFFERED})", ("json_schema", "json_object")),
    (
        r"\b(?:roles?|system|developer|assistant|messages?|template|content|chat setting)\b"
        r"|tool|function|argument|json|expecting|unterminated",
        ("developer_role", "late_system", "broken_arguments", "empty_fields", "empty_turn", "unpaired_calls"),
    ),
    (r"(?:call|tool)[^\n]{0,40}?[\W_]ids?\b|call_id", ("call_ids",)),
    (r"alternat|successive|consecutive|after (?:the )?role", ("alternation",)),
)


def after_refusal(request: Request, model: ModelProfile, error: ApiError) -> Request | None:
    """The request to make next, or None if no repair would change it. Nothing is learned of the model."""
    said = f"{error.param or ''} {error.message[:_MOST_READ]}"
    if (
        not may_repair(request, model)
        or error.status not in _STATUSES
        or _NOT_CURED.search(f"{error.code} {said}")
    ):
        return None
    for words, repairs in _WORDS:
        if not request.refused.issuperset(repairs) and re.search(words, said, re.I | re.S):
            again = replace(request, refused=request.refused.union(repairs))
            before, after = (repaired(replace(one, notes=Notes()), model) for one in (request, again))
            if (before.messages, before.fields) != (after.messages, after.fields):
                return again
    return None
