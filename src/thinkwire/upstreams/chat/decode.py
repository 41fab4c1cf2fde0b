"""Decode a Chat Completions reply, streaming or not, to events."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec

from thinkwire.core.errors import ApiError, context_overflow
from thinkwire.core.events import Delta, Json, Summary, Usage
from thinkwire.core.jsontext import dig
from thinkwire.profiles.dialect import Dialect
from thinkwire.reasoning.carry.history import details_text, split_parts, text_of
from thinkwire.upstreams.chat.accounting import TokenReader
from thinkwire.upstreams.chat.calls import Calls
from thinkwire.upstreams.chat.fast_path import decode_text_chunk
from thinkwire.upstreams.chat.shapes import Details, Increments
from thinkwire.upstreams.chat.usage import read_usage
from thinkwire.upstreams.http.errors import parse_error

_CONTEXT_FULL = ("model_context_window_exceeded", "model_length")
_FINISH_REASONS = {
    "eos": "stop",
    "eos_token": "stop",
    "end_turn": "stop",
    "stop_sequence": "stop",
    "max_tokens": "length",
    **dict.fromkeys(_CONTEXT_FULL, "length"),
    "sensitive": "content_filter",
}
_FAILED_FINISHES = frozenset({"abort", "error", "network_error", "insufficient_system_resource"})


class ChatDecoder:
    """Decodes one reply. `tokens` reads the engine's token counts from it."""

    def __init__(
        self, dialect: Dialect, tokens: TokenReader | None, *, keep_running_usage: bool = False
    ) -> None:
        self.done = False
        self._dialect = dialect
        self._tokens = tokens
        self._keep_running_usage = keep_running_usage
        self._hides_ids = bool(tokens and tokens.hides_ids)
        self._allows_fast_path = (tokens is None or tokens.allows_fast_path) and not dialect.cumulative
        # The running choices whose next chunks may take the fast path.
        self._fast_choices: set[int] = set()
        self._calls: defaultdict[int, Calls] = defaultdict(Calls)
        self._details: defaultdict[int, Details] = defaultdict(Details)
        self._increments: defaultdict[tuple[int, str], Increments] = defaultdict(Increments)
        self._finished: dict[int, bool] = {}
        self._last_finished: int | None = None
        self._wrote = self._context_is_full = False
        self._usage: Usage | None = None
        # The fields of chunks that had no choice, until a delta or the summary can carry them.
        self._pending_fields: Json = {}

    def events(self, events: Iterable[bytes], out: list[Delta]) -> None:
        for data in events:
            if self._fast_choices:
                try:
                    (choice,) = (chunk := decode_text_chunk(data)).choices
                except msgspec.DecodeError:
                    pass
                else:
                    message, ids = choice.delta, choice.token_ids
                    if choice.index in self._fast_choices and (ids is None or self._hides_ids):
                        thinking = message.reasoning_content or message.reasoning or ""
                        delta = Delta(
                            choice.index, thinking, message.content or "", len(ids) if ids else None, ids
                        )
                        if (chunk.timings is None and choice.logprobs is None) or (
                            self._tokens and self._tokens.read_fast(delta, chunk.timings, choice.logprobs)
                        ):
                            out.append(delta)
                            continue
            if data[:6] == b"[DONE]":
                self.done = True
                return
            self.chunk(msgspec.json.decode(self._tokens.trim(data) if self._tokens else data), out)

    def chunk(self, chunk: Any, out: list[Delta]) -> None:
        if chunk.get("error") or chunk.get("object") == "error":
            raise parse_error(chunk)
        for path in self._dialect.usage_at:
            self._read_usage(dig(chunk, path))
        choices = chunk.pop("choices", None)
        if "usage" in chunk:
            self._read_usage(chunk["usage"] if choices and self._keep_running_usage else chunk.pop("usage"))
        if not choices:
            self._without_choice(chunk, out)
            return
        if self._pending_fields:
            chunk, self._pending_fields = self._pending_fields | chunk, {}
        for choice in choices:
            self._choice(chunk, choice, out)
        if self._tokens:
            self._tokens.hide(chunk, last="message" in choices[0])

    def body(self, reply: Any, out: list[Delta]) -> None:
        if not reply.get("choices") and not reply.get("error"):
            raise ValueError("it has no choices")
        for position, choice in enumerate(reply.get("choices") or ()):
            choice.setdefault("index", position)
            choice["delta"] = message = choice["message"]
            for index, call in enumerate(message.get("tool_calls") or ()):
                call["index"] = index
        self.done = True
        self.chunk(reply, out)
        for delta in out:
            (delta.choice_fields or {}).pop("message", None)

    def end(self, out: list[Delta]) -> bool:
        if not self.done:
            return bool(self._finished) and all(self._finished.values())
        for index, finished in (self._finished or {0: False}).items():
            if not finished:
                finish = "tool_calls" if index in self._calls else "stop"
                out.append(Delta(index, finish=finish, details=self._take_details(index)))
        return True

    def summary(self) -> Summary:
        prompt = self._tokens.prompt if self._tokens else None
        return Summary(
            usage=self._usage,
            prompt_tokens=prompt,
            reply_fields=self._pending_fields,
            context_is_full=self._context_is_full,
        )

    def _choice(self, chunk: Json, choice: Json, out: list[Delta]) -> None:
        index = choice.get("index") or 0
        message = choice.pop("delta", None) or {}
        # The completions route, which can continue a turn, has `text`.
        answer = message.pop("content", None) or choice.pop("text", None) or ""
        thinking = message.pop("reasoning", None) or ""
        if message:
            thinking = message.pop("reasoning_content", None) or thinking
        if type(answer) is list:
            inner, parts = split_parts(msgspec.convert(answer, list[Json]))
            thinking, answer = thinking or inner, text_of(parts)
            if others := [part for part in parts if dig(part, "type") != "text"]:
                message["content_parts"] = others
        if type(answer) is not str or type(thinking) is not str or type(index) is not int:
            raise TypeError("a choice's index or text has the wrong type")
        delta = Delta(index, thinking, answer, reply_fields=chunk, choice_fields=choice)
        if self._dialect.cumulative:
            delta.thinking = self._increments[index, "thinking"](thinking)
            delta.answer = self._increments[index, "answer"](answer)
        if message:
            self._rest_of_message(delta, message, had_thinking=bool(thinking))
        if (delta.thinking or delta.answer) and self._finished.get(index):
            raise ValueError("it has text after its finish reason")
        if self._details and (delta.answer or delta.calls) and self._details[index].sealed:
            delta.details = self._take_details(index)
        if choice.get("logprobs"):
            _check_logprobs(choice["logprobs"])
        if self._tokens:
            self._tokens.read(delta, chunk, choice)
        self._wrote = self._wrote or bool(thinking or answer or delta.calls)
        if choice.get("finish_reason") in _CONTEXT_FULL:
            self._context_is_full = True
            if not self._wrote:  # Raised before the finish is passed on, so that the error has its status.
                raise context_overflow(f"The upstream ended the reply with {choice['finish_reason']}.")
        out.append(delta)
        if finish := choice.pop("finish_reason", None):
            if finish in _FAILED_FINISHES or type(finish) is not str:
                failure = choice.pop("error", None) or f"The upstream gave up on the reply ({finish})."
                raise ApiError(502, parse_error(failure).message, code="upstream_cut")
            if not self._finished.get(index):
                delta.finish = _FINISH_REASONS.get(finish, finish)
                delta.details = delta.details or self._take_details(index)
            self._finished[index], self._last_finished = True, index
        elif index not in self._finished:
            self._finished[index] = False
        if self._allows_fast_path and self._wrote and not (self._finished[index] or index in self._details):
            self._fast_choices.add(index)
        else:
            self._fast_choices.discard(index)

    def _take_details(self, index: int) -> list[Json] | None:
        return self._details.pop(index).joined() if index in self._details else None

    def _rest_of_message(self, delta: Delta, message: Json, *, had_thinking: bool) -> None:
        # The encoder sends the role once, since SDKs concatenate a repeated one to "assistantassistant".
        message.pop("role", None)
        if calls := message.pop("tool_calls", None):
            delta.calls = [self._calls[delta.choice].read(call, non_streaming=self.done) for call in calls]
        for piece in message.pop("reasoning_details", None) or ():
            text = details_text([piece])
            if self._dialect.cumulative:
                text = self._increments[delta.choice, "details"](text)
            self._details[delta.choice].add(piece, text)
            if not had_thinking:
                delta.thinking += text
        if message.get("function_call", ...) is None:
            del message["function_call"]
        delta.message_fields = message

    def _without_choice(self, chunk: Json, out: list[Delta]) -> None:
        if self._tokens:
            if self._last_finished is not None:
                # llama.cpp reports a choice's last tokens in the usage chunk that follows its finish.
                last = Delta(self._last_finished)
                self._tokens.read(last, chunk, {})
                if last.tokens:
                    out.append(last)
            self._tokens.hide(chunk, last=True)
        self._pending_fields |= chunk

    def _read_usage(self, fields: Json | None) -> None:
        if not fields:
            return
        usage = read_usage(fields, self._dialect)
        if self._usage and self._dialect.usage_per_choice and len(self._finished) > 1:
            usage.completion += self._usage.completion
        self._usage = usage


def _check_logprobs(logprobs: Any) -> None:
    for entry in logprobs.get("content") or ():
        if not all(type(one) is dict for one in (entry, *(entry.get("top_logprobs") or ()))):
            raise TypeError("logprobs has the wrong shape")
