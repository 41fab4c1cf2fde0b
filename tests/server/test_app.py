"""The app inside another, which gives it a prefix, no lifespan events, and a `send` that needs a task."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import pytest
import uvicorn

from tests.support.gateway import Client
from tests.support.records import ledger
from tests.support.scripted import DONE, HANG, chunk, says
from thinkwire.config.settings import Settings, UpstreamSettings
from thinkwire.server.app import App
from thinkwire.server.lifespan import open_services

CHAT = "/ai/v1/chat/completions"


@contextmanager
def mounted(upstream):
    settings = Settings(upstreams={"vllm": UpstreamSettings(url=upstream.url)})
    app = App(partial(open_services, settings, None, {}))

    async def host(scope, receive, send):
        async def send_in_time(message):
            async with asyncio.timeout(30):
                await send(message)

        await app(scope | {"root_path": "/ai"}, receive, send_in_time)

    async def serve():
        await server.serve([listener])
        await app.close()

    server = uvicorn.Server(uvicorn.Config(host, lifespan="off", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}")
        serving = thread.submit(asyncio.run, serve())
        try:
            yield client
        finally:
            server.should_exit = True
        serving.result()


@pytest.mark.parametrize("stream", [False, True])
def test_it_starts_at_the_first_requests_and_keeps_their_records(upstream, stream):
    upstream.chat(says([{"content": "a"}, {"content": "b"}]))
    body = {"model": "vllm/m", "messages": [{"role": "user", "content": "Hello"}], "stream": stream}
    with mounted(upstream) as client, ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: client.send(CHAT, body).answer, range(3))) == ["ab"] * 3
    assert ledger("outcome") == [("ok",)] * 3


def test_a_client_that_leaves_cancels_its_request(upstream):
    upstream.chat([chunk({"content": "a"}), 0.05, chunk({"content": "b"}), HANG, DONE])
    with mounted(upstream) as client:
        with client.streaming(CHAT) as response:
            assert any(b'"b"' in line for line in response)
        assert upstream.left.wait(30)
    assert ledger("outcome, status") == [("cancelled", 499)]
