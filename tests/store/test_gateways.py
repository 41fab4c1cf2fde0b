"""Whole gateways, each a process with a home of its own, on one database."""

import asyncio
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from subprocess import PIPE

import pytest

from tests.support.gateway import HELLO, serving
from tests.support.keys import bearer, new_key
from tests.support.scripted import DONE, chunk, says, usage, usage_chunk
from tests.support.services import PASSWORD
from tests.support.waiting import eventually
from thinkwire.core.home import home
from thinkwire.store.database.connect import open_database_for

MODEL = "deepseek/deepseek-v4-pro"
TOOLS = [{"type": "function", "function": {"name": "stock"}}]
THINKS = says([{"reasoning_content": "Hm."}, {"content": "Yes"}], counts=usage(10, 7, 4))


@pytest.fixture
def start(upstream, tmp_path, own_home):
    upstream.chat(THINKS)
    with ExitStack() as stack:

        def gateway(url, home=None):
            config, home = tmp_path / f"{home or 'own'}.toml", tmp_path / home if home else own_home
            config.write_text(f'database_url = "{url or ""}"\nprice = {{ input = 1, output = 2 }}')
            flags = [f"--config={config}", f"--upstream=deepseek={upstream.url}"]
            process, client = stack.enter_context(serving(*flags, THINKWIRE_HOME=str(home)))
            # The log is read, so that a full pipe never stops the gateway.
            process.log = stack.enter_context(ThreadPoolExecutor(1)).submit(process.stderr.read)
            stack.callback(process.kill)
            return process, client

        yield gateway


def query(url, sql):
    async def fetch():
        database = open_database_for(url)
        try:
            return await database.fetch(sql)
        finally:
            await database.close()

    return asyncio.run(fetch())


def assert_ledger_comes_to_equal(url, replies):
    told = sorted(
        (
            one.headers["x-request-id"],
            one.usage["prompt_tokens"],
            one.usage["completion_tokens"],
            one.count[0],
        )
        for one in replies
    )
    sql, deadline = (
        "SELECT id, prompt_tokens, completion_tokens, reasoning_tokens FROM ledger",
        time.time() + 30,
    )
    while (rows := sorted(query(url, sql))) != told and time.time() < deadline:
        time.sleep(0.1)
    assert rows == told
    ((requests, cost),) = query(url, "SELECT SUM(requests), SUM(cost) FROM daily_usage")
    assert (requests, cost) == (len(told), pytest.approx(len(told) * 24e-6))


def test_sigterm_loses_no_record_not_even_an_open_streams(url, start, upstream):
    process, client = start(url)
    replies = [client.chat(MODEL) for _ in range(5)]
    upstream.chat(
        [
            chunk({"reasoning_content": "Hm."}),
            0.5,
            chunk({"content": "4"}, "stop"),
            usage_chunk(usage(10, 7, 4)),
            DONE,
        ]
    )
    with ThreadPoolExecutor() as pool:
        last = pool.submit(client.chat, MODEL, stream=True)
        eventually(lambda: len(upstream.sent) >= 6 or last.done())
        process.terminate()
    assert process.wait(30) == 0
    assert_ledger_comes_to_equal(url, [*replies, last.result()])


def test_kill_9_keeps_what_is_a_second_old(start):
    process, client = start(None)
    replies = [client.chat(MODEL) for _ in range(5)]
    time.sleep(1)
    process.kill()
    process.wait()
    start(None)
    assert_ledger_comes_to_equal(None, replies)


@pytest.mark.engines
def test_two_gateways_share_thinking_responses_and_the_seal(empty_url, start, upstream):
    clients, messages = [start(empty_url, home)[1] for home in "ab"], list(HELLO)
    for turn in range(4):
        call = {
            "id": f"call_{turn:016}",
            "type": "function",
            "function": {"name": "stock", "arguments": "{}"},
        }
        upstream.chat(
            says(
                [{"reasoning_content": f"Step {turn}."}, {"tool_calls": [call | {"index": 0}]}], "tool_calls"
            )
        )
        clients[turn % 2].chat(MODEL, messages, tools=TOOLS)
        messages += [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "14"}]
    carried = [message["reasoning_content"] for message in upstream.sent[-1]["messages"][1::2]]
    assert carried == ["Step 0.", "Step 1.", "Step 2."]

    upstream.chat(THINKS)
    asked = {"model": MODEL, "input": "Hello", "include": ["reasoning.encrypted_content"]}
    made = clients[0].send("/v1/responses", asked).body
    assert clients[1].send(f"/v1/responses/{made['id']}").body == made

    sealed = {"type": "reasoning", "summary": [], "encrypted_content": made["output"][0]["encrypted_content"]}
    clients[1].send("/v1/responses", asked | {"input": [*HELLO, sealed, made["output"][1], *HELLO]})
    assert upstream.sent[-1]["messages"][1]["reasoning_content"] == "Hm."


@pytest.mark.engines
def test_postgres_killed_under_load_fails_no_request_and_loses_no_record(server, empty_url, start):
    (first, one), (_, other) = (start(empty_url, home) for home in "ab")
    replies, deadline = [one.chat(MODEL), other.chat(MODEL)], time.time() + 60

    def load(client, stream):
        while time.time() < deadline:
            replies.append(client.chat(MODEL, stream=stream))

    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(load, client, stream) for client in (one, other) for stream in (False, True)]
        try:
            time.sleep(0.5)
            server.kill()
            time.sleep(1)
            assert one.send("/v1/usage").status == 503
            server.start()
            time.sleep(1)
        finally:
            deadline = 0
    assert [done.result() for done in loads] == [None] * 4
    assert {reply.status for reply in replies} == {200}
    assert_ledger_comes_to_equal(empty_url, replies)
    first.terminate()
    assert "kept until they can be written" in first.log.result()
    assert PASSWORD not in first.log.result()


@pytest.mark.engines
def test_gateways_stopped_while_postgres_is_away_leave_their_records_for_the_next(server, empty_url, start):
    (stopped, one), (killed, other) = (start(empty_url, home) for home in "ab")
    replies = [one.chat(MODEL), other.chat(MODEL)]
    server.kill()
    try:
        replies.append(other.chat(MODEL))
        time.sleep(1)
        killed.kill()
        replies.append(one.chat(MODEL))
        stopped.terminate()
        assert stopped.wait(30) == 0
        late, _ = start(empty_url, "c")
        assert late.wait(30) == 1
        assert "Cannot use PostgreSQL" in late.log.result()
    finally:
        server.start()
    for name in "ab":
        start(empty_url, name)
    assert_ledger_comes_to_equal(empty_url, replies)


@pytest.mark.engines
def test_without_postgres_only_what_needs_a_stored_response_fails(server, empty_url, start):
    _, client = start(empty_url)
    asked = {"model": MODEL, "input": "Hello"}
    earlier = client.send("/v1/responses", asked).body["id"]
    call = {"id": "call_1", "type": "function", "function": {"name": "stock", "arguments": "{}"}}
    loop = [*HELLO, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "14"}]
    server.kill()
    try:
        assert client.chat(MODEL, loop, tools=TOOLS).answer == "Yes"
        assert client.send("/v1/responses", asked).status == 200
        assert client.send("/v1/responses", asked | {"previous_response_id": earlier}).status >= 500
    finally:
        server.start()
    assert client.send("/v1/responses", asked | {"previous_response_id": earlier}).status == 200


@contextmanager
def ledger_locked(url):
    """SQLite has one lock for all its tables."""
    if url:
        with subprocess.Popen(["psql", "-qXAt", url], stdin=PIPE, stdout=PIPE, text=True) as psql:
            print("BEGIN; LOCK ledger; SELECT 'held';", file=psql.stdin, flush=True)
            assert psql.stdout.readline() == "held\n"
            yield
    else:
        with closing(sqlite3.connect(home() / "thinkwire.sqlite3")) as database:
            database.execute("BEGIN IMMEDIATE")
            yield


def test_a_locked_ledger_holds_up_no_key_and_no_stored_response(url, through, upstream, tmp_path):
    (config := tmp_path / "keys.toml").write_text(f'database_url = "{url or ""}"')
    upstream.chat(THINKS)
    ann, client = new_key("ann", f"--config={config}"), through(database_url=url)
    with ledger_locked(url), ThreadPoolExecutor(8) as pool:
        made = client.send("/v1/responses", {"model": "vllm/m", "input": "Hello"}, ann).body
        eventually(lambda: list(home().glob("backlog/*.json")))
        reports = [pool.submit(client.send, "/v1/requests", None, ann) for _ in range(8 if url else 0)]
        # An unknown key is a 401 only if the keys could just be read.
        assert client.send("/v1/models", headers=bearer("tw-unknown")).status == 401
        assert client.send(f"/v1/responses/{made['id']}", headers=ann).body == made
        assert not any(report.done() for report in reports)
        assert {report.result().status for report in reports} <= {503}
    eventually(lambda: query(url, "SELECT COUNT(*) FROM ledger") == [(1,)])
