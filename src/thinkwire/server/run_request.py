"""Take a decoded request through the pipeline, on its model or a fallback, and record what it spent."""

import zlib
from collections.abc import Awaitable, Callable
from typing import cast, get_args

from aiohttp import web
from msgspec.structs import replace

from thinkwire.apis.api import Encoder
from thinkwire.config.settings import Settings
from thinkwire.core.errors import ApiError, bad_field
from thinkwire.core.events import Json, Summary
from thinkwire.core.options import ThinkingAs
from thinkwire.core.request import Affinity, Notes, Request
from thinkwire.pipeline import run as pipeline
from thinkwire.pipeline.carry import Carrier
from thinkwire.pipeline.retry import Attempts
from thinkwire.pipeline.router import Router
from thinkwire.pipeline.summary import completed
from thinkwire.reasoning.carry.history import text_of
from thinkwire.server.answer_now import Running, RunningReplies
from thinkwire.server.context import CONTEXT
from thinkwire.server.writer import ReplyWriter
from thinkwire.store.keys import key_digest
from thinkwire.store.stores import Stores
from thinkwire.upstreams.model import Model

_SHAPE_HEADER = "thinkwire-thinking-as"

DecodeFor = Callable[[Model], Awaitable[Request]]


class Exchanges:
    def __init__(self, settings: Settings, router: Router, stores: Stores, running: RunningReplies) -> None:
        self.settings = settings
        self.router = router
        self.stores = stores
        self.running = running
        self._shapes = {
            key_digest(caller.api_key): caller.thinking_as for caller in settings.callers.values()
        }

    def thinking_as(self, http: web.Request, model: Model) -> ThinkingAs:
        asked = http.headers.get(_SHAPE_HEADER)
        if asked is not None and asked not in get_args(ThinkingAs):
            raise bad_field(_SHAPE_HEADER, f"must be one of {', '.join(get_args(ThinkingAs))}")
        by_key = http[CONTEXT].thinking_as or (
            self._shapes.get(http[CONTEXT].owner) if self._shapes else None
        )
        return cast(ThinkingAs, asked or by_key or model.options.thinking_as or "both")

    async def run(
        self,
        http: web.Request,
        request: Request,
        model: Model,
        encoder: Encoder,
        *,
        inline: bool = False,
        before_end: Callable[[], Awaitable[None]] | None = None,
        decode_for: DecodeFor | None = None,
    ) -> web.StreamResponse:
        """`before_end` is awaited once the reply is complete, before its last bytes go out.

        `decode_for` reads the request again for a fallback, where what is kept depends on the model.
        """
        exchange = _Exchange(self, http, request, model, encoder, decode_for, inline=inline)
        try:
            last = encoder.finish(await exchange.generate())
            if before_end:
                await before_end()
        except Exception as failure:
            return await exchange.outlet.stream.fail(failure, encoder.fail)
        finally:
            exchange.close()
        return await exchange.outlet.end(last)


class _Exchange:
    """Nothing that it holds points back to it, so a finished request is freed without the collector."""

    def __init__(
        self,
        shared: Exchanges,
        http: web.Request,
        request: Request,
        model: Model,
        encoder: Encoder,
        decode_for: DecodeFor | None,
        *,
        inline: bool,
    ) -> None:
        self._shared = shared
        self._request = request
        self._first_model = self._model = model
        self._context = http[CONTEXT]
        self._record = self._context.record
        request.traceparent = self._context.traceparent
        self._owner = self._context.owner
        self._summary: Summary | None = None
        self._decode_for = decode_for
        self._running = running = Running(shared.running, self._owner)
        # The reply is known by its id once that is sent, and before then by the caller's own name for it.
        for name in (self._record.id, *http.headers.getall("x-request-id", ())):
            running.name(name)
        keep_text = bool(model.options.keep_text)
        self.outlet = ReplyWriter(http, request, encoder, running.name, inline=inline, keep_text=keep_text)

    async def generate(self) -> Summary:
        """Tries again only while the client has been given nothing, so that nothing reaches it twice."""
        self._record.requested, self._record.stream = self._request.model, self._request.stream
        if self._context.models is not None and self._request.fields.get("models"):
            # OpenRouter would serve any of them.
            raise bad_field("models", "cannot be used with a key that is limited to some models")
        attempts = None
        while self._summary is None:
            self._context.use_model(self._model.full_name)
            self._record.dialect = self._model.dialect_name
            try:
                self._summary = await self._attempt()
            except ApiError as error:
                if self.outlet.begun:
                    raise
                self._running.turns.clear()
                shared = self._shared
                attempts = attempts or Attempts(
                    self._request, shared.router, shared.settings.limits, self._context
                )
                self._model = await attempts.after(error, self._model)
        return self._summary

    def close(self) -> None:
        self.outlet.stream.stop_pinging()
        summary = self._summary
        if not (summary and summary.usage and summary.usage.prompt):
            told = bool(summary and summary.usage)
            summary = completed(summary, [leg for turn in self._running.turns for leg in turn.legs])
            if not told and summary.usage and summary.usage.completion:
                self._record.count = "estimate"
        self._running.end()
        self._context.spent(summary, self._model.options.price)
        if (texts := self.outlet.texts()) is not None:
            self._record.text = {"messages": self._request.messages, "choices": texts}

    async def _attempt(self) -> Summary:
        given, model = self._request, self._model
        fallback = None if model is self._first_model else model.full_name
        if self._decode_for and fallback:
            given = replace(await self._decode_for(model), traceparent=given.traceparent)
        # The pipeline changes these, and a fallback has to start from what the client sent.
        notes = Notes(set(given.notes.ignored), set(given.notes.adapted), set(given.notes.unverified))
        control = replace(given.control, names=dict(given.control.names), ceiling=self._context.max_budget)
        request = replace(given, control=control, notes=notes)
        self.outlet.start_attempt(notes, fallback, may_fall_back=bool(model.options.fallbacks))
        if len(model.client.replicas.all) > 1:
            request.affinity = _affinity(self._owner, given.messages)
        carrier = Carrier(request, model, self._shared.stores.thinking, self._owner)
        request.messages = await carrier.repaired_history()
        return await pipeline.run(request, model, carrier.keeping(self.outlet.send), self._running.turns)


def _affinity(owner: bytes, messages: list[Json]) -> Affinity:
    """A conversation is known by its owner and by what was said before the first reply."""
    key = zlib.crc32(owner)
    for message in messages:
        if message.get("role") == "assistant":
            return Affinity(key, goes_on=True)
        key = zlib.crc32(text_of(message.get("content")).encode(), key)
    return Affinity(key, goes_on=False)
