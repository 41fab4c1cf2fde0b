"""A worker's connection to Valkey: commands that fail fast in an outage, and broadcasts to workers."""

import asyncio
import json
import logging
import secrets
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from thinkwire.core.errors import ConfigError, ThinkwireError

log = logging.getLogger("thinkwire")

_QUESTIONS = "thinkwire:questions"
_TIMEOUT_SECONDS = 1
_TICK_SECONDS = 0.05
# The client's own timeout runs on while this worker is busy, so it is only a last resort.
_SOCKET_SECONDS = 30
_PROBE_SECONDS = 1
_ANSWER_SECONDS = 2
_CONNECTIONS = 32


class ValkeyUnavailable(ThinkwireError):
    """The caller goes on without Valkey. The cause has been logged."""


class ValkeyLink:
    """It needs the `valkey` extra. A command raises `ValkeyUnavailable` while the server is down."""

    def __init__(self, url: str) -> None:
        try:
            from valkey import ValkeyError
            from valkey.asyncio import BlockingConnectionPool, Valkey
        except ImportError:
            raise ConfigError(
                "`valkey_url` needs the Valkey client. In the clone: pip install '.[valkey]'"
            ) from None
        try:
            pool: Any = BlockingConnectionPool.from_url(
                url, max_connections=_CONNECTIONS, socket_timeout=_SOCKET_SECONDS
            )
            pool.make_connection()  # Connects to nothing, but refuses an unknown option in the URL.
        except (ValueError, TypeError):
            raise ConfigError("`valkey_url` must be like valkey://:PASSWORD@HOST:6379/0.") from None
        self._client: Any = Valkey.from_pool(pool)
        self._failures = (ValkeyError, OSError)
        self._unavailable = False
        self._slots = asyncio.Semaphore(_CONNECTIONS - 2)  # The subscriber needs two.
        self._inbox = f"thinkwire:answers:{secrets.token_hex(8)}"
        self._pending: dict[str, asyncio.Queue[Any]] = {}
        self._first_attempt = asyncio.Event()
        self._listener: asyncio.Task[None] | None = None

    async def start(self, answer: Callable[..., Any]) -> None:
        """`answer` is called with the words of each question, and returns None if it does not know."""
        self._listener = asyncio.create_task(self._keep_listening(answer))
        await self._first_attempt.wait()

    async def close(self) -> None:
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])
        with suppress(*self._failures):
            await self._client.aclose()

    async def command(self, *words: str | float) -> Any:
        async with self._slots:
            if not self._unavailable:
                try:
                    return await self._send(*words)
                except self._failures as error:
                    self._mark_unavailable(error)
        raise ValkeyUnavailable

    async def ask(self, *question: str) -> Any:
        """The first answer of any worker that knows one, or None."""
        ticket = secrets.token_hex(8)
        answers = self._pending[ticket] = asyncio.Queue()
        try:
            listeners = await self.command("PUBLISH", _QUESTIONS, json.dumps([self._inbox, ticket, question]))
            async with asyncio.timeout(_ANSWER_SECONDS):
                for _ in range(listeners):
                    if (answer := await answers.get()) is not None:
                        return answer
        except (ValkeyUnavailable, TimeoutError):
            pass
        finally:
            del self._pending[ticket]
        return None

    async def _send(self, *words: str | float) -> Any:
        return await _with_timeout(self._client.execute_command(*words))

    def _mark_unavailable(self, error: Exception) -> None:
        if not self._unavailable:
            self._unavailable = True
            cause = str(error) or f"no answer in {_TIMEOUT_SECONDS} s"
            log.warning(
                "Valkey is unavailable, so limits and answer-now are local until it is back: %s", cause
            )

    async def _keep_listening(self, answer: Callable[..., Any]) -> None:
        while True:
            try:
                async with self._client.pubsub() as channels:
                    await _with_timeout(channels.subscribe(_QUESTIONS, self._inbox))
                    await self._listen(channels, answer)
            except self._failures as error:
                self._mark_unavailable(error)
            finally:
                self._first_attempt.set()
            await asyncio.sleep(_PROBE_SECONDS)

    async def _listen(self, channels: Any, answer: Callable[..., Any]) -> None:
        while True:
            if self._unavailable:
                # A write, since a Valkey that is full or read-only still answers PING.
                await self._send("SET", "thinkwire:probe", 1, "EX", 1)
                self._unavailable = False
                log.warning("Valkey is back.")
            message = await channels.get_message(timeout=_PROBE_SECONDS)
            self._first_attempt.set()
            if message is None:
                await channels.ping()  # A connection that died silently fails only when written to.
            elif message["type"] == "message":
                with suppress(ValueError, TypeError):  # Not written by this release of thinkwire.
                    await self._receive(message["channel"].decode(), json.loads(message["data"]), answer)

    async def _receive(self, channel: str, words: Any, answer: Callable[..., Any]) -> None:
        if channel == _QUESTIONS:
            inbox, ticket, question = words
            await self._send("PUBLISH", inbox, json.dumps([ticket, answer(*question)]))
        else:
            ticket, answered = words
            if ticket in self._pending:
                self._pending[ticket].put_nowait(answered)


async def _with_timeout(work: Awaitable[Any]) -> Any:
    """Time out `work`, but discount time in which this worker's event loop was too busy to read a reply."""
    loop = asyncio.get_running_loop()
    timer: asyncio.TimerHandle

    def tick(last: float, left: float) -> None:
        nonlocal timer
        now = loop.time()
        if (left := left - _TICK_SECONDS**2 / max(now - last, _TICK_SECONDS)) > 0:
            timer = loop.call_later(_TICK_SECONDS, tick, now, left)
        else:
            timeout.reschedule(now)

    async with asyncio.timeout(None) as timeout:
        timer = loop.call_later(_TICK_SECONDS, tick, loop.time(), _TIMEOUT_SECONDS)
        try:
            return await work
        finally:
            timer.cancel()
