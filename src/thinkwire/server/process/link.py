"""The pipe between a worker and its parent, for reloads, metrics and requests between workers."""

import asyncio
import threading
from collections.abc import Callable
from contextlib import suppress
from itertools import count
from multiprocessing.connection import Connection
from queue import SimpleQueue
from typing import Any

from msgspec import json
from msgspec.structs import replace

from thinkwire.core.errors import ApiError
from thinkwire.server.services import Services
from thinkwire.telemetry.series import Batch

_ANSWER_SECONDS = 2
_PAGE_SECONDS = 8
# A minute's batches of metrics may queue for a hung parent. Later ones are dropped.
_MAX_QUEUED = 240
_UNUSED_BY_METRICS = {"requested": ""} | dict.fromkeys(("text", "reply_id", "client_request_id", "end_user"))


class Link:
    """One end of the pipe.

    Threads do the I/O, so a hung process blocks no other. The last message received is `("closed",)`.
    """

    def __init__(self, pipe: Connection, receive: Callable[[tuple[Any, ...]], object]) -> None:
        self._pipe, self._receive = pipe, receive
        self._outbox = SimpleQueue[tuple[Any, ...]]()
        for work in (self._read, self._write):
            threading.Thread(target=work, daemon=True).start()

    def send(self, *message: Any) -> None:
        self._outbox.put(message)

    def waiting(self) -> int:
        return self._outbox.qsize()

    def _read(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._receive(self._pipe.recv())
        self.send()
        self._receive(("closed",))

    def _write(self) -> None:
        with suppress(OSError):
            while message := self._outbox.get():
                self._pipe.send(message)


class Siblings:
    """A worker's end of the pipe. It calls `stop` when the parent says so, or has exited."""

    def __init__(self, pipe: Connection, services: Services, stop: Callable[[], None]) -> None:
        self._pipe, self._services, self._stop = pipe, services, stop
        self._loop, self._request_ids = asyncio.get_running_loop(), count()
        self._pending: dict[int, asyncio.Queue[Any]] = {}

    async def start(self, answer: Callable[..., Any]) -> None:
        def receive(message: tuple[Any, ...]) -> None:
            with suppress(RuntimeError):  # The loop has ended.
                self._loop.call_soon_threadsafe(self._handle, message)

        self._answer, self._link = answer, Link(self._pipe, receive)

    async def ask(self, *question: str) -> Any:
        """The first answer from any worker that is not None, or else None."""
        return await self._first_answer("ask", question, expected=self._services.settings.workers)

    def count(self, batch: Batch) -> None:
        if self._link.waiting() < _MAX_QUEUED:
            # Pickling a record takes several times as long as encoding it as JSON.
            finished = json.encode([replace(one, **_UNUSED_BY_METRICS) for one in batch.finished])
            self._link.send("count", finished, batch._replace(finished=[]))

    async def page(self) -> bytes:
        page: bytes | None = await self._first_answer("page", expected=1, seconds=_PAGE_SECONDS)
        if page is None:
            raise ApiError(503, "The workers' parent, which has the metrics, does not answer.")
        return page

    async def _first_answer(
        self, kind: str, *question: Any, expected: int, seconds: float = _ANSWER_SECONDS
    ) -> Any:
        request_id = next(self._request_ids)
        answers = self._pending[request_id] = asyncio.Queue()
        self._link.send(kind, request_id, *question)
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds):
                    for _ in range(expected):
                        if (answer := await answers.get()) is not None:
                            return answer
        finally:
            del self._pending[request_id]
        return None

    def _handle(self, message: tuple[Any, ...]) -> None:
        match message:
            case "reload", settings:
                asyncio.run_coroutine_threadsafe(self._services.reload(settings), self._loop)
            case "ask", asker, request_id, question:
                self._link.send("answer", asker, request_id, self._answer(*question))
            case "answer", request_id, answer if request_id in self._pending:
                self._pending[request_id].put_nowait(answer)
            case ("stop" | "closed",):
                self._stop()
