import json
import re

import pytest

from tests.support.gateway import HELLO, gateway
from tests.support.keys import new_key
from tests.support.programs import free_port
from tests.support.records import ledger
from tests.support.scripted import HANG, HANG_UP, chunk, error, says, usage
from tests.support.waiting import eventually
from thinkwire.cli.main import main

THINKS = says([{"reasoning": "Hm."}, {"content": "Yes"}], counts=usage(10, 7, 4))


@pytest.fixture(autouse=True)
def quick_ledger(monkeypatch):
    monkeypatch.setattr("thinkwire.store.ledger._BATCH_SECONDS", 0.001)


def explained(client, name, headers=None):
    eventually(lambda: client.send(f"/v1/requests/{name}", headers=headers).status == 200)
    return client.send(f"/v1/requests/{name}", headers=headers).body


def calls(found, *fields):
    return [tuple(one[field] for field in fields) for one in found["attempts"]]


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": HELLO, "user": "zoë"}),
        ("/v1/responses", {"input": "Hello", "safety_identifier": "zoë"}),
        ("/v1/messages", {"messages": HELLO, "max_tokens": 99, "metadata": {"user_id": "zoë"}}),
    ],
)
def test_a_request_is_found_by_each_of_its_ids(upstream, through, path, body):
    upstream.chat(THINKS)
    client = through()
    reply = client.send(path, {"model": "vllm/m"} | body, {"x-request-id": "job/7"})
    found = explained(client, reply.headers["x-request-id"])
    assert found == explained(client, reply.body["id"]) == explained(client, "job%2F7")
    assert (found["end_user"], found["count"], found["stream"]) == ("zoë", "upstream", False)
    assert calls(found, "model", "replica", "outcome") == [("vllm/m", upstream.url.split("/")[2], "ok")]
    assert "Hello" not in json.dumps(found)


def test_a_request_is_found_as_soon_as_its_reply_has_come(upstream, through, monkeypatch):
    monkeypatch.setattr("thinkwire.store.ledger._BATCH_SECONDS", 600)
    upstream.chat(THINKS)
    client = through()
    name = client.chat("vllm/m").headers["x-request-id"]
    assert client.send(f"/v1/requests/{name}").body["outcome"] == "ok"


def test_each_attempt_has_its_model_its_replica_and_its_outcome(upstream):
    replicas = [f"127.0.0.1:{free_port()}", upstream.url.split("/")[2]]
    upstream.chat(lambda body: HANG_UP if body["model"] == "broken" else THINKS(body))
    first = {"url": [f"http://ann:hunter2hunter2@{one}/v1" for one in replicas], "fallbacks": ["spare/m"]}
    with gateway({"main": first | {"dialect": "generic"}, "spare": upstream.url}) as client:
        found = explained(client, client.chat("main/broken").body["id"])
    assert sorted(
        calls(found, "model", "replica", "outcome", "status", "error")[:2], key=lambda one: one[-1]
    ) == [
        ("main/broken", replicas[1], "error", 502, "upstream_cut"),
        ("main/broken", replicas[0], "error", 502, "upstream_unreachable"),
    ]
    assert calls(found, "model", "outcome", "status", "error")[2:] == [("spare/m", "ok", None, "")]
    assert found["attempts"][0]["failure"] == "transient"
    assert "hunter2" not in json.dumps(found)


def test_a_cut_shows_what_was_asked_and_what_was_applied(upstream, through, capsys):
    def script(body):
        if body.get("continue_final_message"):
            return says([{"content": "Yes"}])(body)
        return [*[chunk({"reasoning": " word"})] * 50, HANG]

    upstream.chat(script)
    key, client = new_key("ann", "--max-budget=8", "--admin"), through(reasoning_parser="qwen3")
    reply = client.chat("vllm/m", headers=key, reasoning={"max_tokens": 500}, user="\x1b[31m\nkey  boss")
    found = explained(client, reply.body["id"], key)
    assert (found["asked"]["budget"], found["applied"]["limit"], found["applied"]["ceiling"]) == (500, 8, 8)
    assert calls(found, "purpose", "outcome") == [("reply", "cut"), ("answer", "ok")]

    assert main(["explain", found["id"], "--json"]) == 0
    assert json.loads(capsys.readouterr().out) == found
    assert main(["explain", reply.body["id"]]) == 0
    rows = dict(re.split("  +", line, maxsplit=1) for line in capsys.readouterr().out.splitlines())
    assert (rows["key"], rows["user"], rows["thinking"]) == (
        "ann",
        "\ufffd[31m\ufffdkey  boss",
        "ended by budget",
    )
    assert "budget=500" in rows["asked"] and "limit=8" in rows["applied"]
    assert rows["attempt 1"].endswith(": cut") and "for the answer" in rows["attempt 2"]


def test_refused_forwarded_and_abandoned_requests_are_explained(upstream, through):
    client = through()
    refused = explained(client, client.chat("vllm/m", user="bo", n=0).headers["x-request-id"])
    assert [refused[field] for field in ("requested", "end_user", "status", "asked", "attempts")] == [
        *("vllm/m", "bo", 400, None, [])
    ]
    upstream.routes["/v1/embeddings"] = lambda body: error(400, "You said: secret plans", code="a\0b")
    reply = client.send("/v1/embeddings", {"model": "vllm/m", "input": "secret plans"})
    forwarded = explained(client, reply.headers["x-request-id"])
    assert calls(forwarded, "status", "error") == [(400, "a\ufffdb")]
    assert (forwarded["failure"], forwarded.pop("message")) == ("fatal", "You said: secret plans")
    assert "secret" not in json.dumps(forwarded)
    upstream.routes["/v1/completions"] = {"id": "cmpl-7", "choices": [{"text": "4"}]}
    client.send("/v1/completions", {"model": "vllm/m", "prompt": "2+2="})
    assert calls(explained(client, "cmpl-7"), "outcome") == [("ok",)]
    upstream.chat([chunk({"reasoning": "Hm."}), HANG])
    with client.streaming() as response:
        name = response.headers["x-request-id"]
    assert calls(explained(client, name), "outcome") == [("cancelled",)]


def test_a_key_sees_only_its_own_and_an_admin_sees_all_but_the_text(upstream, through):
    upstream.chat(THINKS)
    ann, bo, boss = new_key("ann"), new_key("bo"), new_key("boss", "--admin")
    client = through(keep_text=True)
    anns, bos = (
        client.chat("vllm/m", headers=key | {"x-request-id": "same"}).headers["x-request-id"]
        for key in (ann, bo)
    )
    assert explained(client, bos, boss)["text"] is None
    assert explained(client, "same", boss)["others"] == [anns]
    own = explained(client, "same", ann)
    assert (own["id"], own["others"], own["text"]["choices"][0]["thinking"]) == (anns, [], "Hm.")

    def listed(key, query=""):
        reply = client.send(f"/v1/requests?{query}", headers=key)
        return [one["id"] for one in reply.body["data"]] if reply.status == 200 else reply.status

    assert (listed(ann), listed(boss), listed(boss, "key=ann")) == ([anns], [bos, anns], [anns])
    assert (listed(ann, "key=bo"), listed(ann, f"after={bos}"), listed(None)) == (403, 400, 401)
    assert client.send(f"/v1/requests/{bos}", headers=ann).error["code"] == "request_not_found"
    assert b"Hm." not in client.send("/v1/requests", headers=ann).raw


@pytest.mark.parametrize("is_open", [False, True])
def test_without_keys_only_a_local_gateway_shows_text(upstream, through, is_open):
    upstream.chat(THINKS)
    client = through(keep_text=True, without_keys=is_open)
    assert (explained(client, client.chat("vllm/m").body["id"])["text"] is None) == is_open


def test_a_plain_request_adds_little_to_its_record(upstream):
    upstream.chat(THINKS)
    with gateway({"x": upstream.url}) as client:
        client.chat("x/m")
    ((asked, applied, attempts),) = ledger("asked, applied, attempts")
    assert (asked, applied) == ('{"messages":1}', "{}")
    assert len(attempts) < 70


@pytest.mark.parametrize(
    "query",
    ["limit=0", "limit=201", "limit=x", "after=%00", "outcome=bad", "repair=%25", "since=May", "until="],
)
def test_a_wrong_parameter_is_refused(through, query):
    reply = through().send(f"/v1/requests?{query}")
    assert (reply.status, reply.error["param"]) == (400, query.partition("=")[0])


def test_the_command_says_where_it_looked(capsys):
    assert main(["explain", "req_none"]) == 1
    assert "no request req_none" in capsys.readouterr().err
