"""SIGHUP, sent to a real `thinkwire serve`."""

import json
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

import pytest

from tests.support.gateway import serving
from tests.support.keys import keys, new_key
from tests.support.scripted import DONE, chunk, says, scripted, usage
from tests.support.waiting import eventually

pytestmark = pytest.mark.parametrize("workers", [1, 2])


@pytest.fixture
def config(upstream, tmp_path):
    upstream.chat(says([{"content": "old"}], counts=usage(10, 10)))
    path = tmp_path / "thinkwire.toml"
    path.write_text(f'upstreams.vllm.url = "{upstream.url}"')
    return path


@pytest.fixture
def new():
    with scripted() as server:
        server.chat(says([{"content": "new"}], counts=usage(10, 10)))
        yield server


@pytest.fixture
def served(config, workers):
    """A client, and a function that reloads with a new text and gives the gateway's lines about it."""
    with serving(f"--workers={workers}", f"--config={config}") as (process, client):

        def reload(text):
            config.write_text(text)
            process.send_signal(signal.SIGHUP)
            lines = (line for line in process.stderr if "The config was" in line)
            first = next(lines)
            # Each worker reports a success.
            return first + "".join(islice(lines, workers - 1 if "was reloaded" in first else 0))

        yield client, reload


def test_a_reload_drops_no_stream_and_a_bad_file_changes_nothing(served, upstream, new):
    client, reload = served
    rest = threading.Event()
    upstream.chat([chunk({"content": "a"}), rest, chunk({"content": "b"}, "stop"), DONE])
    with ThreadPoolExecutor() as pool:
        running = pool.submit(client.chat, "vllm/m", stream=True)
        eventually(lambda: upstream.sent or running.done())
        try:
            assert "was reloaded" in reload(f'upstreams.vllm.url = "{new.url}"')
            assert "not reloaded" in reload("upstreems = 1")
            assert "sets nothing" in reload("# To do\n")
            assert "names no upstream" in reload("metrics_in_reply = false")
        finally:
            rest.set()
        assert running.result().answer == "ab"
    assert {client.chat("vllm/m").answer for _ in range(10)} == {"new"}


def test_keys_their_rules_and_their_counts_outlast_a_reload(served, new):
    client, reload = served
    ann, bob, cy = new_key("ann", "--rpm=1"), new_key("bob", "--model=vllm/*"), new_key("cy")
    assert client.chat("vllm/m", headers=ann).answer == "old"

    assert "was reloaded" in reload(
        "without_keys = true\n"
        f'upstreams.vllm.url = "{new.url}"\n'
        f'upstreams.sglang = {{ url = "{new.url}", price = {{ output = 1e6 }} }}'
    )
    assert {client.chat("vllm/m", headers=bob).answer for _ in range(10)} == {"new"}
    assert client.chat("sglang/m", headers=bob).status == 403
    assert client.chat("sglang/m", headers=cy).answer == "new"
    assert [client.chat("vllm/m", headers=key).status for key in (ann, {})] == [429, 401]

    eventually(lambda: [key["spent"] for key in json.loads(keys("list", "--json"))] == [0, 0, 10])
    keys("revoke", "bob")
    eventually(lambda: client.chat("vllm/m", headers=bob).status == 401)


def test_without_a_config_a_hangup_drains_and_stops(upstream, workers):
    rest = threading.Event()
    upstream.chat([chunk({"content": "a"}), rest, chunk({"content": "b"}, "stop"), DONE])
    with (
        serving(f"--workers={workers}", f"--upstream=vllm={upstream.url}") as (process, client),
        ThreadPoolExecutor() as pool,
    ):
        running = pool.submit(client.chat, "vllm/m", stream=True)
        eventually(lambda: upstream.sent or running.done())
        process.send_signal(signal.SIGHUP)
        eventually(client.is_refused)
        rest.set()
        assert (running.result().answer, process.wait(60)) == ("ab", 0)


def test_a_hangup_during_the_start_does_not_end_the_gateway(config, workers):
    with serving(f"--workers={workers}", f"--config={config}") as (process, client):
        process.send_signal(signal.SIGHUP)
        assert client.chat("vllm/m").answer == "old"


def test_a_reload_names_the_changes_that_need_a_restart(config, workers):
    with serving(f"--workers={workers}", f"--config={config}") as (process, client):
        assert client.chat("vllm/m").answer == "old"  # A hangup during the start is ignored.
        config.write_text(f"{config.read_text()}\nresponses.store = false\nlimits.body_bytes = 4096")
        process.send_signal(signal.SIGHUP)
        log = next(line for line in process.stderr if "until a restart" in line or "The config was" in line)
        process.terminate()
        log += process.stderr.read()
    assert "until a restart: responses, limits.body_bytes." in log
