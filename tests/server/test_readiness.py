import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.gateway import gateway
from tests.support.keys import new_key
from tests.support.metrics import samples, total
from tests.support.programs import free_port
from tests.support.scripted import HANG, error, says
from tests.support.waiting import eventually
from thinkwire.cli.main import main

QUICK = {"health_seconds": 0.02}


def shown(client):
    return {one.labels["replica"]: one.value for one in samples(client) if one.name == "thinkwire_replica_up"}


def news(caplog):
    return [message.partition(". ")[0] for message in caplog.messages if message.startswith("The replica")]


@pytest.fixture
def alive(upstream):
    upstream.lists("m")
    upstream.chat(says([{"content": "Hi"}]))
    return upstream.url.split("/")[2]


@pytest.fixture
def dead():
    return f"127.0.0.1:{free_port()}"


def test_a_dead_replica_is_logged_once_and_shown_with_no_request_made(upstream, alive, dead, caplog):
    urls = [upstream.url, f"http://{dead}/v1?key=hunter2hunter2"]
    with gateway({"vllm": {"url": urls}}, limits=QUICK) as client:
        eventually(lambda: len(upstream.paths) > 3 and shown(client) == {alive: 1, dead: 0})
        assert client.send("/v1/ready").status == 200
        listing = client.send("/v1/upstreams")
    assert [(one["replica"], one["up"]) for one in listing.body["data"]] == [(alive, True), (dead, False)]
    assert "cannot be reached" in listing.body["data"][1]["problem"]
    assert news(caplog) == [f"The replica {dead} of 'vllm' is down"]
    assert "hunter2" not in caplog.text + listing.raw.decode()


def test_a_failed_call_that_a_fallback_made_good_is_counted(upstream, alive, dead):
    answers = says([{"content": "Hi"}])
    upstream.chat(lambda body: error(502, "Broken.") if body["model"] == "broken" else answers(body))
    first = {"url": f"http://{dead}/v1", "dialect": "generic", "fallbacks": ["next/broken", "spare/m"]}
    with gateway({"main": first, "next": upstream.url, "spare": upstream.url}) as client:
        assert client.chat("main/m").answer == "Hi"
        assert total(client, "attempts_total", upstream="next", replica=alive, status="502") == 1
        assert total(client, "attempts_total", upstream="spare", outcome="ok") == 1
        assert shown(client) == {alive: 1, dead: 0}


def test_a_lone_upstream_is_watched_only_until_it_is_back(upstream, through, alive, caplog):
    upstream.routes["/v1/models"] = lambda body: error(503, "Loading.")
    client = through(limits=QUICK)
    assert (client.send("/ready").status, client.send("/health").status) == (503, 200)
    upstream.lists("m")
    eventually(lambda: shown(client) == {alive: 1})
    assert news(caplog) == [f"The replica {alive} of 'vllm' is {state}" for state in ("down", "up again.")]
    asked = len(upstream.paths)
    for _ in range(30):
        client.send("/health")
    assert len(upstream.paths) <= asked + 1
    assert client.send("/ready").status == 200


def test_anyone_may_ask_but_learns_no_name_and_causes_one_check(upstream, through, alive):
    upstream.routes["/v1/models"] = lambda body: error(500, "Broken.")
    ann, client = new_key("ann"), through()
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(client.send, ["/v1/ready"] * 24))
    assert ({one.status for one in replies}, upstream.paths) == ({503}, ["/v1/models"])
    assert "vllm" not in str(replies[0].body)
    assert [client.send("/v1/upstreams", headers=key).status for key in (None, ann)] == [401, 403]


def test_readiness_does_not_wait_for_a_silent_upstream(upstream, alive):
    upstream.routes["/silent/models"] = [HANG]
    with gateway({"a": upstream.url.replace("v1", "silent"), "b": upstream.url}) as client:
        assert client.send("/ready").status == 200
        assert not upstream.left.is_set()


def test_doctor_names_the_replicas_that_fail(upstream, alive, dead, tmp_path, capsys):
    upstream.routes["/other/models"] = lambda body: error(401, "A revoked key.")
    urls = [f"http://{dead}/v1", upstream.url, upstream.url.replace("v1", "other")]
    (config := tmp_path / "thinkwire.toml").write_text(f"upstreams.box.url = {json.dumps(urls)}")
    assert main(["doctor", "--json", f"--config={config}"]) == 1
    checks = json.loads(capsys.readouterr().out)["reports"][0]["checks"]
    assert (checks["replicas"]["status"], checks["reachable"]["status"]) == ("miss", "ok")
    assert checks["replicas"]["value"] == f"2 of 3 failed: {dead}, {alive}#3"
