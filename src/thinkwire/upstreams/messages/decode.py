"""An upstream's Messages events, or its whole message, as events."""

from typing import Any

import msgspec

from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, Summary, Usage
from thinkwire.core.jsontext import dig
from thinkwire.profiles.dialect import Dialect
from thinkwire.upstreams.http.errors import reported
from thinkwire.upstreams.wire import TypedEvents

_FINISHES = {
    "tool_use": "tool_calls",
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "content_filter",
}
_FAILED = "schema_enforcement_failed"


class _Piece(msgspec.Struct, gc=False):
    text: str = ""
    thinking: str = ""
    signature: str = ""
    partial_json: str = ""


class _Event(msgspec.Struct, gc=False):
    """All that the event of one token holds. Any other event is decoded again, whole."""

    type: str = ""
    index: int = 0
    delta: _Piece | None = None


_decode = msgspec.json.Decoder(_Event).decode


class MessagesDecoder(TypedEvents):
    """Reads one reply."""

    def __init__(self, dialect: Dialect) -> None:
        self._label = {"format": dialect.verifies[0]} if dialect.verifies else {}
        self._finished = False
        self._usage: Json = {}
        # The open thinking block.
        self._thinking: list[str] = []
        self._signature = ""
        # By the index of its block: each call's own index, and the input of one that has streamed none.
        self._calls: dict[int, int] = {}
        self._unsent: dict[int, Json] = {}

    def _event(self, data: bytes, out: list[Delta]) -> None:
        event = _decode(data.decode())  # In bytes, a damaged name would pass as an unknown field.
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
            raise reported(body)

    def whole(self, reply: Any, out: list[Delta]) -> None:
        if reply.get("error"):
            raise reported(reply)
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
        usage = Usage(
            prompt=prompt,
            completion=counts.get("output_tokens", 0),
            reasoning=counts.get("thinking_tokens"),
            fields={"prompt_tokens_details": {"cached_tokens": read, "cache_write_tokens": written}},
        )
        # Until the finish, `output_tokens` is only what the first event said.
        return Summary(usage=usage if self._finished else None, prompt_tokens=prompt)

    def _start(self, message: Json, out: list[Delta]) -> None:
        self._count(message.get("usage"))
        out.append(Delta(reply_fields={"id": message.get("id")}))

    def _count(self, usage: Json | None) -> None:
        counts = (usage or {}) | (dig(usage, "output_tokens_details") or {})
        self._usage |= {key: value for key, value in counts.items() if type(value) is int}

    def _open(self, index: int, block: Json, out: list[Delta]) -> None:
        kind = msgspec.convert(block["type"], str)
        if kind in ("text", "thinking"):
            given = {key: value for key, value in block.items() if value is not None}
            self._piece(index, msgspec.convert(given, _Piece), out)
        elif kind == "redacted_thinking":
            out.append(Delta(details=[{"type": "reasoning.encrypted", "data": block["data"]} | self._label]))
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
            out.append(Delta(0, "", piece.text))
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
            out.append(Delta(details=[signed | self._label]))
        self._thinking, self._signature = [], ""

    def _finish(self, ending: Json, out: list[Delta]) -> None:
        reason = ending.get("stop_reason")
        if reason == _FAILED:
            raise ApiError(502, f"The upstream gave up on the reply ({reason}).", code="upstream_cut")
        if self._finished:
            return
        self._finished = True
        last = Delta(finish=_FINISHES.get(reason or "", "tool_calls" if self._calls else "stop"))
        if matched := ending.get("stop_sequence"):
            last.choice_fields = {"stop_reason": matched}
        if explanation := dig(ending, "stop_details.explanation"):
            last.message_fields = {"refusal": explanation}
        out.append(last)
