"""Classify a failed call. No other module matches the text of an error."""

import re
from collections.abc import Iterable, Mapping

from msgspec.structs import replace

from thinkwire.core.errors import ApiError, Failure, context_overflow
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.core.request import Repair
from thinkwire.profiles import failures as patterns
from thinkwire.reasoning.carry.history import text_of
from thinkwire.reasoning.overflow import tokens_past
from thinkwire.reasoning.plan import CallPlan

_MAX_MESSAGE_CHARS = 4000
# Tokens left free for what a cut adds to the prompt: the closing phrase and the markers.
_MARGIN = 64
# With less room for output than this, it is the prompt that is too long.
_MIN_OUTPUT = 16
# A smaller number in a message may be an HTTP status.
_MIN_CEILING = 512
# An error in a stream that names no status has 502.
_OVERFLOW_STATUSES = (400, 413, 422, 500, 502)
# llama.cpp has 500 for what a template rejects, and OpenRouter 404 for input that no provider takes.
_REFUSAL_STATUSES = (400, 404, 415, 422, 500, 501)
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_NUMBER = re.compile(r"(?<![\w./-])\d{3,10}(?![\w/-]|\.\d)")


def classified(error: ApiError, call: CallPlan, added_fields: Iterable[str]) -> ApiError:
    """The error with its kind. A full context becomes one error, whatever its status and wording were."""
    error.failure = classify(error, call, added_fields)
    if error.failure.kind != "context_overflow":
        return error
    text = _THOUSANDS.sub("", _message_of(error))
    # llama.cpp has the sizes in fields too.
    prompt = _size(error.extra.get("n_prompt_tokens"), patterns.PROMPT_SIZE, text)
    window = _size(error.extra.get("n_ctx"), patterns.CONTEXT_SIZE, text)
    overflow = context_overflow(error.message, prompt, window, call.request.max_tokens or 0)
    overflow.upstream = error.upstream
    overflow.param, overflow.extra = error.param, error.extra
    return overflow


def classify(error: ApiError, call: CallPlan, added_fields: Iterable[str]) -> Failure:
    """The first kind that fits both the error and the call. `added_fields` were not sent by the client."""
    dialect, request = call.model.dialect, call.request
    message = _message_of(error)
    text = f"{error.code} {error.kind} {error.param or ''} {message}"

    parses_calls = call.recovers_calls and request.fields.get("tool_choice") != "none"
    if parses_calls and any(phrase in message for phrase in dialect.tool_parser_faults):
        return Failure("parser_failed")
    if error.status == 500 and any(phrase in message.lower() for phrase in dialect.memory_faults):
        return Failure("transient", out_of_memory=True)
    if error.status in (400, 422):
        may_lower = request.repair or call.after_thinking
        if may_lower and (max_tokens := fitting_limit(message, request.max_tokens)) is not None:
            found = _no_room(message)
            window = int(found.groupdict().get("context", 0)) if found else 0
            return Failure("limit_too_high", max_tokens=max_tokens, context_window=window)
        if any(phrase in text for phrase in dialect.rejects_thinking) and any(
            "reasoning_details" in one for one in request.messages
        ):
            return Failure("thinking_refused")
        if request.repair and (unknown := _unknown_fields(message, dialect.refusal_words, request.fields)):
            return Failure("field_refused", client_fields=unknown)
        if named := frozenset(field for field in added_fields if field in text):
            return Failure("field_refused", own_fields=named)
    if error.status in _OVERFLOW_STATUSES and _is_overflow(text, request.messages):
        return Failure("context_overflow")
    repairs: tuple[tuple[Repair, ...], ...] = ()
    if error.status in _REFUSAL_STATUSES and not patterns.CALLERS_FAULT.search(text):
        complaint = f"{error.param or ''} {message}"
        repairs = tuple(names for pattern, names in patterns.HISTORY_REFUSED if pattern.search(complaint))
    wording = message if error.status in (500, 502) else error.code or ""
    if call.recovers_calls and not dialect.tool_parser_faults and patterns.MALFORMED_CALL.search(wording):
        # If it fails every time, the call that cannot be parsed may be one in the history.
        return Failure("parser_failed", malformed_call=True, repairs=repairs)
    # Some providers refuse a prompt that is too long with no words at all.
    if (
        error.status in (400, 413)
        and not repairs
        and tokens_past(request.messages, call.model.context_window or 0)
    ):
        return Failure("context_overflow")
    last_resorts = patterns.LAST_RESORTS if error.status in (400, 422) else ()
    if repairs:
        return Failure("history_refused", repairs=repairs + last_resorts)
    return replace(error.failure, repairs=last_resorts)


def fitting_limit(message: str, max_tokens: int | None) -> int | None:
    """A lower `max_tokens` that fits, 0 to send none, or None if the error is not about that limit."""
    if not max_tokens:
        return None
    if found := _no_room(message):
        if not (numbers := {name: int(value) for name, value in found.groupdict().items()}):
            return 0
        prompt = numbers["prompt"] if "prompt" in numbers else numbers["total"] - numbers["output"]
        room = numbers["context"] - prompt
        return room - min(_MARGIN, room // 4) if _MIN_OUTPUT <= room < max_tokens else None
    if patterns.OUTPUT_LIMIT.search(message) and patterns.BOUND.search(message):
        ceilings = (one for one in map(int, _NUMBER.findall(message)) if _MIN_CEILING <= one < max_tokens)
        return None if patterns.OTHER_LIMIT.search(message) else max(ceilings, default=None)
    return None


def _message_of(error: ApiError) -> str:
    """OpenRouter says only that its provider failed, and has the provider's own error beside that."""
    raw = dig(error.extra, "metadata.raw")
    return (f"{error.message} {raw}" if raw else error.message)[:_MAX_MESSAGE_CHARS]


def _is_overflow(text: str, messages: list[Json]) -> bool:
    if patterns.NO_QUESTION.search(text):
        said = (text_of(one.get("content")) for one in messages if one.get("role") == "user")
        # The template takes such a message for a tool's result.
        return any(not one.lstrip().startswith("<tool_response>") for one in said)
    return bool(patterns.CONTEXT_OVERFLOW.search(text)) and not patterns.QUOTA.search(text)


def _size(stated: object, wordings: Iterable[re.Pattern[str]], text: str) -> int:
    if type(stated) is int:
        return stated
    return next((int(found[1]) for pattern in wordings if (found := pattern.search(text))), 0)


def _no_room(message: str) -> re.Match[str] | None:
    return next(filter(None, (pattern.search(message) for pattern in patterns.NO_ROOM_FOR_OUTPUT)), None)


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
