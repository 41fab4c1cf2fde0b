"""Encode a reply's deltas in the client's API, and write them to its connection."""

from collections.abc import Awaitable, Callable
from typing import Protocol

from thinkwire.apis.api import Encoder
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Delta, Json
from thinkwire.core.fold import Fold
from thinkwire.core.request import Notes, Request
from thinkwire.pipeline.context import RequestContext
from thinkwire.reasoning.model import ModelProfile
from thinkwire.reasoning.separate import display


class EventStream(Protocol):
    """The connection to a client that streams."""

    def write(self, data: bytes) -> Awaitable[None] | None:
        """It may be called outside any task. What it returns has to be awaited before the next write."""


class ReplyWriter:
    """`new_encoder` makes the encoder for one try on a model. `named` is called with the stream's id."""

    def __init__(
        self,
        context: RequestContext,
        request: Request,
        first: ModelProfile,
        new_encoder: Callable[[ModelProfile], Encoder],
        stream: EventStream,
        *,
        named: Callable[[str], None],
        inline: bool = False,
    ) -> None:
        self.encoder = new_encoder(first)
        self.notes = request.notes
        self.budget: int | None = None
        # Whether the client may have received content, after which no retry is possible. Pings do not count.
        self.committed = False
        self._context, self._record = context, context.record
        self._request, self._first = request, first
        self._new_encoder, self._stream, self._named = new_encoder, stream, named
        self._inline = inline
        self._fallback: str | None = None
        self._text: Fold | None = None

    def start(self, model: ModelProfile, *, is_fallback: bool, hidden: bool) -> None:
        """Begin a try, and forget any before it."""
        # An uncommitted stream's encoder has been fed nothing, and its pings may have opened the reply.
        if not self._request.stream and (is_fallback or self._record.attempts):
            self.encoder = self._new_encoder(model)
        self._record.truncated = False
        self._fallback = model.full_name if is_fallback else None
        self._text = Fold() if self._first.options.keep_text else None
        self._show: Callable[[list[Delta]], list[Delta]] | None = (
            display.hidden if hidden else display.Inline() if self._inline else None
        )
        # A chunk that only opens the reply waits here, so that a failure right after it can still fall back.
        self._held: list[Delta] | None = [] if self._first.options.fallbacks else None

    def write(self, deltas: list[Delta]) -> Awaitable[None] | None:
        """Not a coroutine, since this runs for every chunk."""
        record = self._record
        for delta in deltas:
            if delta.finish == "length":
                record.truncated = True
            if record.first_answer is None and (delta.answer or delta.calls or record.first_token is None):
                self._time(delta)
        if self._held is not None:
            self._held += deltas
            if not any(one.thinking or one.answer or one.calls or one.finish for one in deltas):
                return None
            deltas, self._held = self._held, None
        if self._text:
            self._text.add_output(deltas)
        data = self.encoder.feed(self._show(deltas) if self._show else deltas)
        if self._request.stream and not self.committed:
            self.committed = True
            self._name()
        return self._stream.write(data) if data else None

    def ping(self) -> bytes:
        data = self.encoder.ping()
        self._name()
        return data

    def fail(self, error: ApiError) -> bytes:
        return self.encoder.fail(error)

    def headers(self) -> dict[str, str]:
        """The response headers that say how the request was treated."""
        headers = {}
        for kind in Notes.__struct_fields__:
            if names := getattr(self.notes, kind):
                headers[f"thinkwire-{kind}"] = ", ".join(sorted(names))
        if self.budget:
            headers["thinkwire-budget"] = str(self.budget)
        if self._fallback:
            headers["thinkwire-fallback"] = self._fallback.encode("ascii", "backslashreplace").decode()
        return headers

    def texts(self) -> Json | None:
        """The messages and each choice's output, if `keep_text` is set."""
        if self._text is None:
            return None
        choices = [
            {
                "thinking": "".join(choice.thinking),
                "answer": "".join(choice.answer),
                "calls": list(choice.calls.values()),
            }
            for _, choice in sorted(self._text.choices.items())
        ]
        return {"messages": self._request.messages, "choices": choices}

    def _name(self) -> None:
        if self.encoder.id:
            self._named(self.encoder.id)

    def _time(self, delta: Delta) -> None:
        record, answers = self._record, delta.calls or delta.answer.strip()
        if record.first_token is None and (answers or delta.thinking):
            record.first_token = self._context.elapsed()
        if record.first_answer is None and answers:
            record.first_answer = self._context.elapsed()
