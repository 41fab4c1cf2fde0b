"""A scripted upstream on loopback, for faults and for providers that tests cannot call."""

import asyncio
import inspect
import json
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field

from aiohttp import web

HEAD = {"id": "chatcmpl-0123456789abcdef", "created": 1700000000, "model": "theirs"}
DONE = b"data: [DONE]\n\n"
# In a list of writes: drop the connection, or say nothing more until the caller leaves.
RESET, HANG = object(), object()
# As a reply: read the request, and close the connection with no word.
HANG_UP = object()


def usage(prompt, completion, reasoning=None):
    counts = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    return (
        counts
        if reasoning is None
        else counts | {"completion_tokens_details": {"reasoning_tokens": reasoning}}
    )


def event(data):
    return f"data: {json.dumps(data, ensure_ascii=False)}\n\n".encode()


def chunk(delta=None, finish=None, index=0, top=None, **choice):
    choices = [{"index": index, "delta": delta or {}, "finish_reason": finish} | choice]
    return event(HEAD | {"object": "chat.completion.chunk", "choices": choices} | (top or {}))


def usage_chunk(counts, **top):
    return event(HEAD | {"object": "chat.completion.chunk", "choices": [], "usage": counts} | top)


def completion(message, finish="stop", counts=None, top=None, **choice):
    choices = [{"index": 0, "message": {"role": "assistant"} | message, "finish_reason": finish} | choice]
    reply = HEAD | {"object": "chat.completion", "choices": choices} | (top or {})
    return reply | ({"usage": counts} if counts else {})


def error(status, message, **fields):
    return web.json_response({"error": {"message": message} | fields}, status=status)


def says(deltas, finish="stop", counts=None):
    """A script that gives these deltas, streamed or whole as it is asked."""

    def script(body):
        if body.get("stream"):
            end = [chunk(finish=finish), *([usage_chunk(counts)] if counts else []), DONE] if finish else []
            return [*map(chunk, deltas), *end]
        message = {"content": None}
        for delta in deltas:
            for key, value in delta.items():
                if value and key != "role":
                    message[key] = message[key] + value if message.get(key) else value
        return completion(message, finish, counts)

    return script


@dataclass
class Scripted:
    """`routes` maps a path to a reply, or to a function of the request's body that gives one.

    A reply is a dict (JSON), a list of writes (an event stream), or a response. Among the writes, a number
    is a pause, and a `threading.Event` holds back the rest until it is set.
    """

    url: str = ""
    routes: dict = field(default_factory=dict)
    # The bodies and headers of the calls that generate.
    sent: list = field(default_factory=list)
    sent_bytes: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    paths: list = field(default_factory=list)
    left: threading.Event = field(default_factory=threading.Event)

    def chat(self, reply):
        self.routes["/v1/chat/completions"] = reply

    def lists(self, *names):
        self.routes["/v1/models"] = {"object": "list", "data": [{"id": name} for name in names]}

    async def handle(self, request):
        self.paths.append(request.path_qs)
        reply = self.routes.get(request.path)
        if reply is None:
            return error(404, "Not found")
        body = await request.json() if request.can_read_body else None
        if body is not None and "/v1/" in request.path:
            self.sent.append(body)
            self.sent_bytes.append(await request.read())
            self.headers.append(request.headers)
        try:
            reply = reply(body) if callable(reply) else reply
            reply = await reply if inspect.isawaitable(reply) else reply
            if reply is HANG_UP:
                request.transport.close()
                return web.Response()
            if isinstance(reply, dict):
                return web.json_response(reply)
            return reply if isinstance(reply, web.StreamResponse) else await _stream(request, reply)
        except (asyncio.CancelledError, ConnectionError):
            self.left.set()
            raise


async def _stream(request, writes):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    for write in writes:
        if write is RESET:
            request.transport.abort()
            break
        if isinstance(write, bytes):
            await response.write(write)
        elif isinstance(write, threading.Event):
            while not write.is_set():  # noqa: ASYNC110
                await asyncio.sleep(0.01)
        else:
            await asyncio.sleep(60 if write is HANG else write)
    return response


@contextmanager
def scripted():
    upstream, loop = Scripted(), asyncio.new_event_loop()
    app = web.Application(client_max_size=2**27)
    app.router.add_route("*", "/{path:.*}", upstream.handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
    loop.run_until_complete(runner.setup())
    loop.run_until_complete(web.TCPSite(runner, "127.0.0.1", 0).start())
    upstream.url = f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
    thread = threading.Thread(target=loop.run_forever)
    thread.start()
    try:
        yield upstream
    finally:
        asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()
