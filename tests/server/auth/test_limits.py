"""Reserving and settling, and what a request costs that its client leaves."""

import asyncio
import json
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace

import pytest

from tests.support.gateway import HELLO
from tests.support.keys import keys, new_key
from tests.support.records import ledger, record
from tests.support.scripted import says, usage
from tests.support.waiting import eventually
from thinkwire.core.explanation import Attempt
from thinkwire.pipeline import pace
from thinkwire.server.auth import account, keyring
from thinkwire.server.auth.estimate import Demand, Estimates, Use
from thinkwire.store.batch import write_batch
from thinkwire.store.database.connect import open_database_for

M = "vllm/DeepSeek-R1"
# A reply below costs 0.25.
PRICE = {"output": 2500}
BODY = {"model": M, "messages": HELLO, "prompt": "Hello"}
PATHS = ["/v1/chat/completions", "/v1/completions"]


@pytest.fixture(autouse=True)
def engine(upstream, monkeypatch):
    """It replies while its gate is open."""
    monkeypatch.setattr(keyring, "_REFRESH_SECONDS", 0.05)
    engine = SimpleNamespace(gate=threading.Event(), tokens=100)

    async def reply(body):
        await asyncio.sleep(0.02)
        while not engine.gate.is_set():  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        return says([{"content": "Hi"}], counts=usage(10, engine.tokens))(body)

    engine.gate.set()
    upstream.routes |= dict.fromkeys(PATHS, reply)
    return engine


def burst(client, key, count=20, path=PATHS[0], **fields):
    with ThreadPoolExecutor(count) as pool:
        return Counter(pool.map(lambda _: client.send(path, BODY | fields, key).status, range(count)))


@pytest.mark.parametrize("fields", [{}, {"max_tokens": 100}])
@pytest.mark.parametrize(
    ("limit", "path", "refusal"),
    [
        ("--max-spend=1", PATHS[0], 402),
        ("--max-daily-spend=1", PATHS[1], 402),
        ("--max-monthly-spend=1", PATHS[0], 402),
        ("--tpm=400", PATHS[0], 429),
    ],
)
def test_a_burst_uses_its_limit_and_one_request_more_at_most(through, limit, path, refusal, fields):
    key = new_key("ann", limit)
    told = burst(through(price=PRICE), key, path=path, **fields)
    assert told in ({200: 4, refusal: 16}, {200: 5, refusal: 15})


def test_a_burst_that_fits_is_served_though_its_estimates_do_not(through):
    assert burst(through(price=PRICE), new_key("ann", "--max-spend=6", "--tpm=3000")) == {200: 20}


def test_cheap_requests_do_not_open_the_way_to_a_burst_of_dear_ones(through, engine):
    key, client, engine.tokens = new_key("ann", "--max-spend=1"), through(price=PRICE), 1
    assert [client.send(PATHS[0], BODY, key).status for _ in range(8)] == [200] * 8
    engine.tokens = 100
    engine.gate.clear()  # No reply may correct the estimate before the whole burst has arrived.
    threading.Timer(0.3, engine.gate.set).start()
    assert 4 <= burst(client, key)[200] <= 8


def test_an_estimate_is_learned_from_like_requests_and_trusted_for_more_with_each_reply():
    estimates, demand = Estimates(), Demand(M, None, 10, 8000)
    for _ in range(3):
        estimates.learn(demand, Use(50, 0), in_flight=20)
    assert [estimates.guess(demand, ahead).tokens for ahead in (2, 3)] == [50, 8010]
    assert estimates.guess(demand._replace(prompt=5000), 0).tokens == 13000


def test_a_request_waits_only_so_long_for_what_others_hold(upstream, through, engine):
    key = new_key("ann", "--max-spend=1")
    client = through(models={M: {"price": PRICE}}, limits={"reserve_seconds": 0.05})
    engine.gate.clear()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(client.chat, M, headers=key)
        eventually(lambda: upstream.sent)
        refused = client.chat(M, headers=key)
        free = pool.submit(client.chat, "vllm/unpriced", headers=key)
        eventually(lambda: len(upstream.sent) == 2)
        engine.gate.set()
    assert (refused.status, refused.headers["Retry-After"], "reserved" in refused.error["message"]) == (
        429,
        "5",
        True,
    )
    assert (first.result().status, free.result().status, client.chat(M, headers=key).status) == (
        200,
        200,
        200,
    )


def test_a_key_that_is_revoked_while_its_request_waits_is_refused(upstream, through, engine, monkeypatch):
    key, client, asks = new_key("ann", "--max-spend=1"), through(price=PRICE), []
    monkeypatch.setattr(Estimates, "guess", lambda self, demand, ahead: asks.append(ahead) or Use(0, 9))
    engine.gate.clear()
    with ThreadPoolExecutor() as pool:
        replies = [pool.submit(client.chat, M, headers=key) for _ in range(2)]
        eventually(lambda: 1 in asks and upstream.sent)
        keys("revoke", "ann")
        eventually(lambda: client.send("/v1/models", headers=key).status == 401)
        engine.gate.set()
    assert sorted(reply.result().status for reply in replies) == [200, 401]


def test_a_request_that_fails_or_is_left_frees_what_it_held(upstream, through, engine):
    key, client = new_key("ann", "--max-spend=1"), through(price=PRICE, limits={"reserve_seconds": 5})
    engine.gate.clear()
    with client.connected() as running, client.connected() as waiting:
        for connection in (running, waiting):
            connection.request("POST", PATHS[0], json.dumps(BODY), key)
        eventually(lambda: upstream.sent)
    engine.gate.set()
    assert client.send("/v1/embeddings", {"model": M, "input": "a" * 9}, key).status == 404
    assert client.chat(M, headers=key).status == 200


async def spend(days_ago, cost):
    database = open_database_for(None)
    await write_batch(
        database, [record(key="ann", cost=cost, time=datetime.now(UTC).timestamp() - days_ago * 86400)]
    )
    await database.close()


@pytest.mark.parametrize(("flag", "days", "word"), [("daily", 1, "day"), ("monthly", 31, "month")])
def test_only_this_periods_spending_counts(through, flag, days, word):
    key = new_key("ann", f"--max-{flag}-spend=1")
    asyncio.run(spend(days, 50))
    asyncio.run(spend(0, 0.75))
    client = through(price=PRICE)
    served, refused = (client.chat(M, headers=key) for _ in range(2))
    assert (served.status, refused.error["code"]) == (200, "insufficient_quota")
    today = datetime.now(UTC).date()
    renewed = (
        today + timedelta(1) if days == 1 else date(today.year + today.month // 12, today.month % 12 + 1, 1)
    )
    assert f"of 1 a {word}. It starts again on {renewed}" in refused.error["message"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(account, "_day", lambda seconds: renewed)
        assert client.chat(M, headers=key).status == 200


@pytest.mark.parametrize(("flag", "low", "high"), [("--tpm", 1, 10**6), ("--max-spend", 0.1, 99)])
def test_raising_a_limit_frees_a_key(through, flag, low, high):
    key, client = new_key("ann", flag, low), through(price=PRICE)
    assert [client.chat(M, headers=key).status == 200 for _ in range(2)] == [True, False]
    keys("edit", "ann", flag, high)
    eventually(lambda: client.chat(M, headers=key).status == 200, 5)


@pytest.mark.parametrize("path", PATHS)
def test_an_unstreamed_request_that_is_left_is_charged_an_estimate(
    upstream, through, engine, path, monkeypatch
):
    monkeypatch.setattr(pace, "_USUAL", 10**6)
    monkeypatch.setattr(pace, "_FASTEST", 10**6)
    key, client = new_key("ann", "--max-spend=1"), through(price=PRICE, answer_reserve=0)
    engine.gate.clear()
    with client.connected() as connection:
        connection.request("POST", path, json.dumps(BODY | {"max_tokens": 400}), key)
        eventually(lambda: upstream.sent)
        assert not upstream.left.wait(0.02)
    eventually(lambda: ledger("id"))
    charged = ledger("outcome, count, prompt_tokens > 0, completion_tokens, cost")
    assert (charged, client.chat(M, headers=key).status) == ([("cancelled", "estimate", 1, 400, 1)], 402)


def test_that_estimate_follows_the_models_own_pace():
    paces = pace.Paces()
    paces.learn(record(model=M, completion_tokens=800, attempts=(Attempt("a", seconds=2),)), choices=2)
    assert [paces.tokens(M, 10, None), paces.tokens(M, 10, 300), paces.tokens("other/m", 10, None)] == [
        2000,
        300,
        500,
    ]
