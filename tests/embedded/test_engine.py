import os
import re
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import psutil
import pytest

from tests.support.embedded import run_engine
from tests.support.engines import call, xllamacpp
from tests.support.think_model import think_model
from thinkwire.core.errors import ThinkwireError
from thinkwire.embedded.engine import _default_threads

HELLO = {"messages": [{"role": "user", "content": "Hello"}], "max_tokens": 2}

ROOT = str(Path(__file__).parents[2])
GATEWAY = f"""
import os, signal, sys
sys.path.insert(0, {ROOT!r})
from tests.support.embedded import run_engine

with run_engine(sys.argv[1], context=256, threads=1) as engine:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if "worker" not in sys.argv or os.fork():
        heavy = {{"xllamacpp", "numpy", "gguf", "huggingface_hub"}} & set(sys.modules)
        print(engine.pid, engine.url, *heavy, flush=True)
    sys.stdin.read()
    os._exit(0)
"""


@pytest.fixture(scope="module")
def embedded():
    with xllamacpp() as engine:
        yield engine


@contextmanager
def gateway(*arguments):
    """A process that runs an engine, and the words that it printed."""
    command = [sys.executable, "-c", GATEWAY, think_model().gguf, *arguments]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(command, text=True, start_new_session=True, **pipes) as process:
        yield process, process.stdout.readline().split()


def ends(pid):
    with suppress(psutil.NoSuchProcess):
        process, deadline = psutil.Process(pid), time.monotonic() + 20
        while process.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                process.kill()
                return False
            time.sleep(0.05)
    return True


@pytest.mark.parametrize("key", [None, "wrong"])
@pytest.mark.model
def test_every_route_but_health_needs_the_key(embedded, key):
    reads = "/models /v1/models /props /slots /metrics /lora-adapters /tools /v1/stream"
    posts = """/completion /v1/completions /chat/completions /v1/chat/completions /v1/chat/completions/control
        /v1/responses /v1/messages /v1/embeddings /v1/rerank /infill /tokenize /detokenize /apply-template
        /v1/streams/lookup /slots/0"""
    for path, body in (dict.fromkeys(reads.split()) | dict.fromkeys(posts.split(), HELLO)).items():
        with pytest.raises(HTTPError, match="401"):
            call(replace(embedded, api_key=key), path, body)
    assert call(embedded, "/v1/models")["data"][0]["id"] == "think"


@pytest.mark.model
def test_it_listens_on_loopback_and_keeps_its_key_out_of_sight(embedded):
    process = psutil.Process(embedded.pid)
    assert {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"} == {"127.0.0.1"}
    assert embedded.api_key not in f"{process.cmdline()} {process.environ()} {embedded.log.read_text()}"


@pytest.mark.model
def test_its_log_has_no_text_of_a_request_that_it_refuses(embedded):
    untyped = {"id": "a", "function": {"name": "f", "arguments": '{"password": "swordfish"}'}}
    history = [*HELLO["messages"], {"role": "assistant", "tool_calls": [untyped]}]
    for fields in ({"messages": history}, {"grammar": 'root ::= "swordfish" ('}):
        with pytest.raises(HTTPError):
            call(embedded, "/v1/chat/completions", HELLO | fields)
    assert "swordfish" not in embedded.log.read_text()


@pytest.mark.model
def test_no_web_page_may_call_it(embedded):
    preflight = Request(f"{embedded.url}/models", method="OPTIONS", headers={"Origin": "http://localhost:1"})
    with urlopen(preflight) as response:
        assert not response.headers["Access-Control-Allow-Origin"]


@pytest.mark.model
def test_four_choices_run_at_once_each_with_the_whole_context(embedded):
    assert len(call(embedded, "/v1/chat/completions", HELLO | {"n": 4})["choices"]) == 4
    assert [slot["n_ctx"] for slot in call(embedded, "/slots")] == [4096] * 4


@pytest.mark.model
def test_the_window_is_the_trained_length_where_memory_allows(capfd):
    with run_engine(str(think_model().gguf), context=None, threads=1) as engine:
        assert [slot["n_ctx"] for slot in call(engine, "/slots")] == [8192] * 4
    assert "a context window of 8,192 tokens" in capfd.readouterr().err


@pytest.mark.model
def test_one_request_can_use_the_whole_window_that_idle_ones_hold():
    with run_engine(str(think_model().gguf), context=256, threads=1) as engine:
        for token, size in ((100, 60), (200, 60), (300, 250)):
            reply = call(engine, "/completion", {"prompt": [token] * size, "n_predict": 1})
            assert (reply["tokens_evaluated"], reply["truncated"]) == (size, False)


@pytest.mark.model
def test_it_says_only_how_far_it_is_and_leaves_nothing_behind(home, capfd):
    with run_engine(str(think_model().gguf), context=256, threads=None) as engine:
        assert engine.log.is_relative_to(home)
    assert not psutil.pid_exists(engine.pid)
    assert [path for path in home.rglob("*") if path.is_file()] == []
    out, err = capfd.readouterr()
    assert out == ""
    assert re.fullmatch("Loading think\nthink is ready, with a context window of 256 tokens, on .+\n", err)


@pytest.mark.parametrize("arguments", [(), ("worker",)], ids=["alone", "with a forked worker"])
@pytest.mark.model
def test_it_ends_when_the_gateway_is_killed(arguments):
    with gateway(*arguments) as (process, (pid, _url)):
        process.kill()
        assert ends(int(pid))


@pytest.mark.model
def test_ctrl_c_does_not_reach_it_and_the_gateway_stays_light():
    with gateway() as (process, (pid, url, *heavy_modules)):
        os.killpg(process.pid, signal.SIGINT)
        assert os.getsid(int(pid)) == int(pid)
        with urlopen(f"{url}/health") as response:
            assert response.status == 200
        assert heavy_modules == []


@pytest.mark.parametrize(
    ("start", "end", "cause"), [(1, 1000, "invalid magic"), (0, 5_000_000, "incomplete")]
)
@pytest.mark.model
def test_a_corrupt_file_fails_with_the_cause_from_the_log(tmp_path, home, start, end, cause):
    with think_model().gguf.open("rb") as whole:
        (tmp_path / "bad.gguf").write_bytes(whole.read(end)[start:])
    with (
        pytest.raises(ThinkwireError, match=rf"bad\.gguf: .*{cause}") as raised,
        run_engine(str(tmp_path / "bad.gguf"), context=256, threads=1),
    ):
        pass
    [log] = (home / "logs").iterdir()
    assert str(log) in str(raised.value)


@pytest.mark.parametrize(("cores", "threads"), [(1, 1), (2, 2), (3, 2), (8, 4), (64, 8)])
def test_the_default_threads_leave_half_the_cores_unless_there_are_few(monkeypatch, cores, threads):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: range(cores), raising=False)
    assert _default_threads() == threads
