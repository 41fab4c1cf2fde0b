"""What a running gateway leaves in its home."""

import sqlite3
from contextlib import closing

import pytest

from tests.support.responses import respond
from tests.support.scripted import error, says
from tests.support.waiting import eventually
from thinkwire.core.errors import ConfigError
from thinkwire.core.home import home
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.key_marker import sign_of_keys

MODEL = "deepseek/deepseek-v4-pro"
FUNCTION = {"name": "stock", "arguments": '{"item": "PRIVATE argument"}'}
CALL = {"index": 0, "id": "call_7Hq2LmX9cR4tB8vN", "type": "function", "function": FUNCTION}
TOOLS = [{"type": "function", "name": "stock", "description": "PRIVATE tool"}]


@pytest.fixture
def client(through, upstream):
    deltas = [
        {"reasoning_content": "PRIVATE thinking"},
        {"content": "PRIVATE answer"},
        {"tool_calls": [CALL]},
    ]
    upstream.chat(says(deltas, "tool_calls"))
    return through("deepseek", keep_text=True)


def on_disk():
    return b"".join(file.read_bytes() for file in home().rglob("*") if file.is_file())


def values(name):
    with closing(sqlite3.connect(home() / f"{name}.sqlite3")) as db:
        return [value for (value,) in db.execute("SELECT value FROM cache_entries")]


def test_no_text_is_in_the_caches_the_ledger_or_its_backlog(client, upstream, stream):
    response = respond(
        client, MODEL, "PRIVATE prompt", tools=TOOLS, instructions="PRIVATE", stream=stream
    ).body
    assert client.send(f"/v1/requests/{response['id']}").status == 200
    with closing(sqlite3.connect(home() / "thinkwire.sqlite3")) as ledger:
        ledger.execute("BEGIN IMMEDIATE")
        upstream.chat(lambda body: error(400, "Cannot read: PRIVATE prompt"))
        assert client.chat(MODEL, "PRIVATE prompt").status == 400
        eventually(lambda: list(home().glob("backlog/*.json")))
        written = b"".join(file.read_bytes() for file in home().glob("backlog/*.json"))
    assert values("thinking") and values("responses")
    assert b"PRIVATE" not in written + on_disk()
    assert CALL["id"].encode() not in on_disk()


def test_store_false_writes_no_response_and_no_thinking(client, stream):
    assert respond(client, MODEL, tools=TOOLS, store=False, stream=stream).body["output"][0][
        "encrypted_content"
    ]
    assert [*home().glob("thinking*"), *home().glob("responses*")] == []


def test_a_deleted_response_and_its_thinking_leave_no_bytes_while_the_gateway_runs(client):
    response = respond(client, MODEL, tools=TOOLS).body
    stored = values("thinking") + values("responses")
    assert len(stored) == 3
    client.send(f"/v1/responses/{response['id']}", method="DELETE")
    left = on_disk()
    assert [value for value in stored if value[:32] in left] == []


def test_a_home_that_cannot_be_read_is_named(monkeypatch, tmp_path):
    monkeypatch.setenv("THINKWIRE_HOME", str(tmp_path / ("x" * 300)))
    with pytest.raises(ConfigError, match="THINKWIRE_HOME"):
        sign_of_keys()


@pytest.mark.parametrize(
    ("query", "variable"),
    [
        ("sslmode=require&channel_binding=require", None),
        ("channel%5Fbinding=%72equire", None),
        ("gssencmode=require", None),
        ("", "PGCHANNELBINDING"),
    ],
)
def test_a_safeguard_that_the_driver_lacks_is_refused(monkeypatch, query, variable):
    if variable:
        monkeypatch.setenv(variable, "require")
    with pytest.raises(ConfigError, match="sslmode=verify-full"):
        open_database_for(f"postgresql://127.0.0.1/db?{query}")
