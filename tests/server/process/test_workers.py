"""A real `thinkwire serve` whose workers die, or cannot start."""

import json
import signal
import sqlite3
from contextlib import ExitStack, closing

import pytest

from tests.support.gateway import Reply, serving
from tests.support.keys import new_key
from tests.support.scripted import DONE, chunk, says
from tests.support.thinker import thinker
from tests.support.waiting import eventually
from tests.support.workers import each_worker
from thinkwire.core.home import home


def logged(process, words):
    return next(entry for entry in map(json.loads, process.stderr) if words in entry["message"])


def set_schema(version):
    with closing(sqlite3.connect(home() / "thinkwire.sqlite3")) as db, db:
        ((before,),) = db.execute("SELECT version_num FROM alembic_version")
        db.execute("UPDATE alembic_version SET version_num = ?", (version,))
    return before


def in_flight(client):
    with client.connected() as connection:
        connection.request("GET", "/metrics")
        lines = connection.getresponse().read().decode().splitlines()
    return next(float(line.split()[1]) for line in lines if line.startswith("thinkwire_requests_in_flight"))


def test_a_killed_worker_is_replaced_and_the_others_streams_go_on(upstream, tmp_path):
    (config := tmp_path / "thinkwire.toml").write_text(f'upstreams.vllm.url = "{upstream.url}"')
    upstream.chat(thinker())
    with serving("--workers=3", f"--config={config}") as (process, client), ExitStack() as stack:
        doomed, *others = workers = stack.enter_context(each_worker(process, client, 3))
        asked = {"model": "vllm/DeepSeek-R1", "messages": [{"role": "user", "content": "Hello"}]}
        streams = [
            stack.enter_context(worker.streaming(headers={"x-request-id": f"job-{at}"}, **asked))
            for at, worker in enumerate(workers)
        ]
        config.write_text(f'{config.read_text()}\naliases.new = "vllm/m"')
        process.send_signal(signal.SIGHUP)
        logged(process, "was reloaded")
        eventually(lambda: in_flight(client) == 3)

        doomed.process.kill()
        assert logged(process, "has ended")["message"].startswith(f"Worker {doomed.process.pid} ")
        eventually(lambda: in_flight(client) == 2)
        with each_worker(process, client, 3) as now:
            (new,) = [one for one in now if one.process not in [other.process for other in others]]
            for at in (1, 2):
                assert new.send(f"/v1/thinking/job-{at}/stop", method="POST").body["stopped"]
                assert Reply(200, streams[at].headers, streams[at].read()).answer == "It is 4"
            upstream.chat(says([{"content": "Hi"}]))
            assert new.chat("new").answer == "Hi"
        process.terminate()
        assert process.wait(30) == 0


def test_a_replacement_that_cannot_start_is_tried_again_while_the_other_serves(upstream):
    ann = new_key("ann")
    upstream.chat([chunk({"content": "Hi"}, "stop"), DONE])
    with serving("--workers=2", f"--upstream=vllm={upstream.url}") as (process, client):
        with each_worker(process, client, 2) as (doomed, _):
            ours = set_schema("9999")
            doomed.process.kill()
        assert "newer thinkwire" in logged(process, "could not start")["message"]
        assert client.chat("vllm/m", stream=True, headers=ann).answer == "Hi"
        set_schema(ours)
        with each_worker(process, client, 2) as workers:
            assert [one.chat("vllm/m", stream=True, headers=ann).answer for one in workers] == ["Hi"] * 2


@pytest.mark.parametrize("workers", [1, 2])
def test_a_database_that_a_newer_release_wrote_stops_the_start(upstream, workers):
    new_key("ann")
    set_schema("9999")
    with serving(f"--workers={workers}", f"--upstream=vllm={upstream.url}") as (process, _):
        said = process.stderr.read()
        assert process.wait(30) == 1
    assert "A newer thinkwire wrote the database (schema 9999)" in said
    assert "Traceback" not in said
