"""`thinkwire serve` while its embedded engine is not ready: before the first start, and after an end."""

import json
import re
import shutil
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import psutil
import pytest

from tests.support.gateway import HELLO, serving
from tests.support.scripted import says
from tests.support.think_model import think_model
from tests.support.waiting import eventually

pytestmark = pytest.mark.model

BRIEFLY = {"max_tokens": 4, "reasoning_effort": "none"}

one_or_two = pytest.mark.parametrize("workers", ["--workers=1", "--workers=2"])


@pytest.fixture
def slow_model(hub):
    """A download that stops halfway, until `hub.flowing` is set."""
    hub.repos["org/m"] = {"m.gguf": think_model().gguf.read_bytes()}
    hub.flowing.clear()
    return "--model=org/m"


@pytest.fixture
def pool():
    with ThreadPoolExecutor() as threads:
        yield threads


@pytest.fixture
def one_thread(tmp_path):
    (tmp_path / "t.toml").write_text("embedded = { threads = 1, context = 2048 }\nlimits.retries = 1")
    return f"--config={tmp_path / 't.toml'}"


def child(process, module):
    for one in psutil.Process(process.pid).children():
        with suppress(psutil.Error):
            if f"thinkwire.embedded.{module}" in one.cmdline():
                return one
    return None


def health(client):
    return client.send("/v1/health")


def logged(process, words):
    """The next entry of the log that has these words."""
    return next(entry for entry in map(json.loads, process.stderr) if words in entry["message"])


@one_or_two
def test_the_port_is_open_during_a_download(hub, slow_model, upstream, one_thread, pool, workers):
    upstream.lists("theirs")
    upstream.chat(says([{"content": "Hi"}]))
    with serving(slow_model, one_thread, workers, f"--upstream=x={upstream.url}") as (process, client):
        waiting = [
            pool.submit(client.chat, name, **BRIEFLY) for name in ("default", "org/m", "embedded/org/m")
        ]
        eventually(lambda: health(client).body["done"] > 0)
        reply = health(client)
        assert (reply.status, reply.body["status"]) == (503, "downloading")
        assert reply.body["done"] < reply.body["total"] == think_model().gguf.stat().st_size
        assert re.fullmatch(r"The model is being downloaded: \d+% of 145 MB\.", reply.body["message"])
        assert [client.chat(name).answer for name in ("x/theirs", "theirs")] == ["Hi", "Hi"]
        assert [one["id"] for one in client.send("/v1/models").body["data"]] == ["x/theirs"]
        assert not any(one.done() for one in waiting)

        hub.flowing.set()
        assert [one.result().status for one in waiting] == [200] * 3
        assert health(client).body == {"status": "OK"}
        process.terminate()
        entries = list(map(json.loads, process.stderr))
    assert all(entry["level"] == "info" or "has no keys" in entry["message"] for entry in entries)
    said = [entry["message"] for entry in entries if "org/m" in entry["message"]]
    assert said[-3:-1] == ["Downloading org/m: 100% of 145 MB", "Loading org/m"]
    assert said[-1].startswith("org/m is ready, with a context window of 2,048 tokens, on ")


@pytest.mark.parametrize(
    ("workers", "number"), [(1, signal.SIGINT), (2, signal.SIGTERM), (1, signal.SIGKILL)]
)
def test_a_stop_ends_the_download_and_the_wait(slow_model, tmp_path, pool, workers, number):
    with (
        serving(slow_model, f"--workers={workers}") as (process, client),
        closing(client.connect()) as waiting,
    ):
        waiting.request("GET", "/v1/models")
        eventually(lambda: health(client).body["done"] > 0)
        download = child(process, "weights.prepare")
        process.send_signal(number)
        if number != signal.SIGKILL:
            response = waiting.getresponse()
            assert response.status == 503 and b"The embedded engine has stopped" in response.read()
            assert process.wait(20) == 0
        eventually(lambda: not download.is_running() or download.status() == psutil.STATUS_ZOMBIE)
        assert "Traceback" not in process.stderr.read()


@one_or_two
def test_a_model_that_cannot_be_loaded_ends_the_gateway(hub, pool, workers):
    hub.repos["org/m"] = {"m.gguf": b"not a model"}
    hub.flowing.clear()
    with serving("--model=org/m", workers) as (process, client), closing(client.connect()) as waiting:
        waiting.request("GET", "/v1/models")
        eventually(lambda: health(client).body["status"] == "downloading")
        hub.flowing.set()
        assert waiting.getresponse().status == 503
        assert process.wait(30) == 1
        assert re.match("thinkwire: The engine could not load .*invalid magic", list(process.stderr)[-1])


@pytest.mark.parametrize(
    ("model", "listens", "error"),
    [("org/refused", True, "Cannot get org/refused: the hub answered 403"), ("./no.gguf", False, "no file")],
)
def test_a_model_that_cannot_be_had_ends_the_gateway(hub, model, listens, error):
    command = [sys.executable, "-m", "thinkwire", "serve", "--port=0", f"--model={model}"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (result.returncode, "is listening" in result.stderr) == (1, listens)
    assert error in result.stderr.splitlines()[-1]


@one_or_two
def test_a_killed_engine_comes_back(one_thread, pool, workers):
    with serving(f"--model={think_model().gguf}", one_thread, workers) as (process, client):
        assert client.chat("default", **BRIEFLY).status == 200
        with closing(client.connect()) as connection:
            endless = {"model": "default", "messages": HELLO, "stream": True, "ignore_eos": True}
            connection.request("POST", "/v1/chat/completions", json.dumps(endless))
            stream = connection.getresponse()
            assert stream.readline().startswith(b"data: ")
            child(process, "child").kill()
            at_once = [pool.submit(client.chat, "default", **BRIEFLY) for _ in range(4)]
            assert b"The embedded engine stopped before the reply was complete." in stream.read()
        eventually(lambda: health(client).body["status"] == "restarting")
        assert [one.result().status for one in at_once] == [200] * 4
        assert health(client).status == 200
        entry = logged(process, "The embedded engine stopped")
        assert entry["level"] == "error" and "signal 9" in entry["message"]
        logged(process, "think is ready")


def test_restarts_slow_down_and_go_on_until_one_works(one_thread, tmp_path):
    model = shutil.copyfile(think_model().gguf, tmp_path / "m.gguf")
    with serving(f"--model={model}", one_thread) as (process, client):
        logged(process, "is ready")
        model.rename(tmp_path / "away")
        child(process, "child").kill()
        first, second = (logged(process, "starts again")["message"] for _ in range(2))
        assert first.endswith("in 0.5 s.") and re.search(r"could not load .*m\.gguf.* in 1 s\.$", second)
        assert health(client).status == 503
        (tmp_path / "away").rename(model)
        assert client.chat("default", **BRIEFLY).status == 200
    model.unlink()
