"""Decode a Responses reply, streaming or not, to events."""

from typing import Any

import msgspec

from thinkwire.core.errors import ApiError
from thinkwire.core.events import PART_GAP, Delta, Json, Summary, Usage
from thinkwire.core.jsontext import dig
from thinkwire.upstreams.http.errors import parse_error
from thinkwire.upstreams.reshape import pick_present
from thinkwire.upstreams.wire import TypedEvents

# Maps each delta event to the kind of text that it holds, named as its content part is.
_DELTA_EVENTS = {
    "response.output_text.delta": "output_text",
    "response.reasoning_text.delta": "reasoning_text",
    "response.reasoning.delta": "reasoning_text",
    "response.reasoning_summary_text.delta": "summary_text",
    "response.refusal.delta": "refusal",
    "response.function_call_arguments.delta": "call",
    "response.custom_tool_call_input.delta": "call",
}
# For each item that is a call: chat's name for its type, and the field that the model writes.
_CALLS = {"function_call": ("function", "arguments"), "custom_tool_call": ("custom", "input")}
_FINAL_EVENTS = ("response.completed", "response.incomplete", "response.failed")


class _Event(msgspec.Struct, gc=False):
    """The fields of a token's event. Any other event is decoded a second time, to dicts."""

    type: str = ""
    delta: Any = None
    item_id: str | None = None


class _Call(msgspec.Struct):
    index: int
    kind: str
    field: str
    written: bool = False

    def piece(self, text: str) -> Delta:
        self.written = True
        return Delta(calls=[{"index": self.index, self.kind: {self.field: text}}])


_decode = msgspec.json.Decoder(_Event).decode


class ResponsesDecoder(TypedEvents):
    """Decodes one reply. `label` is added to its details. With `wants_json`, commentary is thinking."""

    def __init__(self, label: Json, *, wants_json: bool) -> None:
        self._label, self._wants_json = label, wants_json
        # Whether a message is open, whether its text counts as thinking, and whether the answer began.
        self._in_message = self._as_thinking = self._answered = False
        self._separator = ""
        self._finished = False
        self._usage: Usage | None = None
        # The kinds of text that were streamed, and so must not be read again from the finished item.
        self._streamed: set[str] = set()
        # Which of the reasoning text and its summary is used as the thinking: the first to arrive.
        self._thinking_kind = ""
        self._gap = ""
        self._calls: dict[str, _Call] = {}
        self._by_item: dict[str | None, _Call] = {}

    def _event(self, data: bytes, out: list[Delta]) -> None:
        # Decoding as text rejects invalid UTF-8, which msgspec would skip in a key.
        event = _decode(data.decode())
        if kind := _DELTA_EVENTS.get(event.type):
            if kind != "call":
                self._streamed.add(kind)
                self._text(kind, event.delta, out)
            elif event.delta:
                out.append((self._by_item.get(event.item_id) or self._by_item[None]).piece(event.delta))
            return
        body = msgspec.json.decode(data)
        if event.type == "response.created":
            self._start(body["response"], out)
        elif event.type == "response.output_item.added" and body["item"]["type"] in _CALLS:
            self._call(body["item"], out)
        elif event.type == "response.output_item.added" and body["item"]["type"] == "message":
            self._open_message(body["item"], out)
        elif event.type == "response.reasoning_summary_part.added":
            self._new_paragraph()
        elif event.type == "response.output_item.done":
            self._item(body["item"], out)
        elif event.type in _FINAL_EVENTS:
            self._finish(body["response"], out)
        elif event.type in ("error", ""):
            raise parse_error(
                {key: value for key, value in body.items() if key not in ("type", "sequence_number")}
            )

    def body(self, reply: Any, out: list[Delta]) -> None:
        if reply.get("error"):
            raise parse_error(reply)
        self._start(reply, out)
        for item in reply["output"]:
            self._item(item, out)
        self._finish(reply, out)

    def end(self, out: list[Delta]) -> bool:
        return self._finished

    def summary(self) -> Summary:
        return Summary(usage=self._usage)

    def _start(self, response: Json, out: list[Delta]) -> None:
        out.append(Delta(reply_fields={"id": response.get("id"), "created": response.get("created_at")}))

    def _text(self, kind: str, text: str, out: list[Delta]) -> None:
        if type(text) is not str:
            raise TypeError("a piece of text has the wrong type")
        if not text:
            return
        if kind == "output_text":
            text, self._separator = self._separator + text, ""
            self._answered = self._answered or not self._as_thinking
            out.append(Delta(0, text) if self._as_thinking else Delta(0, "", text))
        elif kind == "refusal":
            out.append(Delta(message_fields={"refusal": text}))
        elif kind == (self._thinking_kind or kind):
            out.append(Delta(0, self._gap + text))
            self._thinking_kind, self._gap = kind, ""

    def _open_message(self, item: Json, out: list[Delta]) -> None:
        phase = msgspec.convert(item.get("phase"), str | None)
        after_thinking = bool(self._thinking_kind or self._as_thinking)
        self._in_message, self._as_thinking = True, self._wants_json and phase == "commentary"
        if phase:
            self._separator = PART_GAP if (after_thinking if self._as_thinking else self._answered) else ""
            out += [] if self._as_thinking else [Delta(part={"phase": phase})]

    def _new_paragraph(self) -> None:
        self._gap = "\n\n" if self._thinking_kind == "summary_text" else ""

    def _call(self, item: Json, out: list[Delta]) -> _Call:
        call_id = item["call_id"]
        if call_id not in self._calls:
            self._calls[call_id] = call = _Call(len(self._calls), *_CALLS[item["type"]])
            self._by_item[item.get("id")] = self._by_item[None] = call
            named = {"name": item["name"], call.field: ""}
            out.append(
                Delta(calls=[{"index": call.index, "id": call_id, "type": call.kind, call.kind: named}])
            )
        return self._calls[call_id]

    def _item(self, item: Json, out: list[Delta]) -> None:
        if item["type"] in _CALLS:
            call = self._call(item, out)
            if not call.written and item[call.field]:
                out.append(call.piece(item[call.field]))
        if msgspec.convert(item["type"], str) not in ("message", "reasoning"):
            return
        if item["type"] == "message" and not self._in_message:
            self._open_message(item, out)
        self._in_message = False
        summary = item.get("summary") or []
        for part in (*(item.get("content") or ()), *summary):
            kind = msgspec.convert(part["type"], str)
            if kind in _DELTA_EVENTS.values() and kind not in self._streamed:
                self._new_paragraph()
                self._text(kind, part["refusal" if kind == "refusal" else "text"], out)
        if sealed := item.get("encrypted_content"):
            details = [{"type": "reasoning.summary", "summary": part["text"]} for part in summary]
            details.append({"type": "reasoning.encrypted", "data": sealed, "id": item.get("id")})
            out.append(Delta(details=[detail | self._label for detail in details]))

    def _finish(self, response: Json, out: list[Delta]) -> None:
        status = response.get("status")
        if response.get("error"):
            raise parse_error(response)
        if status not in (None, "completed", "incomplete"):
            raise ApiError(502, f"The upstream gave up on the reply ({status}).", code="upstream_cut")
        finish = "tool_calls" if self._calls else "stop"
        if status == "incomplete":
            filtered = dig(response, "incomplete_details.reason") == "content_filter"
            finish = "content_filter" if filtered else "length"
        if usage := response.get("usage"):
            cached = usage.get("input_tokens_details")
            self._usage = Usage(
                prompt=int(usage["input_tokens"]),
                completion=int(usage["output_tokens"]),
                reasoning=int(dig(usage, "output_tokens_details.reasoning_tokens") or 0) or None,
                fields={"prompt_tokens_details": cached} if cached else {},
            )
        out.append(Delta(finish=finish, reply_fields=pick_present(response, "service_tier") or None))
        self.done = self._finished = True
