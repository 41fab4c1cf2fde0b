"""Classify a failed call. No other module matches the text of an error."""

import re
from collections.abc import Iterable, Mapping

from thinkwire.core.errors import ApiError, Failure
from thinkwire.profiles import failures as patterns
from thinkwire.reasoning.plan import CallPlan

_MAX_MESSAGE_CHARS = 4000
# Tokens left free for what a cut adds to the prompt: the closing phrase and the markers.
_MARGIN = 64
# With less room for output than this, it is the prompt that is too long.
_MIN_OUTPUT = 16
# A smaller number in a message may be an HTTP status.
_MIN_CEILING = 512
_NUMBER = re.compile(r"(?<![\w./-])\d{3,10}(?![\w/-]|\.\d)")


def classify(error: ApiError, call: CallPlan, added_fields: Iterable[str]) -> Failure:
    """The first kind that fits both the error and the call. `added_fields` were not sent by the client."""
    dialect, request = call.model.dialect, call.request
    message = error.message[:_MAX_MESSAGE_CHARS]
    text = f"{error.code} {error.kind} {error.param or ''} {message}"

    parses_calls = call.recovers_calls and request.fields.get("tool_choice") != "none"
    if parses_calls and any(phrase in message for phrase in dialect.tool_parser_faults):
        return Failure("parser_failed")
    if error.status in (400, 422):
        may_lower = request.repair or call.after_thinking
        if may_lower and (max_tokens := fitting_limit(message, request.max_tokens)) is not None:
            return Failure("limit_too_high", max_tokens=max_tokens)
        if any(phrase in text for phrase in dialect.rejects_thinking) and any(
            "reasoning_details" in one for one in request.messages
        ):
            return Failure("thinking_refused")
        if request.repair and (unknown := _unknown_fields(message, dialect.refusal_words, request.fields)):
            return Failure("field_refused", client_fields=unknown)
        if named := frozenset(field for field in added_fields if field in text):
            return Failure("field_refused", own_fields=named)
    # llama.cpp returns 500 when a template rejects a request.
    if error.status in (400, 413, 422, 500) and patterns.CONTEXT_OVERFLOW.search(text):
        return Failure("context_overflow")
    if error.status in (400, 422, 500) and not patterns.CALLERS_FAULT.search(text):
        complaint = f"{error.param or ''} {message}"
        if repairs := tuple(
            names for pattern, names in patterns.HISTORY_REFUSED if pattern.search(complaint)
        ):
            return Failure("history_refused", repairs=repairs)
    return error.failure


def fitting_limit(message: str, max_tokens: int | None) -> int | None:
    """A lower `max_tokens` that fits, 0 to send none, or None if the error is not about that limit."""
    if not max_tokens:
        return None
    if found := next(
        filter(None, (pattern.search(message) for pattern in patterns.NO_ROOM_FOR_OUTPUT)), None
    ):
        if not (numbers := {name: int(value) for name, value in found.groupdict().items()}):
            return 0
        prompt = numbers["prompt"] if "prompt" in numbers else numbers["total"] - numbers["output"]
        room = numbers["context"] - prompt
        return room - min(_MARGIN, room // 4) if _MIN_OUTPUT <= room < max_tokens else None
    if patterns.OUTPUT_LIMIT.search(message) and patterns.BOUND.search(message):
        ceilings = (one for one in map(int, _NUMBER.findall(message)) if _MIN_CEILING <= one < max_tokens)
        return None if patterns.OTHER_LIMIT.search(message) else max(ceilings, default=None)
    return None


def _unknown_fields(message: str, phrases: Mapping[str, str], fields: Iterable[str]) -> frozenset[str]:
    """The fields that the message rejects, by the dialect's phrase for each or its default under `*`."""
    return frozenset(
        field
        for field in fields
        if (phrase := phrases.get(field, phrases.get("*")))
        and field.isidentifier()
        and field.isascii()
        and phrase.replace("*", field) in message
    )
