"""One HTTP exchange on libcurl, whose reads are pushed to a callback."""

import asyncio
import errno
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import suppress
from functools import partial

import pycurl
from yarl import URL

from thinkwire.upstreams.http.environment import proxy_options, trust_options

# Receives bytes. It may return an awaitable, which pauses reading until it is done.
Consumer = Callable[[bytes], Awaitable[None] | None]

# uvicorn and llama.cpp close an idle connection after 5 seconds.
_IDLE_SECONDS = 4
_IDLE_CONNECTIONS = 1024
# libcurl holds its upload buffer until the reply ends, so the buffer is no larger than the body.
_UPLOAD_BYTES = 2**16
# The idle timeout is checked this many times per period, so it fires at most one step late.
_STEPS = 8
# How long to wait for the body to end after the last event, so that the connection can be reused.
_LINGER_SECONDS = 0.1


class TransferError(Exception):
    """libcurl's `code` and message for an exchange that failed."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


# The idle timeout's code, which does not collide with libcurl's.
SILENCE = -1
NOT_HTTP = (pycurl.E_UNSUPPORTED_PROTOCOL, pycurl.E_FTP_WEIRD_SERVER_REPLY)
CUT = (
    *(pycurl.E_GOT_NOTHING, pycurl.E_RECV_ERROR, pycurl.E_SEND_ERROR, pycurl.E_PARTIAL_FILE),
    *(pycurl.E_ABORTED_BY_CALLBACK, pycurl.E_BAD_CONTENT_ENCODING, pycurl.E_WRITE_ERROR),
)


class Pool:
    """The connections to one upstream, and reusable libcurl handles.

    The environment's proxy applies only if `urls` are given.
    """

    def __init__(self, urls: Sequence[URL] = (), *, connect_seconds: float, silence_seconds: float) -> None:
        self.multi = pycurl.AsyncCurlMulti()
        self.multi.setopt(pycurl.M_MAXCONNECTS, _IDLE_CONNECTIONS)
        self.silence_seconds = silence_seconds
        # When the upstream last dropped a connection, by `time.monotonic`.
        self.cut_at: float | None = None
        self._idle: list[pycurl.Curl] = []
        self._options = {
            pycurl.NOSIGNAL: 1,
            # Each stream has its own connection, so pausing one holds up no other. With HTTP/2, a paused
            # stream's data would be buffered here instead of slowing the upstream.
            pycurl.HTTP_VERSION: pycurl.CURL_HTTP_VERSION_1_1,
            # Compression would delay chunks. A body that is compressed anyway is still decoded.
            pycurl.ACCEPT_ENCODING: "identity",
            pycurl.CONNECTTIMEOUT_MS: max(round(connect_seconds * 1000), 1),
            pycurl.MAXAGE_CONN: _IDLE_SECONDS,
            **(proxy_options(urls) if urls else {pycurl.PROXY: ""}),
            **trust_options(),
        }

    def take(self) -> pycurl.Curl:
        curl = self._idle.pop() if self._idle else self._new_handle()
        if self.cut_at is not None:
            # Whatever dropped one connection, such as a restart behind a load balancer, has probably left the
            # others stale, so older ones are not reused. libcurl counts whole seconds, and 0 is no limit.
            seconds = int(time.monotonic() - self.cut_at)
            curl.setopt(pycurl.FRESH_CONNECT, seconds == 0)
            curl.setopt(pycurl.MAXLIFETIME_CONN, seconds)
        return curl

    def _new_handle(self) -> pycurl.Curl:
        curl = pycurl.Curl()
        for option, value in self._options.items():
            if value is not None:
                curl.setopt(option, value)
        return curl

    def release(self, curl: pycurl.Curl) -> None:
        if len(self._idle) < _IDLE_CONNECTIONS and not self.multi.closed:
            curl.setopt(pycurl.POSTFIELDS, b"")
            for option in (pycurl.WRITEFUNCTION, pycurl.PREREQFUNCTION):
                curl.setopt(option, None)
            self._idle.append(curl)
        else:
            curl.close()

    async def close(self) -> None:
        await self.multi.aclose()
        while self._idle:
            self._idle.pop().close()


class Transfer:
    """A request that starts at once and must be closed.

    `done` is called when it releases its connection. Unless `repeatable`, it is sent only once: libcurl would
    resend it when a reused connection closes without a reply, although the server may have read it.
    """

    def __init__(
        self,
        pool: Pool,
        url: str,
        body: bytes | None,
        headers: list[bytes],
        *,
        repeatable: bool = False,
        keep_alive: bool = True,
        done: Callable[[], None] = lambda: None,
    ) -> None:
        self.status = 0
        self.content_type = ""
        self.header_lines: list[bytes] = []
        # Between `pause` and `resume`: since when, by `time.monotonic`.
        self.paused_at: float | None = None
        self._pool, self._done = pool, done
        self._loop = asyncio.get_running_loop()
        self._pieces: list[bytes] = []
        self._consume: Consumer | None = None
        self._pending: Awaitable[None] | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._error: Exception | None = None
        self._repeatable = repeatable
        self._sent = self._paused = self.closed = False
        self._silent_steps = 0

        curl = pool.take()
        curl.setopt(pycurl.URL, url)
        curl.setopt(pycurl.HTTPHEADER, headers)
        curl.setopt(*((pycurl.HTTPGET, 1) if body is None else (pycurl.POSTFIELDS, body)))
        curl.setopt(pycurl.UPLOAD_BUFFERSIZE, min(len(body or b""), _UPLOAD_BYTES))
        curl.setopt(pycurl.FORBID_REUSE, not keep_alive)
        curl.setopt(pycurl.HEADERFUNCTION, self.header_lines.append)
        curl.setopt(pycurl.WRITEFUNCTION, self._on_data)
        curl.setopt(pycurl.PREREQFUNCTION, self._before_sending)
        self._curl: pycurl.Curl | None = curl
        pool.multi.add_handle(curl).add_done_callback(partial(self._on_end, curl))
        self._timer = self._loop.call_later(pool.silence_seconds / _STEPS, self._check_silence)

    async def started(self) -> None:
        """Wait for the first bytes of the body, or its end, or `close`."""
        if self._curl and not (self._pieces or self.closed):
            await self._wait()
        if self._curl:
            self._read_head(self._curl)
        if not self._pieces:
            self._raise_error()

    async def stream(self, consume: Consumer) -> None:
        """Pass each read to `consume` until the end or `close`.

        An error is raised after the data before it.
        """
        try:
            while True:
                self._consume = None if self.closed else consume
                self._flush()
                if self._pending is None and self._curl and not self.closed:
                    self._set_paused(self.paused_at is not None)
                    await self._wait()
                if (pending := self._pending) is not None:
                    self._pending = None
                    await pending
                elif self.closed or not (self._curl or self._pieces):
                    return self._raise_error()
        finally:
            if isinstance(self._pending, Coroutine):
                self._pending.close()
            self._consume = self._pending = None

    def pause(self) -> bool:
        """Stop reading until `resume`. False if there is more to consume, or the consumer is not reading."""
        if self._pieces or self._paused or self._consume is None:
            return False
        self._set_paused(True)
        self.paused_at = time.monotonic()
        return True

    def resume(self) -> None:
        """Undo `pause`. A consumer that has asked to wait meanwhile still holds the transfer back."""
        self.paused_at = None
        if self._consume:
            self._set_paused(False)

    def poke(self) -> None:
        """Call the consumer as soon as it is not paused, even if no bytes have arrived."""
        if not self.closed:
            self._on_data(b"")

    def close(self, *, complete: bool = False) -> None:
        """Drop the connection, which cancels the generation. If the reply is `complete`, try to reuse it."""
        if self.closed:
            return
        self.closed, self._consume, self._error = True, None, None
        self._pieces.clear()
        self._wake()
        if complete and self._curl and not self._paused:
            self._timer.cancel()
            self._timer = self._loop.call_later(_LINGER_SECONDS, self._abort)
        else:
            self._abort()

    def _before_sending(self, *addresses: object) -> int:
        again, self._sent = self._sent, True
        return pycurl.PREREQFUNC_ABORT if again and not self._repeatable else pycurl.PREREQFUNC_OK

    def _on_data(self, data: bytes) -> None:
        """libcurl's callback for each HTTP chunk. It must not call back into libcurl."""
        if not self._pieces:
            self._loop.call_soon(self._flush)
        self._pieces.append(data)

    def _flush(self) -> None:
        if not self._pieces:
            return
        self._silent_steps = 0
        if self._consume is None:
            if self.closed:
                self._pieces.clear()
            elif not self._wake():
                self._set_paused(True)  # Nobody is reading yet.
            return
        data = b"".join(self._pieces)
        self._pieces.clear()
        try:
            pending = self._consume(data)
        except Exception as error:
            self._fail(error)
        else:
            if pending is not None:
                self._pending, self._consume = pending, None
                self._set_paused(not self.closed)
                self._wake()

    def _on_end(self, curl: pycurl.Curl, future: asyncio.Future[pycurl.Curl]) -> None:
        if future.cancelled():
            error: BaseException | None = pycurl.error(pycurl.E_ABORTED_BY_CALLBACK, "it was closed")
        else:
            error = future.exception()
            self._read_head(curl)
        if error and not self.closed:
            if error.args[0] in CUT:
                self._pool.cut_at = time.monotonic()
            refused = curl.getinfo(pycurl.OS_ERRNO) == errno.ECONNREFUSED
            self._error = TransferError(error.args[0], "connection refused" if refused else error.args[-1])
        self._release()
        # Reusing the handle any earlier would let pycurl's callback for this future end its next transfer.
        self._pool.release(curl)

    def _check_silence(self) -> None:
        # Time spent paused, as for a slow client, does not count as the upstream's silence.
        self._silent_steps = 0 if self._paused else self._silent_steps + 1
        if self._silent_steps > _STEPS:
            self._fail(TransferError(SILENCE, "silence"))
        else:
            self._timer = self._loop.call_later(self._pool.silence_seconds / _STEPS, self._check_silence)

    def _read_head(self, curl: pycurl.Curl) -> None:
        if not self.status:
            self.status = curl.getinfo(pycurl.RESPONSE_CODE)
            kind = curl.getinfo_raw(pycurl.CONTENT_TYPE) or b""
            self.content_type = kind.partition(b";")[0].strip().lower().decode("latin-1")

    def _set_paused(self, paused: bool) -> None:
        if self._curl and paused != self._paused:
            self._paused = paused
            # This fails if libcurl has just finished and `_on_end` is about to run.
            with suppress(pycurl.error):
                self._curl.pause(pycurl.PAUSE_RECV if paused else pycurl.PAUSE_CONT)

    def _fail(self, error: Exception) -> None:
        self.close()
        self._error = error

    def _raise_error(self) -> None:
        if self._error:
            try:
                raise self._error
            finally:
                self._error = None  # The traceback refers to this object, so break the cycle.

    def _abort(self) -> None:
        if self._curl:
            with suppress(RuntimeError):  # It has just finished, or the pool is closed.
                self._pool.multi.remove_handle(self._curl)
            self._release()

    def _release(self) -> None:
        if self._curl:
            self._curl = None
            self._timer.cancel()
            self._done()
            self._wake()

    async def _wait(self) -> None:
        self._waiter = self._loop.create_future()
        await self._waiter

    def _wake(self) -> bool:
        waiter, self._waiter = self._waiter, None
        if waiter is None or waiter.done():
            return False
        waiter.set_result(None)
        return True
