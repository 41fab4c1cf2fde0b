"""Make a model that was not trained to reason look like a thinking model on llama.cpp.

To the gateway, its prompt opens a think block unless thinking is off, and it stops at the end of its
thinking. The gateway then closes the block and continues the turn, as it does for any model that stops there.
This module rewrites each of those calls, and the stream that comes back.
"""

import re
from collections.abc import Awaitable

from msgspec import json
from msgspec.structs import replace

from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.profiles.dialect import Continuation, Dialect
from thinkwire.reasoning.cap.ask_again import with_notes
from thinkwire.upstreams.http.client import Client, Response
from thinkwire.upstreams.http.replicas import Replica
from thinkwire.upstreams.http.sse import SseDecoder
from thinkwire.upstreams.http.transfer import Consumer, Transfer

# Without a budget, the model rambles or repeats itself. The default reserve holds only for a call that runs
# out of `max_tokens`, but this model's answer always needs a second call, so it has a reserve of its own.
OPTIONS = {"budget": 96, "max_budget": 512, "answer_reserve": 32, "closing_phrase": ""}

_OPENING = "<think>\n"
_BLOCK = re.compile(r"<think>\n(?P<thinking>.*?)(?P<closing>\n</think>\n\n(?P<answer>.*))?", re.DOTALL)
_THINKING_PHRASE, _ANSWER_PHRASE = "Let me think step by step.", "In short,"
# The model makes up closing tags for its thinking. After its answer it may copy the block that it was shown.
_THINKING_STOPS, _ANSWER_STOPS = ["</", "<think"], ["\n<think>"]
_ANSWER_FORMATS = ("response_format", "tools", "tool_choice", "grammar", "json_schema")
_CONTINUE = {"continue_final_message": "content", "add_generation_prompt": False}


def dialect_of(llamacpp: Dialect) -> Dialect:
    return replace(
        llamacpp,
        format="qwen3",
        thinking="on",
        # The tags are ordinary text to the engine, so its own budget cannot work.
        budget_field="",
        # So small a model is right far more often when it does not sample.
        defaults={"temperature": 0},
        # Shown a schema, it copies that in place of thinking.
        grammar=False,
        # The chat template has no place for earlier thinking.
        history=(),
        restore="never",
        continuations=(Continuation(form="inline", with_grammar=False, body=_CONTINUE),),
        # `PhrasedResponse` reads a stream with one choice.
        always_streams=True,
        one_choice=True,
    )


def with_open_block(body: Json) -> Json:
    """Do what a thinking model's template does: end the prompt with the opening tag."""
    if _is_continued(body) or dig(body, "chat_template_kwargs.enable_thinking") is False:
        return body
    return body | _CONTINUE | {"messages": [*body["messages"], {"role": "assistant", "content": _OPENING}]}


def with_phrase(body: Json) -> tuple[Json, str, str]:
    """The body for the engine, the phrase that it puts in the model's mouth, and the output's delta field."""
    content = body["messages"][-1].get("content") if _is_continued(body) else None
    block = _BLOCK.fullmatch(content) if isinstance(content, str) else None
    if block is None or block["answer"]:
        return body, "", "content"
    earlier = body["messages"][:-1]
    if not block["closing"]:
        phrase, field = "" if block["thinking"] else _THINKING_PHRASE, "reasoning_content"
        body = _without(body, _ANSWER_FORMATS) | {"stop": _THINKING_STOPS}
    elif any(map(body.get, _ANSWER_FORMATS)):
        # A call or a formatted answer has to be the whole turn, so the thinking goes in as notes.
        body = _without(body, tuple(_CONTINUE)) | {"messages": with_notes(earlier, block["thinking"])}
        return body, "", "content"
    else:
        phrase, field = _ANSWER_PHRASE, "content"
        body = {"stop": _ANSWER_STOPS} | body
    return body | {"messages": [*earlier, {"role": "assistant", "content": block[0] + phrase}]}, phrase, field


class PhrasedResponse(Response):
    """Moves the streamed text into `field`, with the phrase before it. Blank output gets no phrase."""

    def __init__(self, client: Client, replica: Replica, transfer: Transfer, phrase: str, field: str) -> None:
        super().__init__(client, replica, transfer)
        self._events = SseDecoder(client.bounds.event_bytes)
        self._held, self._field = phrase, field

    async def stream(self, consume: Consumer) -> None:
        def rewrite(data: bytes) -> Awaitable[None] | None:
            events = b"".join(b"data: %b\n\n" % self._rewritten(one) for one in self._events.feed(data))
            # No bytes are a signal to the consumer, so they are passed on only if they came as that.
            return consume(events) if events or not data else None

        await super().stream(rewrite if self.transfer.content_type == "text/event-stream" else consume)

    def _rewritten(self, event: bytes) -> bytes:
        chunk = None if event == b"[DONE]" else json.decode(event)
        if not dig(chunk, "choices.0.delta.content"):
            return event
        delta = dig(chunk, "choices.0.delta")
        text = delta.pop("content")
        if self._held and text.isspace():
            self._held += text
        else:
            delta[self._field], self._held = self._held + text, ""
        return json.encode(chunk)


def _is_continued(body: Json) -> bool:
    last_role = dig(body["messages"][-1:], "0.role")
    return last_role == "assistant" and bool(body.get("continue_final_message", True))


def _without(body: Json, keys: tuple[str, ...]) -> Json:
    return {key: value for key, value in body.items() if key not in keys}
