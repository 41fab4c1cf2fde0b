"""Decode a Messages reply, streaming or not, to events."""

from typing import Any

import msgspec

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, Summary, Usage
from thinkwire.core.jsontext import dig
from thinkwire.upstreams.http.errors import parse_error
from thinkwire.upstreams.wire import TypedEvents

_CONTEXT_FULL = "model_context_window_exceeded"
_FINISH_REASONS = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    _CONTEXT_FULL: "length",
    "pause_turn": "length",
    "refusal": "content_filter",
}
_FAILED = "schema_enforcement_failed"


class _Piece(msgspec.Struct, gc=False):
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""
    citation: Json | None = None


class _Event(msgspec.Struct, gc=False):
    """The fields of a token's event. Any other event is decoded a second time, to dicts."""

    type: str = ""
    index: int = 0
    delta: _Piece | None = None


_decode = msgspec.json.Decoder(_Event).decode


class MessagesDecoder(TypedEvents):
    """Decodes one reply. `label` is added to its details, and dropped thinking is noted in `adapted`."""

    def __init__(self, label: Json, adapted: set[str]) -> None:
        self._label, self._adapted = label, adapted
        self._chars = 0
        # Whether the last block of text had citations.
        self._cited = False
        self._finished = self._context_is_full = False
        self._usage: Json = {}
        # The open thinking block.
        self._thinking: list[str] = []
        self._signature = ""
        # By block index: each call's own index, and the input of a call that has streamed none.
        self._calls: dict[int, int] = {}
        self._unsent: dict[int, Json] = {}

    def _event(self, data: bytes, out: list[Delta]) -> None:
        # Decoding as text rejects invalid UTF-8, which msgspec would skip in a key.
        event = _decode(data.decode())
        if event.type == "content_block_delta" and event.delta:
            self._piece(event.index, event.delta, out)
            return
        body = msgspec.json.decode(data)
        if event.type == "message_start":
            self._start(body["message"], out)
        elif event.type == "content_block_start":
            self._open(event.index, body["content_block"], out)
        elif event.type == "content_block_stop":
            self._close(event.index, out)
        elif event.type == "message_delta":
            self._count(body.get("usage"))
            if body["delta"].get("stop_reason"):
                self._finish(body["delta"], out)
        elif event.type == "message_stop":
            self.done = True
        elif body.get("error") or not event.type:
            raise parse_error(body)

    def body(self, reply: Any, out: list[Delta]) -> None:
        if reply.get("error"):
            raise parse_error(reply)
        self._start(reply, out)
        for index, block in enumerate(reply["content"]):
            self._open(index, block, out)
            self._close(index, out)
        self._finish(reply, out)
        self.done = True

    def end(self, out: list[Delta]) -> bool:
        if self.done and not self._finished:
            self._finish({}, out)
        return self._finished

    def summary(self) -> Summary:
        if not self._usage:
            return Summary()
        counts = self._usage
        read, written = (counts.get(f"cache_{kind}_input_tokens", 0) for kind in ("read", "creation"))
        prompt = counts.get("input_tokens", 0) + read + written
        cache = {"cached_tokens": read, "cache_write_tokens": written}
        if written_1h := counts.get("ephemeral_1h_input_tokens"):
            cache["cache_write_1h_tokens"] = written_1h
        usage = Usage(
            prompt=prompt,
            completion=counts.get("output_tokens", 0),
            reasoning=counts.get("thinking_tokens"),
            fields={"prompt_tokens_details": cache},
        )
        # Until the finish, `output_tokens` is only the first event's count.
        return Summary(
            usage=usage if self._finished else None,
            prompt_tokens=prompt,
            context_is_full=self._context_is_full,
        )

    def _start(self, message: Json, out: list[Delta]) -> None:
        self._count(message.get("usage"))
        if any(dig(one, "type") == "thinking_dropped" for one in message.get("input_transformations") or ()):
            self._adapted.add("reasoning_details")
        out.append(Delta(reply_fields={"id": message.get("id")}))

    def _count(self, usage: Json | None) -> None:
        counts = (
            (usage or {}) | (dig(usage, "output_tokens_details") or {}) | (dig(usage, "cache_creation") or {})
        )
        self._usage |= {key: value for key, value in counts.items() if type(value) is int}

    def _open(self, index: int, block: Json, out: list[Delta]) -> None:
        kind = msgspec.convert(block["type"], str)
        if kind == "text":
            citations = msgspec.convert(block.get("citations"), list[Json] | None)
            if citations is not None or self._cited:
                out.append(Delta(part={} if citations is None else {"citations": []}))
            self._cited = citations is not None
            out += (Delta(message_fields={"citations": [one]}) for one in citations or ())
        if kind in ("text", "thinking"):
            given = {key: value for key, value in block.items() if value is not None}
            self._piece(index, msgspec.convert(given, _Piece), out)
        elif kind == "redacted_thinking":
            out.append(self._detail({"type": "reasoning.encrypted", "data": block["data"]}))
        elif kind == "tool_use":
            self._calls[index] = at = len(self._calls)
            self._unsent[index] = block.get("input") or {}
            function = {"name": block["name"], "arguments": ""}
            out.append(
                Delta(calls=[{"index": at, "id": block["id"], "type": "function", "function": function}])
            )

    def _piece(self, index: int, piece: _Piece, out: list[Delta]) -> None:
        if piece.thinking:
            self._thinking.append(piece.thinking)
            out.append(Delta(0, piece.thinking))
        elif piece.text:
            self._chars += len(piece.text)
            out.append(Delta(0, "", piece.text))
        elif piece.citation:
            out.append(Delta(message_fields={"citations": [piece.citation]}))
        elif piece.partial_json and index in self._calls:  # A tool that the server runs has input too.
            self._unsent.pop(index, None)
            function = {"arguments": piece.partial_json}
            out.append(Delta(calls=[{"index": self._calls[index], "function": function}]))
        if piece.signature:
            self._signature += piece.signature

    def _close(self, index: int, out: list[Delta]) -> None:
        if index in self._unsent:
            self._piece(index, _Piece(partial_json=msgspec.json.encode(self._unsent[index]).decode()), out)
        if self._signature:
            signed = {"type": "reasoning.text", "text": "".join(self._thinking), "signature": self._signature}
            out.append(self._detail(signed))
        self._thinking, self._signature = [], ""

    def _detail(self, block: Json) -> Delta:
        position = {"after": [self._chars, len(self._calls)]} if self._chars or self._calls else {}
        return Delta(details=[block | self._label | position])

    def _finish(self, ending: Json, out: list[Delta]) -> None:
        reason = ending.get("stop_reason")
        if reason == _FAILED:
            raise ApiError(502, f"The upstream gave up on the reply ({reason}).", code="upstream_cut")
        if self._finished:
            return
        self._finished, self._context_is_full = True, reason == _CONTEXT_FULL
        last = Delta(finish=_FINISH_REASONS.get(reason or "", "tool_calls" if self._calls else "stop"))
        if matched := ending.get("stop_sequence"):
            last.choice_fields = {"stop_reason": matched}
        if explanation := dig(ending, "stop_details.explanation"):
            last.message_fields = {"refusal": explanation}
        out.append(last)
