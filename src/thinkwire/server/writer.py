"""The client's end of a reply: deltas in, and its API's bytes out."""

from collections.abc import Awaitable, Callable

from aiohttp import web

from thinkwire.apis.api import Encoder
from thinkwire.core.at_once import AT_ONCE
from thinkwire.core.events import Delta, Json
from thinkwire.core.fold import Fold
from thinkwire.core.request import Notes, Request
from thinkwire.reasoning.separate import display as present
from thinkwire.server.context import CONTEXT
from thinkwire.server.http import json_response
from thinkwire.server.stream import Stream

_PING_SECONDS = 1


class ReplyWriter:
    """`named` is told the reply's id as the reply begins."""

    def __init__(
        self,
        http: web.Request,
        request: Request,
        encoder: Encoder,
        named: Callable[[str], None],
        *,
        inline: bool,
        keep_text: bool,
    ) -> None:
        self.stream = Stream(http)
        # Whether the client may have been given something, after which nothing is tried again.
        self.begun = False
        self._encoder = encoder
        self._named = named
        self._streams = request.stream
        self._context = http[CONTEXT]
        self._record = self._context.record
        self._text = Fold() if keep_text else None
        self._show: Callable[[list[Delta]], list[Delta]] | None = (
            present.hidden if request.control.exclude else present.Inline() if inline else None
        )
        self._notes = request.notes
        self._fallback: str | None = None
        # A chunk that only opens the reply waits here, so that a failure right after it can still fall back.
        self._held: list[Delta] | None = None
        if request.stream and (seconds := _PING_SECONDS if request.control.exclude else encoder.ping_seconds):
            self.stream.ping(encoder.ping, seconds)

    def start_attempt(self, notes: Notes, fallback: str | None, *, may_fall_back: bool) -> None:
        self._notes, self._fallback = notes, fallback
        self._held = [] if may_fall_back else None

    def send(self, deltas: list[Delta]) -> Awaitable[None]:
        """Not a coroutine, since this runs for every chunk."""
        if self._record.first_answer is None:
            for delta in deltas:
                if delta.answer or delta.calls or self._record.first_token is None:
                    self._time(delta)
        if self._held is not None:
            self._held += deltas
            if not any(one.thinking or one.answer or one.calls or one.finish for one in deltas):
                return AT_ONCE
            deltas, self._held = self._held, None
        if self._text:
            self._text.add_output(deltas)
        data = self._encoder.feed(self._show(deltas) if self._show else deltas)
        if not self.begun:
            self.begun = True
            if self._encoder.id:
                self._named(self._encoder.id)
            if self._streams:
                self.stream.headers = self._headers()
        return self.stream.write(data) if data else AT_ONCE

    async def end(self, last: bytes) -> web.StreamResponse:
        if not self._streams:
            return json_response(last, headers=self._headers())
        if not self.begun:
            self.stream.headers = self._headers()
        return await self.stream.end(last)

    def texts(self) -> list[Json] | None:
        """What each choice said, if that was kept."""
        if self._text is None:
            return None
        return [
            {
                "thinking": "".join(choice.thinking),
                "answer": "".join(choice.answer),
                "calls": list(choice.calls.values()),
            }
            for _, choice in sorted(self._text.choices.items())
        ]

    def _headers(self) -> dict[str, str]:
        headers = {}
        for kind in Notes.__struct_fields__:
            if names := getattr(self._notes, kind):
                headers[f"thinkwire-{kind}"] = ", ".join(sorted(names))
        if self._fallback:
            headers["thinkwire-fallback"] = self._fallback.encode("ascii", "backslashreplace").decode()
        return headers

    def _time(self, delta: Delta) -> None:
        record, answers = self._record, delta.calls or delta.answer.strip()
        if record.first_token is None and (answers or delta.thinking):
            record.first_token = self._context.elapsed()
        if record.first_answer is None and answers:
            record.first_answer = self._context.elapsed()
