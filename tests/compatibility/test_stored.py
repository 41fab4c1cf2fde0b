"""What earlier releases stored opens whole. `make_fixtures.py` says how each thing was made.

`told.json` has what that release told its users of the same data. Never edit a fixture to make a test pass.
"""

import json
import os
import shutil
import socket
import subprocess
import sys
from contextlib import chdir, contextmanager, nullcontext
from unittest import mock
from urllib.request import Request, urlopen

import pytest

from tests.compatibility.installation import (
    FIXTURES,
    FORMATS,
    KINDS,
    PLAIN,
    SIGNING,
    SWEEP_PORT,
    TOOLS,
    Installation,
)
from tests.support.gateway import HELLO
from tests.support.keys import bearer, printed
from tests.support.scripted import says, scripted, usage
from tests.support.services import postgres
from tests.support.waiting import eventually

COMMAND = [sys.executable, "-m", "thinkwire"]
EVERY_FIXTURE = [
    pytest.param(
        FIXTURES / name / kind, id=f"{name}-{kind}", marks=[pytest.mark.engines] * (kind == "postgres")
    )
    for name in FORMATS
    for kind in KINDS
]


class ThisRelease(Installation):
    """Its commands run in this process, which saves starting a Python for each."""

    def run(self, *words):
        with chdir(self.folder), mock.patch.dict(os.environ, THINKWIRE_HOME=str(self.home)):
            return printed(*words)


def told_by(fixture):
    return json.loads((fixture / "told.json").read_text())


def as_far_as(old, new):
    """`new`, without the fields that have been added since `old`."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_far_as(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return pytest.approx(new, rel=1e-12, abs=0) if isinstance(new, float) else new


def assert_keeps(old, new):
    assert as_far_as(old, new) == old


def signed(text):
    return [{"type": "reasoning.text", "text": text, "signature": f"Signed: {text}"}]


@contextmanager
def restored(fixture, folder, upstream):
    kind = fixture.name
    shutil.copytree(fixture, folder, dirs_exist_ok=True)
    with postgres() if kind == "postgres" else nullcontext() as server:
        if server:
            load = ["psql", "-qX", "-v", "ON_ERROR_STOP=1", "-f", folder / "database.sql", server.url]
            subprocess.run(load, check=True, stdout=subprocess.DEVNULL)
        yield ThisRelease(kind, COMMAND, folder, upstream.url, server and server.url)


class Upgraded:
    """A gateway on a copy of the fixtures, and what it reported before any new request."""

    def __init__(self, installation, client, upstream):
        self.installation, self.client, self.upstream = installation, client, upstream
        self.told = told_by(installation.folder)
        self.keys = {name: bearer(key) for name, key in self.told["keys"].items()}
        self.owner, self.stranger = self.keys.get("ann", {}), self.keys.get("boss", bearer("another"))
        eventually(lambda: not installation.backlog())
        self.first_reports = installation.reports(client, self.keys.get("boss", {}))

    def history_sent(self, path, headers, **body):
        """The messages that the upstream gets for this request."""
        reply = self.client.send(path, body, headers)
        assert reply.status == 200, reply.body
        return self.upstream.sent[-1]["messages"]


@pytest.fixture(scope="module", params=EVERY_FIXTURE)
def old(request, tmp_path_factory):
    with (
        scripted() as upstream,
        restored(request.param, tmp_path_factory.mktemp("old"), upstream) as installation,
        installation.serving() as client,
    ):
        upstream.chat(says([{"reasoning_content": "Hm."}, {"content": "Yes"}], counts=usage(10, 7, 4)))
        yield Upgraded(installation, client, upstream)


@pytest.mark.parametrize("report", ["keys", "usage", "page", "ledger"])
def test_reports_are_as_they_were_with_the_backlog_written(old, report):
    expected = old.told["reports"][report]
    if report == "keys":
        expected = [key | {"spent_today": 0, "spent_this_month": 0} for key in expected]
    assert_keeps(expected, old.first_reports[report])


def test_old_requests_are_listed_and_explained_those_of_the_backlog_too(old):
    admin, records = old.keys.get("boss", {}), old.told["reports"]["ledger"]
    listed = old.client.send("/v1/requests?limit=200", None, admin).body["data"]
    assert [one["id"] for one in reversed(listed)][: len(records)] == [one["id"] for one in records]
    for record in records:
        found = old.client.send(f"/v1/requests/{record['id']}", None, admin).body
        decoded = {name: found[name] for name in ("text", "asked", "applied", "attempts")}
        assert_keeps(record | decoded, found)
        for name in ("asked", "applied", "attempts"):
            assert_keeps(json.loads(record.get(name) or "null"), found[name] or None)
    if "explained" in old.told:
        assert_keeps(old.told["explained"], old.client.send("/v1/requests/mine", None, old.owner).body)
    with_text = next(record for record in records if record["text"])
    explained = json.loads(old.installation.manage("explain", with_text["id"], "--json"))
    assert explained["text"] == json.loads(with_text["text"])


def test_new_requests_add_to_the_old_ledger(old):
    def requests():
        return sum(
            row["requests"] for row in old.client.send("/v1/usage?days=3660", None, admin).body["rows"]
        )

    admin = old.keys.get("boss", {})
    assert old.client.chat(PLAIN, headers=old.owner).answer == "Yes"
    eventually(lambda: requests() > len(old.told["reports"]["ledger"]))


def test_the_same_callers_get_in_under_the_same_rules(old):
    def chat(name, model=PLAIN):
        return old.client.chat(model, headers=old.keys.get(name))

    if not old.keys:
        assert chat("anyone").status == 200
        return
    callers = ("anyone", "ann", "gone", "spent", "paced", "paced")
    assert [chat(name).status for name in callers] == [401, 200, 401, 402, 200, 429]
    assert old.client.send("/metrics", None, old.keys["ann"]).error["code"] == "admin_only"
    with urlopen(Request(f"{old.client.url}/metrics", headers=old.keys["boss"])) as metrics:
        assert metrics.status == 200
    assert chat("narrow", SIGNING).error["code"] == "model_not_allowed"
    assert chat("narrow").answer.startswith("<think>")
    uncapped = old.client.send("/v1/completions", {"model": PLAIN, "prompt": "Hello"}, old.keys["narrow"])
    assert uncapped.error["code"] == "route_not_allowed"
    if "ann before" in old.keys:
        assert chat("ann before").status == 200
    # Only the file of rate limits knows of this debt.
    assert int(chat("indebted").headers["Retry-After"]) > 365 * 86400


def test_carried_thinking_is_restored_for_its_owner(old):
    def turns(model, headers):
        messages = old.told["tool_loops"][model]
        return old.history_sent("/v1/chat/completions", headers, model=model, messages=messages, tools=TOOLS)[
            1::2
        ]

    thoughts = [turn["reasoning_content"] for turn in turns(PLAIN, old.owner)]
    assert thoughts == ["A random id.", "Ein Zähler, 计数器.", "No call."]
    assert_keeps([{"reasoning_details": signed("A signed turn.")}], turns(SIGNING, old.owner))
    assert [turn["reasoning_content"] for turn in turns(PLAIN, old.stranger)] == [" "] * 3
    if messages := old.told.get("ollama_loop"):
        sent = old.history_sent(
            "/api/chat", old.owner, model=PLAIN, messages=messages, tools=TOOLS, stream=False
        )
        assert sent[1]["reasoning_content"] == "No id."


def test_old_thinking_and_responses_do_not_stay_in_the_clear(old):
    url, home = old.installation.database_url, old.installation.home

    def stored():
        if url:
            return subprocess.check_output(["pg_dump", "-t", "shelves", "-t", "cache_entries", url])
        return b"".join(
            file.read_bytes() for name in ("thinking", "responses") for file in home.glob(f"{name}.*")
        )

    texts = [text.hex().encode() if url else text for text in (b"A random id.", b"Question 2.")]
    eventually(lambda: not any(text in stored() for text in texts))
    assert len(stored()) > 4096


@pytest.mark.engines
def test_an_old_home_moves_to_postgresql_whole(tmp_path, upstream):
    with restored(FIXTURES / "format2/keyed", tmp_path, upstream), postgres() as server:
        moved = ThisRelease("postgres", COMMAND, tmp_path, upstream.url, server.url)
        for _ in range(2):
            assert moved.manage("keys", "import").startswith("Copied 9 keys")
        with moved.serving() as client:
            upstream.chat(says([{"reasoning_content": "Hm."}, {"content": "Yes"}], counts=usage(10, 7, 4)))
            old = Upgraded(moved, client, upstream)
            test_reports_are_as_they_were_with_the_backlog_written(old, "keys")
            test_reports_are_as_they_were_with_the_backlog_written(old, "page")
            test_old_requests_are_listed_and_explained_those_of_the_backlog_too(old)
            test_the_same_callers_get_in_under_the_same_rules(old)
            test_carried_thinking_is_restored_for_its_owner(old)
            test_a_chain_of_responses_is_read_and_continued(old)
            test_sealed_thinking_opens_for_its_owner(old, "encrypted_content")


def test_a_chain_of_responses_is_read_and_continued(old):
    chain = old.told["chain"]
    for response in chain["responses"]:
        path = f"/v1/responses/{response['id']}"
        assert_keeps(response, old.client.send(path, None, old.owner).body)
        assert old.client.send(path, None, old.stranger).status == 404
    assert_keeps(chain["input_items"], old.client.send(f"{path}/input_items", None, old.owner).body)

    asked = {"model": PLAIN, "input": "Question 4.", "previous_response_id": response["id"]}
    fourth = old.client.send("/v1/responses", asked, old.owner).body["id"]
    sent = old.history_sent(
        "/v1/responses", old.owner, model=PLAIN, input="Question 5.", previous_response_id=fourth
    )
    assert [message["content"] for message in sent[::2]] == [f"Question {turn}." for turn in range(1, 6)]
    assert [(message["reasoning_content"], message["content"]) for message in sent[1::2]] == [
        *((f"Thought {turn}.", f"Answer {turn}.") for turn in (1, 2, 3)),
        ("Hm.", "Yes"),
    ]


@pytest.mark.parametrize("form", ["encrypted_content", "summarized", "omitted"])
def test_sealed_thinking_opens_for_its_owner(old, form):
    def turn(headers):
        token = old.told["sealed"][form]
        if form == "encrypted_content":
            items = [
                {"type": "reasoning", "summary": [], form: token},
                {"role": "assistant", "content": "Yes"},
            ]
            return old.history_sent("/v1/responses", headers, model=SIGNING, input=[*HELLO, *items, *HELLO])[
                1
            ]
        messages = [
            *HELLO,
            {"role": "assistant", "content": [token, {"type": "text", "text": "Yes"}]},
            *HELLO,
        ]
        return old.history_sent("/v1/messages", headers, model=SIGNING, messages=messages, max_tokens=2048)[1]

    assert_keeps(signed("Sealed."), turn(old.owner)["reasoning_details"])
    assert "Signed" not in str(turn(old.stranger))


@pytest.mark.parametrize("name", FORMATS)
def test_a_sweep_makes_no_request_again(tmp_path, upstream, name):
    fixture = FIXTURES / name / "keyless"
    with restored(fixture, tmp_path, upstream) as installation, socket.socket() as refusing:
        refusing.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        refusing.bind(("127.0.0.1", SWEEP_PORT))
        assert_keeps(told_by(fixture)["sweep"], installation.sweep())
    assert (tmp_path / "results.jsonl").read_bytes() == (fixture / "results.jsonl").read_bytes()
