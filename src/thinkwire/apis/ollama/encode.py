"""Events as a reply of Ollama's /api/chat or /api/generate: lines of JSON, or one object."""

import secrets
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.json import encode

from thinkwire.apis.ollama.errors import error_body
from thinkwire.apis.summary import thinkwire_field
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json, Summary, Usage
from thinkwire.core.fold import Choice, Fold
from thinkwire.core.jsontext import dig
from thinkwire.reasoning.request.calls import arguments_of, has_broken_arguments

STREAM_TYPE = "application/x-ndjson"
_NANOSECONDS = 10**9

# Places the thinking, the answer and the calls in the fields that one route uses.
Shape = Callable[[str, str, list[Json]], Json]


def as_message(thinking: str, answer: str, calls: list[Json]) -> Json:
    message: Json = {"role": "assistant", "content": answer}
    if thinking:
        message["thinking"] = thinking
    if calls:
        message["tool_calls"] = calls
    return {"message": message}


def as_response(thinking: str, answer: str, calls: list[Json]) -> Json:
    return {"response": answer, "thinking": thinking} if thinking else {"response": answer}


class OllamaEncoder:
    """Writes one reply. `elapsed` gives the seconds since its request came."""

    id: str | None = None

    def __init__(self, model: str, shape: Shape, elapsed: Callable[[], float], *, stream: bool) -> None:
        self._model, self._shape, self._elapsed, self._stream = model, shape, elapsed, stream
        self._calls = Fold()
        self._collected, self._logprobs = Choice(), list[Json]()
        self._thought = self._answered = False
        self._first_token: float | None = None

    def feed(self, deltas: list[Delta]) -> bytes:
        lines = []
        for delta in deltas:
            if delta.calls or delta.finish:
                self._calls.add_output([Delta(calls=delta.calls, finish=delta.finish)])
            thinking, answer = self._texts(delta)
            logprobs = dig(delta.choice_fields, "logprobs.content") if delta.choice_fields else None
            if not self._stream:
                self._collected.thinking.append(thinking)
                self._collected.answer.append(answer)
                self._logprobs += logprobs or ()
                continue
            if self._first_token is None and (delta.thinking or delta.answer or delta.calls or delta.tokens):
                self._first_token = self._elapsed()
            if thinking or answer or logprobs:
                lines.append(self._line(thinking, answer, more={"logprobs": logprobs} if logprobs else None))
        return b"".join(lines)

    def finish(self, summary: Summary) -> bytes:
        ended = self._calls.choices.get(0) or Choice()
        reason = "stop" if ended.finish in (None, "tool_calls") else ended.finish
        # Drop a call that the token limit truncated, or the client would run it with partial arguments.
        complete = (
            one for one in ended.calls.values() if reason != "length" or not has_broken_arguments(one)
        )
        calls = [_call(index, call) for index, call in enumerate(complete)]
        last = {"done": True, "done_reason": reason} | self._metrics(summary)
        if self._stream:
            # As in Ollama, each call is sent complete, before the last line.
            return (self._line(calls=calls) if calls else b"") + self._line(more=last)
        last |= {"logprobs": self._logprobs} if self._logprobs else {}
        return self._line("".join(self._collected.thinking), "".join(self._collected.answer), calls, last)

    def ping(self) -> bytes:
        """An empty chunk. A blank line would not do, since clients parse every line as JSON."""
        return self._line()

    def fail(self, error: ApiError) -> bytes:
        return _as_line(error_body(error))

    def empty_reply(self, reason: str) -> bytes:
        """The reply to a request with no prompt, which in Ollama only loads or unloads the model."""
        return self._line(more={"done": True, "done_reason": reason})

    def _texts(self, delta: Delta) -> tuple[str, str]:
        """Ollama drops the whitespace that follows either marker, and its clients count on that."""
        thinking, answer = delta.thinking, delta.answer
        if delta.message_fields and not answer:
            answer = delta.message_fields.get("refusal") or ""
        if not self._thought:
            self._thought = bool(thinking := thinking.lstrip())
        if not self._answered:
            self._answered = bool(answer := answer.lstrip() if self._thought else answer)
        return thinking, answer

    def _line(
        self, thinking: str = "", answer: str = "", calls: list[Json] | None = None, more: Json | None = None
    ) -> bytes:
        line = {"model": self._model, "created_at": datetime.now(UTC)}
        line |= self._shape(thinking, answer, calls or []) | {"done": False} | (more or {})
        return _as_line(line)

    def _metrics(self, summary: Summary) -> Json:
        usage, total, waited = summary.usage or Usage(), self._elapsed(), self._first_token or 0
        extension = thinkwire_field(summary)
        if summary.thought:
            extension["thinkwire"]["reasoning_tokens"] = summary.thought.tokens
        return {
            "total_duration": round(total * _NANOSECONDS),
            "load_duration": 0,
            "prompt_eval_count": usage.prompt,
            "prompt_eval_duration": round(waited * _NANOSECONDS),
            "eval_count": usage.completion,
            "eval_duration": round((total - waited) * _NANOSECONDS),
        } | extension


def _as_line(value: Json) -> bytes:
    """Encode one line. Unicode line separators are escaped, since Ollama's Python package splits on them."""
    if not (data := encode(value)).isascii():
        for separator in "\x85\u2028\u2029":
            data = data.replace(separator.encode(), b"\\u%04x" % ord(separator))
    return data + b"\n"


def _call(index: int, call: Json) -> Json:
    function = call.get("function") or {}
    converted = {"index": index, "name": function.get("name") or "", "arguments": arguments_of(function)}
    return {"id": call.get("id") or f"call_{secrets.token_hex(12)}", "function": converted}
