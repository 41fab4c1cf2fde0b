"""How a gateway stops, and what becomes of its open replies."""

import json
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest

from tests.support.gateway import HELLO, Reply, gateway, serving
from tests.support.records import ledger
from tests.support.scripted import DONE, HANG, chunk
from tests.support.waiting import eventually, is_alive

one_or_two = pytest.mark.parametrize("workers", ["--workers=1", "--workers=2"])


def assert_all_end(children):
    eventually(lambda: not any(map(is_alive, children)))


@one_or_two
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_to_the_group_drains_and_keeps_the_records(upstream, workers, number):
    rest = threading.Event()
    upstream.chat([chunk({"content": "a"}), rest, chunk({"content": "b"}, finish="stop"), DONE])
    with serving(workers, f"--upstream=vllm={upstream.url}") as (process, client):
        with client.streaming() as response:
            children = psutil.Process(process.pid).children()
            os.killpg(process.pid, number)
            time.sleep(0.02)
            process.send_signal(number)  # As `uv run` passes on the one that it got.
            eventually(client.is_refused)
            rest.set()
            assert Reply(200, response.headers, response.read()).answer == "ab"
        assert process.wait(30) == 0
        assert_all_end(children)
    assert ledger("outcome") == [("ok",)]


@pytest.mark.parametrize(
    ("workers", "number", "pause", "status"),
    [
        (1, signal.SIGINT, 0.4, -signal.SIGINT),
        (2, signal.SIGINT, 0.4, 0),
        (1, signal.SIGTERM, 2, -signal.SIGTERM),
    ],
)
def test_the_port_closes_at_the_first_signal_and_a_second_ends_at_once(
    upstream, workers, number, pause, status
):
    upstream.chat([chunk({"content": "a"}), HANG])
    with (
        serving(f"--workers={workers}", f"--upstream=vllm={upstream.url}") as (process, client),
        client.streaming(),
    ):
        children = psutil.Process(process.pid).children()
        process.send_signal(number)
        eventually(client.is_refused)
        time.sleep(pause)
        assert process.poll() is None
        process.send_signal(number)
        assert process.wait(15) == status
        assert_all_end(children)


def test_the_workers_of_a_killed_parent_drain_and_end(upstream):
    rest = threading.Event()
    upstream.chat([chunk({"content": "a"}), rest, chunk({"content": "b"}, finish="stop"), DONE])
    with serving("--workers=2", f"--upstream=vllm={upstream.url}") as (process, client):
        with client.streaming() as response:
            children = psutil.Process(process.pid).children()
            process.kill()
            eventually(client.is_refused)
            rest.set()
            assert Reply(200, response.headers, response.read()).answer == "ab"
        assert_all_end(children)


def test_replies_that_draining_cuts_are_told_so_in_their_apis_shapes(upstream):
    upstream.routes["/v1/completions"] = [b'data: {"choices": [{"text": "a"}]}\n\n', HANG]
    upstream.chat([chunk({"content": "a"}), HANG])
    asked = {
        "chat/completions": {"messages": HELLO},
        "completions": {"prompt": "Hello"},
        "responses": {"input": HELLO},
        "messages": {"messages": HELLO, "max_tokens": 2000},
    }
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        with gateway({"vllm": upstream.url}) as client:
            streams = [stack.enter_context(client.streaming(f"/v1/{path}", **asked[path])) for path in asked]
            whole = pool.submit(client.send, "/v1/messages", {"model": "vllm/m"} | asked["messages"])
            eventually(lambda: len(upstream.sent) == 5)
        chat, completions, responses, messages = (
            json.loads(stream.read().rpartition(b"data: ")[2]) for stream in streams
        )
    assert chat["error"]["code"] == completions["error"]["code"] == "shutting_down"
    assert responses["type"] == "response.failed"
    assert "limits.drain_seconds" in responses["response"]["error"]["message"]
    assert (whole.result().status, whole.result().body) == (503, messages)
    assert (messages["type"], messages["error"]["type"]) == ("error", "overloaded_error")
    assert ledger("outcome, status, error") == [("error", 503, "shutting_down")] * 5


@one_or_two
def test_draining_takes_drain_seconds_once(upstream, tmp_path, workers):
    """The upstream would finish within twice that time."""
    (config := tmp_path / "thinkwire.toml").write_text("limits.drain_seconds = 2")
    upstream.chat([chunk({"content": "a"}), 3.7, chunk({"content": "b"}, finish="stop"), DONE])
    with serving(workers, f"--config={config}", f"--upstream=vllm={upstream.url}") as (process, client):
        with client.streaming() as response:
            process.terminate()
            reply = Reply(200, response.headers, response.read())
        assert (reply.answer, reply.error["code"]) == ("a", "shutting_down")
        entries = [(entry["level"], entry["message"]) for entry in map(json.loads, process.stderr)]
        assert process.wait(30) == 0
    entries = [entry for entry in entries if "it is open to" not in entry[1]]
    assert entries == [("warning", "Draining is over. Requests that are cut: 1."), ("warning", "request")]
    assert ledger("error") == [("shutting_down",)]


def test_a_client_that_reads_nothing_does_not_hold_up_the_end(upstream):
    upstream.chat([*[chunk({"content": "a" * 2**16})] * 500, HANG])
    with ExitStack() as stack, gateway({"vllm": upstream.url}, limits={"drain_seconds": 0.5}) as client:
        stack.enter_context(client.streaming())
    assert ledger("error") == [("shutting_down",)]
