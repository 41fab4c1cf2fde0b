"""A real gateway on a free loopback port, and a client that keeps the raw reply."""

import asyncio
import http.client
import json
import os
import socket
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import msgspec
import openai
import pytest
import uvicorn.server

from tests.support import schemas
from tests.support.scripted import scripted
from tests.support.waiting import eventually
from thinkwire.config.settings import Settings
from thinkwire.core.home import home
from thinkwire.server.run import background
from thinkwire.store.database.schema import MAIN
from thinkwire.store.database.sqlite_file import connect, migrated

HELLO = [{"role": "user", "content": "Hello"}]

# uvicorn stops in two sleeps of 0.1 s, which would add minutes to a run of these tests.
uvicorn.server.asyncio = SimpleNamespace(
    **vars(asyncio) | {"sleep": lambda seconds: asyncio.sleep(seconds / 25)}
)


@dataclass
class Reply:
    """A chat reply in the same terms, whether it was streamed or not."""

    status: int
    headers: object
    raw: bytes
    body: dict = field(default_factory=dict)
    chunks: list = field(default_factory=list)
    error: dict | None = None

    def __post_init__(self):
        if self.headers.get_content_type() == "text/event-stream":
            events = [line[6:] for line in self.raw.split(b"\n") if line.startswith(b"data: ")]
            self.chunks = [json.loads(event) for event in events if event != b"[DONE]"]
            self.error = self.chunks.pop()["error"] if self.chunks and "error" in self.chunks[-1] else None
            self.body = self.chunks[-1] if self.chunks else {}
        else:
            self.body = json.loads(self.raw)
            self.error = self.body.get("error")

    def choices(self, index=0):
        every = (choice for part in self.chunks or [self.body] for choice in part.get("choices", []))
        return [choice for choice in every if choice["index"] == index]

    def messages(self, index=0):
        return [choice.get("delta", choice.get("message")) for choice in self.choices(index)]

    def text(self, key, index=0):
        return "".join(message.get(key) or "" for message in self.messages(index))

    @property
    def thinking(self):
        return self.text("reasoning")

    @property
    def answer(self):
        return self.text("content")

    @property
    def finishes(self):
        return [choice["finish_reason"] for choice in self.choices() if choice["finish_reason"]]

    @property
    def usage(self):
        return self.body.get("usage")

    @property
    def count(self):
        """The number of reasoning tokens, and its source."""
        return self.usage["completion_tokens_details"]["reasoning_tokens"], self.body["thinkwire"]["count"]

    @property
    def ended(self):
        return self.body["thinkwire"]["thinking_ended"]


@dataclass
class Client:
    url: str

    def connect(self):
        return http.client.HTTPConnection(self.url.removeprefix("http://"), timeout=300)

    def connected(self):
        return closing(self.connect())

    def is_refused(self):
        """Whether the port is closed."""
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.connect().port)) != 0

    def send(self, path, body=None, headers=None, method=None):
        data = body if body is None or isinstance(body, bytes) else json.dumps(body).encode()
        with self.connected() as connection:
            headers = {"Content-Type": "application/json"} | (headers or {})
            connection.request(method or ("GET" if body is None else "POST"), path, data, headers)
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def chat(self, model, messages=HELLO, *, stream=False, headers=None, **fields):
        """Every reply is also checked against what holds for all of them."""
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        if stream:
            fields = {"stream": True, "stream_options": {"include_usage": True}} | fields
        reply = self.send("/v1/chat/completions", {"model": model, "messages": messages} | fields, headers)
        _check(reply, model)
        return reply

    @contextmanager
    def streaming(self, path="/v1/chat/completions", headers=None, **fields):
        """The response to a request for a stream, as soon as its head has come."""
        body = {"model": "vllm/m", "stream": True} | (fields or {"messages": HELLO})
        with self.connected() as connection:
            connection.request("POST", path, json.dumps(body), headers or {})
            with connection.getresponse() as response:
                yield response

    def record_of(self, reply):
        """The ledger's row for a reply, once it has been written."""
        path = f"/v1/requests/{reply.headers['x-request-id']}"
        eventually(lambda: self.send(path).status == 200)
        return self.send(path).body

    def sdk(self, kind=openai.OpenAI, key="unused"):
        """To load the certificates would take longer than most tests, and the gateway speaks plain HTTP."""
        transport = openai.DefaultHttpxClient if kind is openai.OpenAI else openai.DefaultAsyncHttpxClient
        options = {"api_key": key, "max_retries": 0, "_strict_response_validation": True}
        return kind(base_url=f"{self.url}/v1", http_client=transport(verify=False), **options)

    def anthropic_sdk(self, key="unused", strict=True):
        import anthropic  # It takes seconds, which a run of other tests is spared.

        options = {"api_key": key, "max_retries": 0, "_strict_response_validation": strict}
        transport = anthropic.DefaultHttpxClient(verify=False)
        return anthropic.Anthropic(base_url=self.url, http_client=transport, **options)


def _check(reply, model):
    if reply.error:
        schemas.validate(reply.error, "Error")
        assert not reply.raw.endswith(b"[DONE]\n\n")
    elif not reply.chunks:
        schemas.validate(reply.body, "CreateChatCompletionResponse")
    else:
        assert reply.raw.endswith(b"data: [DONE]\n\n")
        assert len(reply.finishes) == 1
    assert len({chunk["id"] for chunk in reply.chunks}) <= 1
    for chunk in reply.chunks:
        schemas.validate(chunk, "CreateChatCompletionStreamResponse")
        assert chunk["model"] == model
        for choice in chunk["choices"]:
            delta = choice["delta"]
            assert "" not in (delta.get("reasoning"), delta.get("reasoning_content"))
            assert not (delta.get("content") and (delta.get("reasoning") or delta.get("reasoning_content")))


@cache
def _empty_database():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "empty.sqlite3")
        migrated(connect(path), MAIN).close()
        return path.read_bytes()


def _skip_migrations():
    """Give a new home a copy of a migrated database, which halves the cost of a gateway's start and stop.

    The gateways of `serving` and of `thinkwire.serve` still make their own.
    """
    if not home().exists():
        home().mkdir(mode=0o700, parents=True)
        (path := home() / "thinkwire.sqlite3").touch(mode=0o600)
        path.write_bytes(_empty_database())


def settings_of(upstreams=None, **settings):
    """`upstreams` maps a name to a URL or to its table. The rest is as in a config file."""
    tables = {name: {"url": one} if isinstance(one, str) else one for name, one in (upstreams or {}).items()}
    limits = {"drain_seconds": 0.1, "retries": 0} | settings.pop("limits", {})
    return msgspec.convert({"port": 0, "upstreams": tables, "limits": limits} | settings, Settings)


@contextmanager
def gateway(upstreams=None, **settings):
    if not settings.get("database_url"):
        _skip_migrations()
    with background(settings_of(upstreams, **settings)) as url:
        yield Client(url)


@contextmanager
def gateway_in(folder, upstreams=None, **settings):
    """For a fixture that outlives a test, and so cannot use the home that each test gets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("THINKWIRE_HOME", str(folder))
        with gateway(upstreams, **settings) as client:
            yield client


@contextmanager
def scripted_providers(folder, names):
    """One scripted server, and a gateway that takes it for each of these providers."""
    with (
        scripted() as server,
        gateway_in(folder, {name: {"url": server.url, "api_key": "made-up"} for name in names}) as client,
    ):
        yield server, client


@contextmanager
def serving(*flags, **environment):
    """The process of `thinkwire serve`, a group's leader, and a client. Its stderr is read to the address."""
    command = [sys.executable, "-m", "thinkwire", "serve", "--port=0", *flags]
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | environment,
        process_group=0,
    ) as process:
        try:
            yield process, Client(process.stderr.readline().split()[-1])
        finally:
            process.terminate()
            try:
                process.wait(60)
            finally:
                process.kill()
