"""Events as a Messages reply. A stream and a whole body are written from the same blocks."""

import secrets
from io import StringIO

from msgspec.json import encode

from thinkwire.apis.messages.errors import error_body
from thinkwire.apis.messages.signatures import Signatures
from thinkwire.apis.summary import thinkwire_field
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, Summary, Usage
from thinkwire.core.fold import Fold
from thinkwire.core.jsontext import decode_json, dig
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import is_sealed

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
# The choice's field that has the stop string that matched: vLLM's and thinkwire's, and SGLang's.
_MATCHED_AT = ("stop_reason", "matched_stop")
_DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":{"type":'


def _event(kind: str, fields: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), encode({"type": kind} | fields))


class MessageEncoder:
    """Writes one reply as content blocks, and signs each block of thinking."""

    ping = _event("ping", {})
    ping_seconds: float | None = 5

    def __init__(self, request: Request, signatures: Signatures, *, shows_thinking: bool) -> None:
        self.id: str | None = None
        self._request = request
        self._signatures = signatures
        self._shows_thinking = shows_thinking
        self._events: list[bytes] = []
        self._blocks: list[Json] = []
        # The open block: its type, its text, and the start of its delta events if it has any.
        self._open: str | None = None
        self._text = StringIO()
        self._template: bytes | None = None
        # White space alone is no text block: Anthropic refuses one that comes back.
        self._blank = ""
        # Calls wait for the end. They may come interleaved, and SDKs raise on arguments that are not JSON.
        self._calls = Fold()
        self._finish: str | None = None
        self._refused = False
        self._matched: str | None = None

    def feed(self, deltas: list[Delta]) -> bytes:
        if self.id is None:
            self._begin()
        for delta in deltas:
            if delta.thinking:
                self._write("thinking", delta.thinking)
            if delta.details:
                self._sign(delta.details)
            if delta.answer:
                self._answer(delta.answer)
            if delta.calls:
                self._calls.add_output([Delta(calls=delta.calls)])
            if (
                delta.message_fields
                and type(refusal := delta.message_fields.get("refusal")) is str
                and refusal
            ):
                self._refused = True
                self._answer(refusal)
            if delta.finish:
                self._finish = delta.finish
                found = (dig(delta.choice_fields, key) for key in _MATCHED_AT)
                self._matched = next(
                    (one for one in found if one in self._request.fields.get("stop", ())), None
                )
        return self._flush()

    def finish(self, summary: Summary) -> bytes:
        if self.id is None:
            self._begin()
        calls = list(self._calls.choices[0].calls.values()) if self._calls.choices else []
        if self._blank and not calls:
            self._write("text", self._blank)
        self._close()
        for call in calls:
            self._tool_use(call)
        usual = "tool_use" if calls else "stop_sequence" if self._matched else "end_turn"
        reason = "refusal" if self._refused else _STOP_REASONS.get(self._finish or "", usual)
        stop = {"stop_reason": reason, "stop_sequence": self._matched if reason == "stop_sequence" else None}
        totals = {"usage": _usage(summary.usage or Usage())} | thinkwire_field(summary)
        if not self._request.stream:
            return encode(self._message() | stop | totals)
        self._emit("message_delta", {"delta": stop} | totals)
        self._emit("message_stop", {})
        return self._flush()

    def fail(self, error: ApiError) -> bytes:
        return _event("error", error_body(error))

    def _begin(self) -> None:
        self.id = f"msg_{secrets.token_hex(16)}"
        # The counts are not known yet. Those of `message_delta` replace these.
        unknown = {
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }
        self._emit("message_start", {"message": self._message() | unknown})

    def _message(self) -> Json:
        head = {"id": self.id, "type": "message", "role": "assistant"}
        return head | {"model": self._request.model, "content": self._blocks}

    def _answer(self, text: str) -> None:
        if self._open != "text":
            self._blank += text
            if text.isspace():
                return
            text, self._blank = self._blank, ""
        self._write("text", text)

    def _write(self, kind: str, text: str) -> None:
        if self._open != kind:
            self._start({"type": kind, kind: ""} | ({"signature": ""} if kind == "thinking" else {}))
            if self._request.stream and (kind == "text" or self._shows_thinking):
                self._template = _DELTA % (len(self._blocks) - 1) + f'"{kind}_delta","{kind}":'.encode()
        self._text.write(text)
        if self._template:
            self._events += (self._template, encode(text), b"}}\n\n")

    def _sign(self, details: list[Json]) -> None:
        if self._open == "thinking":
            self._close(details)
        elif is_sealed(details):
            self._start(
                {"type": "redacted_thinking", "data": self._signatures.sign("", details, shown=False)}
            )
            self._close()

    def _tool_use(self, call: Json) -> None:
        name, arguments = dig(call, "function.name"), _input(dig(call, "function.arguments"))
        block = {"type": "tool_use", "id": call.get("id") or f"toolu_{secrets.token_hex(12)}"}
        self._start(block | {"name": name or "", "input": {}})
        self._blocks[-1]["input"] = arguments
        self._emit_delta({"type": "input_json_delta", "partial_json": encode(arguments).decode()})
        self._close()

    def _start(self, block: Json) -> None:
        self._close()
        self._emit("content_block_start", {"index": len(self._blocks), "content_block": block})
        self._blocks.append(block)
        self._open = block["type"]

    def _close(self, details: list[Json] | None = None) -> None:
        if self._open is None:
            return
        block, text = self._blocks[-1], self._text.getvalue()
        if self._open == "text":
            block["text"] = text
        elif self._open == "thinking":
            block["thinking"] = text if self._shows_thinking else ""
            block["signature"] = self._signatures.sign(text, details or [], shown=self._shows_thinking)
            self._emit_delta({"type": "signature_delta", "signature": block["signature"]})
        self._emit("content_block_stop", {"index": len(self._blocks) - 1})
        self._open, self._text, self._template = None, StringIO(), None

    def _emit_delta(self, delta: Json) -> None:
        self._emit("content_block_delta", {"index": len(self._blocks) - 1, "delta": delta})

    def _emit(self, kind: str, fields: Json) -> None:
        if self._request.stream:
            self._events.append(_event(kind, fields))

    def _flush(self) -> bytes:
        data = b"".join(self._events)
        self._events.clear()
        return data


def _input(arguments: object) -> Json:
    """Arguments that are no object are wrapped, so that the client's check fails and tells the model."""
    text = arguments if isinstance(arguments, str) else encode(arguments or {}).decode()
    try:
        value = decode_json(text.strip().encode() or b"{}")
    except ValueError:
        value = None
    return value if isinstance(value, dict) else {"INVALID_JSON": text}


def _usage(usage: Usage) -> Json:
    """Here `input_tokens` is only the part of the prompt that no cache was involved in."""
    read = _count(usage, "prompt_tokens_details.cached_tokens")
    written = _count(usage, "prompt_tokens_details.cache_write_tokens", "cache_creation_input_tokens")
    wire: Json = {
        "input_tokens": max(usage.prompt - read - written, 0),
        "cache_read_input_tokens": read,
        "cache_creation_input_tokens": written,
        "output_tokens": usage.completion,
    }
    if usage.reasoning is not None:
        wire["output_tokens_details"] = {"thinking_tokens": usage.reasoning}
    return wire


def _count(usage: Usage, *paths: str) -> int:
    return next((count for path in paths if type(count := dig(usage.fields, path)) is int), 0)
