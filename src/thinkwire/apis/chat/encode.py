"""Events as a Chat Completions reply, valid by OpenAI's schema even where the engine's was not."""

import secrets
import time
from collections.abc import Callable

from msgspec.json import encode

from thinkwire.apis.api import COMMENT, Unopened
from thinkwire.apis.chat.errors import error_event
from thinkwire.apis.chat.metrics import metrics_list
from thinkwire.apis.summary import thinkwire_field
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, Summary, Usage
from thinkwire.core.fold import Choice, Fold
from thinkwire.core.options import ThinkingAs
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import is_sealed

# The schema allows these to be absent but not null, and engines send null.
_NEVER_NULL = frozenset(
    {
        "annotations",
        "function_call",
        "system_fingerprint",
        "prompt_tokens_details",
        "completion_tokens_details",
    }
)
# An id with a shorter suffix is unlikely to be unique: Ollama's run from 0 to 999.
_MIN_ID_CHARS = 12
# Most clients' idle timers count bytes, so most pings are comments. OpenCode's counts only chunks.
_PINGS_PER_CHUNK = 4
_ENVELOPE_FIELDS = frozenset(
    {"id", "object", "created", "model", "choices", "system_fingerprint", "index", "role"}
)

UNOPENED = Unopened(lambda: COMMENT, error_event)


class StreamEncoder:
    """Writes one streamed reply as chunks, with the thinking in the shape that the client wants.

    The reply keeps the upstream's id, unless that is short or `is_taken` by another running reply.
    """

    def __init__(self, request: Request, thinking_as: ThinkingAs, is_taken: Callable[[str], bool]) -> None:
        self._request, self._is_taken = request, is_taken
        self._keys = ("reasoning", "reasoning_content") if thinking_as == "both" else (thinking_as,)
        self.id: str | None = None
        self._head: Json = {}
        self._details: dict[int, list[Json]] = {}
        self._templates: dict[int, tuple[list[bytes], list[bytes]]] = {}
        self._finished: set[int] = set()
        self._pings = 0

    def feed(self, deltas: list[Delta]) -> bytes:
        if not self._head:
            self._begin(deltas, "chat.completion.chunk")
        events = []
        for delta in deltas:
            if delta.details:
                self._details.setdefault(delta.choice, []).extend(delta.details)
            # For speed, a text-only delta is spliced into a pre-encoded chunk.
            if (
                delta.reply_fields is None
                and not (delta.finish or delta.calls)
                and (templates := self._templates.get(delta.choice))
            ):
                thinking_template, answer_template = templates
                if delta.thinking:
                    events.append(encode(delta.thinking).join(thinking_template))
                    continue
                if delta.answer:
                    events.append(encode(delta.answer).join(answer_template))
                    continue
            if delta.choice not in self._templates:
                self._start(delta, opens_answer=not delta.thinking)
            elif _is_empty(delta):
                continue
            if delta.finish:
                self._finished.add(delta.choice)
            events.append(self._event(delta))
        return b"".join(events)

    def ping(self) -> bytes:
        """An SSE comment, or at intervals an empty delta.

        The chunk has a choice, since many clients read `choices[0]` unchecked.
        """
        self._pings += 1
        running = (index for index in range(self._request.choices) if index not in self._finished)
        if self._pings % _PINGS_PER_CHUNK or (index := next(running, None)) is None:
            return COMMENT
        if not self._head:
            self._begin([], "chat.completion.chunk")
        delta = Delta(index)
        if index not in self._templates:
            self._start(delta, opens_answer=False)
        return self._event(delta)

    def _begin(self, deltas: list[Delta], kind: str) -> None:
        upstream_fields = next((delta.reply_fields for delta in deltas if delta.reply_fields), {})
        reply_id, created = upstream_fields.get("id"), upstream_fields.get("created")
        long = type(reply_id) is str and len(reply_id.removeprefix("chatcmpl-")) >= _MIN_ID_CHARS
        unique = long and not self._is_taken(str(reply_id))
        self.id = reply_id if unique else f"chatcmpl-{secrets.token_hex(16)}"
        created = created if type(created) is int else int(time.time())
        self._head = {"id": self.id, "object": kind, "created": created, "model": self._request.model}
        if fingerprint := upstream_fields.get("system_fingerprint"):
            self._head["system_fingerprint"] = fingerprint

    def _start(self, first: Delta, *, opens_answer: bool) -> None:
        opening = {"role": "assistant", "content": ""} if opens_answer else {"role": "assistant"}
        first.message_fields = opening | (first.message_fields or {})
        placeholder = secrets.token_hex(16)
        samples = (Delta(first.choice, thinking=placeholder), Delta(first.choice, answer=placeholder))
        thinking, answer = (self._event(sample).split(encode(placeholder)) for sample in samples)
        self._templates[first.choice] = thinking, answer

    def _event(self, delta: Delta) -> bytes:
        message = delta.message_fields or {}
        if delta.thinking:
            message |= dict.fromkeys(self._keys, delta.thinking)
        elif delta.answer:
            message["content"] = delta.answer
        if delta.calls:
            message["tool_calls"] = delta.calls
        if delta.finish and is_sealed(details := self._details.pop(delta.choice, [])):
            # Details are sent once, with an index each: SDKs require the index, and concatenate the strings
            # of entries that share one.
            message["reasoning_details"] = [{"index": at} | one for at, one in enumerate(details)]
        choice = delta.choice_fields or {}
        choice["index"] = delta.choice
        choice["delta"] = message
        choice["finish_reason"] = delta.finish
        if choice.get("logprobs"):
            _complete_logprobs(choice["logprobs"])
        chunk = delta.reply_fields or {}
        chunk.update(self._head)
        chunk["choices"] = (choice,)
        if chunk.get("system_fingerprint", "") is None:
            del chunk["system_fingerprint"]
        return b"data: " + encode(chunk) + b"\n\n"

    def finish(self, summary: Summary) -> bytes:
        if not (self._request.wants_usage and summary.usage):
            return b"data: [DONE]\n\n"
        chunk = _without_nulls(summary.reply_fields) | self._head
        chunk |= {"choices": [], "usage": _usage(summary.usage)} | thinkwire_field(summary)
        return b"data: " + encode(chunk) + b"\n\ndata: [DONE]\n\n"

    def fail(self, error: ApiError) -> bytes:
        return error_event(error)


class NonStreamingEncoder(StreamEncoder):
    """Collects a non-streaming reply, and encodes it in `finish`."""

    def __init__(self, request: Request, thinking_as: ThinkingAs, metrics_provider: str | None) -> None:
        super().__init__(request, thinking_as, is_taken=lambda reply_id: False)
        self._metrics_provider = metrics_provider
        self._fold = Fold()

    def feed(self, deltas: list[Delta]) -> bytes:
        if not self._head:
            self._begin(deltas, "chat.completion")
        self._fold.add(deltas)
        return b""

    def finish(self, summary: Summary) -> bytes:
        reply = _without_nulls(self._fold.reply_fields | summary.reply_fields) | self._head
        reply["choices"] = [_encode_choice(*pair, self._keys) for pair in sorted(self._fold.choices.items())]
        if summary.usage:
            reply["usage"] = _usage(summary.usage)
            if self._metrics_provider:
                if isinstance(reply.get("metrics"), dict):  # vLLM's timings use the same field name.
                    reply["upstream_metrics"] = reply["metrics"]
                request = self._request
                reply["metrics"] = metrics_list(
                    summary.usage, request.model, self._metrics_provider, request.traceparent
                )
        return encode(reply | thinkwire_field(summary))


def _is_empty(delta: Delta) -> bool:
    levels = (delta.reply_fields, delta.choice_fields, delta.message_fields)
    return not (delta.thinking or delta.answer or delta.finish or delta.calls) and all(
        key in _ENVELOPE_FIELDS or value is None
        for fields in levels
        if fields
        for key, value in fields.items()
    )


def _encode_choice(index: int, choice: Choice, keys: tuple[str, ...]) -> Json:
    answer = "".join(choice.answer)
    message = {"role": "assistant", "refusal": None} | _without_nulls(choice.message_fields)
    message["content"] = answer or (None if choice.thinking or choice.calls or message["refusal"] else "")
    if choice.thinking:
        message |= dict.fromkeys(keys, "".join(choice.thinking))
    if is_sealed(choice.details):
        message["reasoning_details"] = choice.details
    if choice.calls:
        for call in choice.calls.values():
            del call["index"]
        message["tool_calls"] = list(choice.calls.values())
    encoded: Json = choice.choice_fields | {
        "index": index,
        "message": message,
        "finish_reason": choice.finish,
    }
    if encoded.setdefault("logprobs", None):
        _complete_logprobs(encoded["logprobs"])
    return encoded


def _complete_logprobs(logprobs: Json) -> None:
    logprobs.setdefault("refusal", None)
    for entry in logprobs.setdefault("content", None) or ():
        entry.setdefault("bytes", None)
        entry["top_logprobs"] = entry.get("top_logprobs") or []
        for other in entry["top_logprobs"]:
            other.setdefault("bytes", None)


def _usage(usage: Usage) -> Json:
    wire: Json = _without_nulls(usage.fields) | {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "total_tokens": usage.prompt + usage.completion,
    }
    for key in ("prompt_tokens_details", "completion_tokens_details"):
        if isinstance(wire.get(key), dict):
            wire[key] = {name: value for name, value in wire[key].items() if value is not None}
        else:
            wire.pop(key, None)
    if usage.reasoning is not None:
        wire.setdefault("completion_tokens_details", {})["reasoning_tokens"] = usage.reasoning
        if "reasoning_tokens" in wire:
            wire["reasoning_tokens"] = usage.reasoning
    return wire


def _without_nulls(fields: Json) -> Json:
    kept = fields.copy()
    for key in _NEVER_NULL.intersection(fields):
        if fields[key] is None:
            del kept[key]
    return kept
