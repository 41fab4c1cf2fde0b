"""Encode events as a Messages reply, streaming or not."""

import secrets
from collections import deque
from functools import cached_property
from io import StringIO

from msgspec.json import encode
from msgspec.structs import replace

from thinkwire.apis.api import Unopened
from thinkwire.apis.messages.calls import Call
from thinkwire.apis.messages.errors import error_body
from thinkwire.apis.messages.signatures import Signatures
from thinkwire.apis.summary import thinkwire_field
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, Summary, Usage
from thinkwire.core.jsontext import dig
from thinkwire.core.request import Request
from thinkwire.reasoning.carry.history import is_sealed

_STOP_REASONS = {"length": "max_tokens", "content_filter": "refusal"}
# Where a choice names the stop string that matched: in vLLM and thinkwire, and in SGLang.
_MATCHED_STOP_FIELDS = ("stop_reason", "matched_stop")
_DELTA = b'event: content_block_delta\ndata: {"type":"content_block_delta","index":%d,"delta":{"type":'


def _event(kind: str, fields: Json) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (kind.encode(), encode({"type": kind} | fields))


UNOPENED = Unopened(lambda: _event("ping", {}), lambda error: _event("error", error_body(error)))


class MessageEncoder:
    """Writes one reply as content blocks, and signs each block of thinking."""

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
        # Whitespace waits for other text, since Anthropic rejects a blank text block in later requests.
        self._blank = ""
        # Blocks are sequential, but an upstream may interleave calls. So calls queue with the first one's
        # block open, and text that arrives after the first call is written after the last.
        self._calls: dict[int, Call] = {}
        self._queue: deque[Call] = deque()
        self._after_calls: list[Delta] = []
        self._finish: str | None = None
        self._refused = False
        self._matched: str | None = None

    def feed(self, deltas: list[Delta]) -> bytes:
        if self.id is None:
            self._begin()
        for delta in deltas:
            if (
                delta.message_fields
                and type(refusal := delta.message_fields.get("refusal")) is str
                and refusal
            ):
                self._refused = True
                delta = replace(delta, answer=delta.answer + refusal)
            if not self._calls:
                self._write_delta(delta)
                if delta.part is not None or delta.message_fields:
                    self._cite(delta)
            elif delta.thinking or delta.answer or delta.details:
                self._after_calls.append(Delta(0, delta.thinking, delta.answer, details=delta.details))
            if delta.calls:
                self._add_calls(delta.calls)
            if delta.finish:
                self._finish = delta.finish
                found = (dig(delta.choice_fields, key) for key in _MATCHED_STOP_FIELDS)
                self._matched = next(
                    (one for one in found if one in self._request.fields.get("stop", ())), None
                )
        return self._flush()

    def finish(self, summary: Summary) -> bytes:
        if self.id is None:
            self._begin()
        while self._queue:
            self._write_call()
            self._close()
        for delta in self._after_calls:
            self._write_delta(delta)
        if self._blank and not self._calls:
            self._write("text", self._blank)
        self._close()
        default = "tool_use" if self._calls else "stop_sequence" if self._matched else "end_turn"
        reason = "refusal" if self._refused else _STOP_REASONS.get(self._finish or "", default)
        stop = {"stop_reason": reason, "stop_sequence": self._matched if reason == "stop_sequence" else None}
        totals = {"usage": _usage(summary.usage or Usage())} | thinkwire_field(summary)
        if not self._request.stream:
            return encode(self._message() | stop | totals)
        self._emit("message_delta", {"delta": stop} | totals)
        self._emit("message_stop", {})
        return self._flush()

    def ping(self) -> bytes:
        return self.feed([]) + UNOPENED.ping()

    def fail(self, error: ApiError) -> bytes:
        return UNOPENED.fail(error)

    def _begin(self) -> None:
        self.id = f"msg_{secrets.token_hex(16)}"
        # The token counts are not known yet. `message_delta` replaces them.
        unknown = {
            "stop_reason": None,
            "stop_sequence": None,
            "usage": {"input_tokens": 0, "output_tokens": 0},
        }
        self._emit("message_start", {"message": self._message() | unknown})

    def _message(self) -> Json:
        head = {"id": self.id, "type": "message", "role": "assistant"}
        return head | {"model": self._request.model, "content": self._blocks}

    def _write_delta(self, delta: Delta) -> None:
        if delta.thinking:
            self._write("thinking", delta.thinking)
        if delta.details:
            self._sign(delta.details)
        if delta.answer:
            self._answer(delta.answer)

    def _cite(self, delta: Delta) -> None:
        """Start a new block for cited text, and attach its citations."""
        if delta.part is not None and "phase" not in delta.part:
            self._close()
            if "citations" in delta.part:
                blank, self._blank = self._blank, ""
                self._write("text", blank, {"citations": []})
        citations = dig(delta.message_fields, "citations")
        if citations and self._open == "text" and "citations" in self._blocks[-1]:
            self._blocks[-1]["citations"] += citations
            for citation in citations:
                self._emit_delta({"type": "citations_delta", "citation": citation})

    def _answer(self, text: str) -> None:
        if self._open != "text":
            self._blank += text
            if text.isspace():
                return
            text, self._blank = self._blank, ""
        self._write("text", text)

    def _write(self, kind: str, text: str, fields: Json | None = None) -> None:
        if self._open != kind:
            self._start(
                {"type": kind, kind: ""} | ({"signature": ""} if kind == "thinking" else fields or {})
            )
            if self._request.stream and (kind == "text" or self._shows_thinking):
                self._template = _DELTA % (len(self._blocks) - 1) + f'"{kind}_delta","{kind}":'.encode()
        self._text.write(text)
        if self._template and text:
            self._events += (self._template, encode(text), b"}}\n\n")

    def _sign(self, details: list[Json]) -> None:
        if self._open == "thinking":
            self._close(details)
        elif is_sealed(details):
            self._start(
                {"type": "redacted_thinking", "data": self._signatures.sign("", details, shown=False)}
            )
            self._close()

    def _add_calls(self, pieces: list[Json]) -> None:
        for piece in pieces:
            if (call := self._calls.get(piece["index"])) is None:
                call = self._calls[piece["index"]] = Call()
                self._queue.append(call)
            call.add(piece)
        while self._queue and self._queue[0].name:
            self._write_call()
            if len(self._queue) == 1 or not self._is_complete(self._queue[0]):
                break
            self._close()

    def _is_complete(self, call: Call) -> bool:
        """Whether all of the call's arguments have arrived. A tool without parameters often gets none."""
        return call.input.is_complete or (call.input.is_empty and call.name in self._parameterless_tools)

    @cached_property
    def _parameterless_tools(self) -> list[str]:
        functions = (tool["function"] for tool in self._request.fields.get("tools", ()))
        return [one["name"] for one in functions if one["parameters"].get("properties") == {}]

    def _write_call(self) -> None:
        if self._open != "tool_use":
            self._start(self._queue[0].block())
        self._emit_input(self._queue[0].take())

    def _emit_input(self, text: str) -> None:
        if text:
            self._emit_delta({"type": "input_json_delta", "partial_json": text})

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
        elif self._open == "tool_use":
            call = self._queue.popleft()
            if self._request.stream:
                self._emit_input(call.rest(cut=self._finish in _STOP_REASONS))
            else:
                block["input"] = call.input.value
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


def _usage(usage: Usage) -> Json:
    """Anthropic's `input_tokens` excludes the tokens read from or written to the cache."""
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
