"""Encode events as a Responses reply, streaming or not."""

import secrets
import time
from collections.abc import Callable

from msgspec.json import encode

from thinkwire.apis.api import COMMENT, Unopened
from thinkwire.apis.chat.errors import error_body
from thinkwire.apis.responses.decode import DecodedRequest
from thinkwire.apis.responses.events import Events
from thinkwire.apis.responses.output import (
    ANSWER,
    OPEN_THINKING,
    REFUSAL,
    SUMMARY,
    THINKING,
    Form,
    Item,
    Output,
    Text,
    start_call,
)
from thinkwire.apis.summary import thinkwire_field
from thinkwire.core.errors import CONTEXT_LENGTH_EXCEEDED, ApiError
from thinkwire.core.events import PART_GAP, Delta, Json, Summary, Usage
from thinkwire.core.jsontext import dig
from thinkwire.reasoning.carry.history import Carried

_INCOMPLETE_REASONS = {"length": "max_output_tokens", "content_filter": "content_filter"}
# A response's `error.code` is an enum, so only the `error` event has the exact code. OpenAI makes an
# exception for context overflow, and Codex compacts when it sees that code.
_CODES = {400: "invalid_prompt", 429: "rate_limit_exceeded"}
_TIERS = ("flex", "scale", "priority")
_DONE = b"data: [DONE]\n\n"


def _error_fields(error: ApiError) -> Json:
    """OpenAI's schema has the error's fields at the top. Its SDKs and Open Responses want them nested."""
    return {"code": error.code, "message": error.message, "param": error.param} | error_body(error)


def _error_event(error: ApiError) -> bytes:
    events = Events(streamed=True)
    # A WebSocket client ignores an error that has no status, and waits on.
    events.write("error", _error_fields(error) | {"status": error.status})
    return events.take()


# OpenAI reports a full context in the stream, and only the newest Codex also takes it from an HTTP error.
UNOPENED = Unopened(lambda: COMMENT, _error_event, ("context_overflow",))


class ResponseEncoder:
    """Encodes one response, with its thinking as `encrypted_content` if the client has to keep it."""

    def __init__(self, decoded: DecodedRequest, seal: Callable[[Carried], str]) -> None:
        self.id: str | None = None
        self._decoded = decoded
        self._seal = seal
        raw = OPEN_THINKING if decoded.open_responses else THINKING
        self._thinking = SUMMARY if decoded.echo["reasoning"]["summary"] else raw
        self._events = Events(streamed=decoded.request.stream)
        response_id = f"resp_{secrets.token_hex(16)}"
        self._output = Output(response_id, self._events)
        self._text: Text | None = None
        # Calls stay open to the end, since an upstream may interleave their pieces.
        self._calls: dict[int, Item] = {}
        self._awaiting_name: dict[int, list[Json]] = {}
        self._finish = ""
        # The `phase` field for the next message item.
        self._phase: Json = {}
        self.response: Json = {
            "id": response_id,
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            **dict.fromkeys(("completed_at", "error", "incomplete_details", "usage")),
            "output": self._output.items,
            **decoded.echo,
        }

    def feed(self, deltas: list[Delta]) -> bytes:
        if self.id is None:
            self._begin()
        for delta in deltas:
            if delta.thinking:
                text = self._text
                if text is None or text.form is not self._thinking:
                    text = self._text_item(self._thinking)
                text.add(delta.thinking)
            if delta.details:
                self._add_details(delta.details)
            if delta.answer:
                answer = delta.answer.removeprefix(PART_GAP) if self._phase else delta.answer
                self._text_item(ANSWER).add(answer)
            if delta.part and "phase" in delta.part:
                self._end_text()
                self._phase = delta.part
            if delta.message_fields and (refusal := delta.message_fields.get("refusal")):
                self._text_item(REFUSAL).add(str(refusal))
            for piece in delta.calls or ():
                self._add_call(piece)
            if delta.finish:
                self._finish = delta.finish
                if (tier := dig(delta.reply_fields, "service_tier")) in _TIERS:
                    self.response["service_tier"] = tier
        return self._events.take()

    def complete(self, summary: Summary) -> None:
        """Give `response` its final content, so that it can be stored before `finish` sends it."""
        if self.id is None:
            self._begin()
        reason = _INCOMPLETE_REASONS.get(self._finish)
        status = "incomplete" if reason else "completed"
        last = self._output.items[-1] if self._output.items else None
        for call in self._calls.values():
            # Calls may be interleaved, so the truncated one need not be the last.
            call.end(status if reason and (call.fields is last or call.is_unfinished) else "completed")
        self._end_text(status)
        self.response |= {
            "status": status,
            "completed_at": None if reason else int(time.time()),
            "incomplete_details": {"reason": reason} if reason else None,
            "usage": _usage(summary.usage) if summary.usage else None,
        } | thinkwire_field(summary)

    def finish(self, summary: Summary) -> bytes:
        if self.response["status"] == "in_progress":
            self.complete(summary)
        if not self._decoded.request.stream:
            return encode(self.response)
        self._events.write(f"response.{self.response['status']}", {"response": self.response})
        return self._events.take() + _DONE

    def ping(self) -> bytes:
        """A real event, since Codex's idle timer ignores comments.

        An open item gets an empty delta. `response.in_progress` would make SDKs discard the text that they
        have collected for it.
        """
        if self.id is None:
            self._begin()
        elif not any(item.ping() for item in (self._text, *self._calls.values()) if item):
            self._events.write("response.in_progress", {"response": self.response})
        return self._events.take()

    def fail(self, error: ApiError) -> bytes:
        if self.id is None:
            self._begin()
        self._events.write("error", _error_fields(error))
        code = (
            error.code if error.code == CONTEXT_LENGTH_EXCEEDED else _CODES.get(error.status, "server_error")
        )
        # Open items are left out, or a client would run a truncated call.
        self.response |= {
            "status": "failed",
            "error": {"code": code, "message": error.message},
            "output": [item for item in self._output.items if item["status"] == "completed"],
        }
        self._events.write("response.failed", {"response": self.response})
        return self._events.take()

    def _begin(self) -> None:
        self.id = self.response["id"]
        self._events.write("response.created", {"response": self.response})
        self._events.write("response.in_progress", {"response": self.response})

    def _text_item(self, form: Form) -> Text:
        if self._text is None or self._text.form is not form:
            self._end_text()
            self._text = Text(self._output, form, self._phase if form is ANSWER else {})
            self._phase = {} if form is ANSWER else self._phase
        return self._text

    def _end_text(self, status: str = "completed") -> None:
        text, self._text = self._text, None
        if text:
            if text.form is self._thinking and self._decoded.wants_sealed:
                text.fields["encrypted_content"] = self._seal(Carried(text.text))
            text.end(status)

    def _add_details(self, details: list[Json]) -> None:
        """End the thinking item with its signed details.

        They go in `encrypted_content` even if the client did not ask for it, since no other field can hold
        them.
        """
        item: Item
        if self._text and self._text.form is self._thinking:
            item, self._text = self._text, None
        else:
            self._end_text()
            item = Item(self._output, {"type": "reasoning", "summary": []})
        item.fields["encrypted_content"] = self._seal(Carried(item.text, details))
        item.end("completed")

    def _add_call(self, piece: Json) -> None:
        index, pieces = piece["index"], [piece]
        if index not in self._calls:
            pieces = self._awaiting_name.setdefault(index, [])
            pieces.append(piece)
            if not (name := dig(piece, "function.name")):
                return
            self._end_text()
            origin = self._decoded.tools.origin(str(name))
            self._calls[index] = start_call(self._output, pieces[0]["id"], origin)
        for one in pieces:
            if arguments := dig(one, "function.arguments"):
                self._calls[index].add(arguments if type(arguments) is str else encode(arguments).decode())


def _usage(usage: Usage) -> Json:
    cache = {
        key: dig(usage.fields, f"prompt_tokens_details.{key}")
        for key in ("cached_tokens", "cache_write_tokens")
    }
    return {
        "input_tokens": usage.prompt,
        "input_tokens_details": {key: count if type(count) is int else 0 for key, count in cache.items()},
        "output_tokens": usage.completion,
        "output_tokens_details": {"reasoning_tokens": usage.reasoning or 0},
        "total_tokens": usage.prompt + usage.completion,
    }
