"""The gateway inside another program: `thinkwire.serve` and `thinkwire.create_app`."""

import asyncio
import json
import logging
import re
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import openai
import pytest
import uvicorn
from fastapi import FastAPI
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

import thinkwire
from tests.support.gateway import HELLO, Client
from tests.support.keys import new_key
from tests.support.records import ledger
from tests.support.scripted import DONE, HANG, chunk, says
from tests.support.think_model import APPLES, think_model
from tests.support.thinker import thinker
from thinkwire.core.home import home

M = "vllm/Qwen3-8B"
CHAT = "/ai/v1/chat/completions"
ASKED = {"model": M, "messages": HELLO}


@pytest.fixture
def config(upstream):
    upstream.chat(says([{"content": "<think>Hm.</think>"}, {"content": "Hi"}]))
    return {"upstreams": {"vllm": {"url": upstream.url}}}


def client_of(gateway):
    return Client(gateway.url.removesuffix("/v1"))


def host_of(app):
    """A service with a middleware, whose `send` needs a task. It gives a mounted app no lifespan events."""
    host = FastAPI()
    host.middleware("http")(lambda request, call_next: call_next(request))
    host.mount("/ai", app)
    return host


@contextmanager
def running(app):
    server = uvicorn.Server(uvicorn.Config(app, log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as thread:
        client = Client(f"http://127.0.0.1:{listener.getsockname()[1]}")
        serving = thread.submit(server.run, [listener])
        try:
            yield client
        finally:
            server.should_exit = True
        serving.result()


async def ask(app, path=CHAT, body=ASKED, peer="127.0.0.1", **options):
    transport = httpx.ASGITransport(app, client=(peer, 1))
    async with httpx.AsyncClient(transport=transport, base_url="http://localhost") as client:
        return await client.post(path, json=body, **options)


def test_serve_keeps_the_promises_and_then_leaves_nothing_running(upstream, config):
    upstream.chat(thinker())
    threads = set(threading.enumerate())
    with thinkwire.serve(config) as gateway:
        reply = client_of(gateway).chat(M, reasoning={"max_tokens": 3})
    assert (reply.count, reply.ended, reply.answer) == ((3, "token_ids"), "budget", "It is 4")
    assert ledger("reasoning_tokens") == [(3,)]
    for thread in set(threading.enumerate()) - threads:
        thread.join(5)
        assert not thread.is_alive()
    with pytest.raises(ConnectionRefusedError):
        client_of(gateway).chat(M)


def test_a_mounted_app_serves_websockets_and_guards_them(config):
    with running(host_of(thinkwire.create_app(config))) as client:
        url = client.url.replace("http", "ws") + "/ai/v1/responses"
        with connect(url, proxy=None) as socket:
            socket.send(json.dumps({"type": "response.create", "model": M, "input": "Hello"}))
            ending = next(event for event in map(json.loads, socket) if event["type"] == "response.completed")
        with (
            pytest.raises(InvalidStatus, match="403"),
            connect(url, proxy=None, origin="https://other.example"),
        ):
            pass
    assert ending["response"]["output"][-1]["content"][0]["text"] == "Hi"


def test_a_files_own_address_is_set_aside_so_that_two_can_run(upstream, config, tmp_path):
    (path := tmp_path / "thinkwire.toml").write_text(
        f'host = "0.0.0.0"\nport = 8321\nworkers = 4\n[upstreams.vllm]\nurl = "{upstream.url}"'
    )
    with thinkwire.serve(path) as one, thinkwire.serve(str(path)) as other:
        assert one.url != other.url and one.url.startswith("http://127.0.0.1:")
        assert [client_of(gateway).chat(M).thinking for gateway in (one, other)] == ["Hm."] * 2


async def test_serve_works_under_a_running_loop_as_in_a_notebook(config):
    key = await asyncio.to_thread(new_key, "ann")
    with thinkwire.serve(config) as gateway:
        assert client_of(gateway).chat(M, headers=key).answer == "Hi"
        async with openai.AsyncOpenAI(base_url=gateway.url, api_key="unused", default_headers=key) as client:
            assert (await client.chat.completions.create(**ASKED)).choices[0].message.reasoning == "Hm."


@pytest.mark.parametrize("start", [thinkwire.serve, thinkwire.create_app])
@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"upstream": {}}, "Did you mean `upstreams`"),
        ({"upstreams": {"mine": {}}}, "needs a URL"),
        ({"limits": {"retries": "2"}}, "`limits.retries` is wrong"),
        ("missing.toml", "Cannot read the config file"),
        (["vllm"], "a path or a dict"),
    ],
)
def test_a_wrong_config_is_raised_at_the_call(start, config, cause):
    with pytest.raises(thinkwire.ThinkwireError, match=cause):
        start(config)


def test_neither_takes_over_signals_or_logging(config):
    def state():
        loggers = map(logging.getLogger, ("", "thinkwire", "uvicorn", "uvicorn.error", "uvicorn.access"))
        signals = [signal.getsignal(one) for one in (signal.SIGINT, signal.SIGTERM)]
        return signals, [(one.level, one.propagate, [*one.handlers], [*one.filters]) for one in loggers]

    async def mounted():
        before = state()
        assert (await ask(host_of(thinkwire.create_app(config)))).status_code == 200
        assert state() == before

    before = state()
    with thinkwire.serve(config) as gateway:
        assert client_of(gateway).chat(M).status == 200
        assert state() == before
    asyncio.run(mounted())


def test_the_workers_of_another_server_share_a_keys_limits(config):
    key = new_key("ann", "--rpm=2")

    async def statuses():
        workers = [thinkwire.create_app(config) for _ in range(2)]
        return [(await ask(app, "/v1/chat/completions", headers=key)).status_code for app in workers * 2]

    assert asyncio.run(statuses()) == [200, 200, 429, 429]


def test_a_mounted_app_serves_although_it_cannot_share_its_counts(config, caplog):
    (home() / "limits.sqlite3").mkdir(parents=True)
    assert asyncio.run(ask(host_of(thinkwire.create_app(config)))).status_code == 200
    assert "counts limits alone" in caplog.text


def test_the_manuals_examples_run(upstream, config, capsys):
    upstream.lists("Qwen3-8B")
    page = (Path(__file__).parents[2] / "docs/reference/library.md").read_text("utf-8")
    page = page.partition("## A gateway in your program")[2].replace("http://127.0.0.1:8000/v1", upstream.url)
    names = {}
    for example in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(example, names)
    assert capsys.readouterr().out == "Hi\n"
    assert asyncio.run(ask(names["app"])).status_code == 200


def test_a_script_that_never_closes_it_exits_in_silence_and_keeps_its_records(config):
    script = (
        "import json, thinkwire, urllib.request as u\n"
        f"url = thinkwire.serve({config}).url + '/chat/completions'\n"
        f"u.build_opener(u.ProxyHandler({{}})).open(url, json.dumps({ASKED}).encode()).read()"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=60, check=True)
    assert (done.stderr, ledger("outcome")) == (b"", [("ok",)])


def test_the_app_runs_on_a_server_of_its_own(config):
    with running(thinkwire.create_app(config)) as client:
        assert client.chat(M, stream=True).thinking == "Hm."
    assert ledger("outcome") == [("ok",)]


def test_mounted_it_starts_at_the_first_requests_and_keeps_their_records(config, stream):
    with running(host_of(thinkwire.create_app(config))) as client, ThreadPoolExecutor() as pool:
        replies = list(pool.map(lambda _: client.send(CHAT, ASKED | {"stream": stream}), range(3)))
    assert [(one.thinking, one.answer) for one in replies] == [("Hm.", "Hi")] * 3
    assert ledger("outcome") == [("ok",)] * 3


def test_mounted_a_client_that_leaves_cancels_its_request(upstream, config):
    upstream.chat([chunk({"content": "a"}), 0.05, chunk({"content": "b"}), HANG, DONE])
    with running(host_of(thinkwire.create_app(config))) as client:
        with client.streaming(CHAT) as response:
            assert any(b'"b"' in line for line in response)
        assert upstream.left.wait(30)
    assert ledger("outcome, status") == [("cancelled", 499)]


def test_mounted_a_record_is_written_before_its_request_is_over_on_one_loop_after_another(config, caplog):
    host = host_of(thinkwire.create_app(config))

    async def records_after_one_more():
        assert (await ask(host)).status_code == 200
        return len(ledger("id"))

    assert [asyncio.run(records_after_one_more()) for _ in range(2)] == [1, 2]
    assert [one.message for one in caplog.records if one.levelno >= logging.WARNING] == []


async def test_mounted_it_serves_another_machine_only_with_a_key(config):
    host = host_of(app := thinkwire.create_app(config))
    assert (await ask(host, peer="192.0.2.1")).json()["error"]["code"] == "not_local"
    key = await asyncio.to_thread(new_key, "ann")
    assert (await ask(host, peer="192.0.2.1", headers=key)).status_code == 200
    with pytest.raises(thinkwire.ThinkwireError, match="another event loop"):
        await asyncio.to_thread(asyncio.run, ask(host))
    await app.close()


@pytest.mark.model
async def test_mounted_it_runs_the_embedded_engine_until_it_is_closed():
    app = thinkwire.create_app({"embedded": {"model": think_model().gguf, "context": 1024, "threads": 1}})
    asked = {"model": "default", "messages": [{"role": "user", "content": APPLES}], "temperature": 0}
    reply = (await ask(host_of(app), body=asked | {"reasoning": {"max_tokens": 4}, "max_tokens": 40})).json()
    await app.close()
    assert reply["usage"]["completion_tokens_details"]["reasoning_tokens"] == 4
    assert not list((home() / "run").iterdir())
