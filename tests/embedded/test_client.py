"""What a worker makes of each state, with a scripted server as the engine."""

import time
from contextlib import nullcontext

import pytest

from tests.support.gateway import gateway
from tests.support.programs import free_port
from tests.support.scripted import says, scripted
from tests.support.thinker import thinker
from thinkwire.embedded.progress import Progress
from thinkwire.embedded.state import EngineHandle, State
from thinkwire.server import run as server


@pytest.fixture
def engine(tmp_path, monkeypatch):
    """Sets the state that a gateway finds."""
    handle = EngineHandle(str(tmp_path / "state.json"), ("m", "Qwen/Qwen3-0.6B-GGUF"))
    monkeypatch.setattr(server, "embedded_engine", lambda settings: nullcontext(handle))

    def set_state(phase, url, name="m", ended=0):
        handle.write(State(Progress(phase), "its-own-key", name, url=url, ended=ended))
        return handle

    return set_state


def test_the_state_is_private(engine, upstream, tmp_path):
    assert "its-own-key" not in repr(engine("ready", upstream.url))
    assert (tmp_path / "state.json").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("phase", "problem"),
    [("restarting", "has not come back"), ("stopped", "has stopped"), ("ready", "does not answer")],
)
def test_an_engine_that_stays_down_is_named_without_its_port(engine, monkeypatch, stream, phase, problem):
    monkeypatch.setattr("thinkwire.embedded.client._NOTICE_SECONDS", 0.1)
    port = free_port()
    engine(phase, f"http://127.0.0.1:{port}/v1", ended=time.time() - 59.5)
    with gateway() as client:
        reply = client.chat("default", stream=stream)
    assert (reply.status, reply.headers["Retry-After"]) == (503, "10")
    assert reply.error["message"].startswith("The embedded engine") and problem in reply.error["message"]
    assert str(port).encode() not in reply.raw


def test_an_engine_that_stays_down_gives_way_to_a_fallback(engine, upstream):
    upstream.chat(says([{"content": "Hi"}]))
    engine("restarting", f"http://127.0.0.1:{free_port()}/v1")
    with gateway({"x": upstream.url}, models={"embedded/*": {"fallbacks": ["x/m"]}}) as client:
        assert client.chat("default").answer == "Hi"


def test_a_worker_that_missed_a_restart_finds_the_new_port(engine, upstream):
    upstream.chat(says([{"content": "new"}]))
    with scripted() as old:
        old.chat(says([{"content": "old"}]))
        engine("ready", old.url)
        with gateway() as client:
            assert client.chat("default").answer == "old"
            engine("ready", upstream.url, ended=time.time())
            time.sleep(0.3)
            assert client.chat("default").answer == "new"


def test_a_default_that_gave_way_is_not_found(engine, upstream):
    upstream.lists("m")
    engine("ready", upstream.url)
    with gateway() as client:
        assert client.chat("embedded/Qwen/Qwen3-0.6B-GGUF").status == 404


def test_a_default_model_has_a_budget_that_can_be_raised(engine, upstream):
    upstream.chat(thinker())
    engine("ready", upstream.url, "Qwen/Qwen3-0.6B-GGUF")
    with gateway() as client, gateway(budget=600) as configured:
        plain, same, more = (client.chat("default", reasoning={"max_tokens": n}) for n in (None, 512, 600))
        assert (plain.ended, plain.thinking) == ("budget", same.thinking)
        assert len(plain.thinking) < len(more.thinking) == len(configured.chat("default").thinking)
