import asyncio
import random
import sqlite3
import time
from contextlib import AsyncExitStack, closing

import pytest

from tests.support import services
from thinkwire.core.errors import ConfigError
from thinkwire.store.limits import counter, file, meters, valkey
from thinkwire.store.limits.counter import Counter
from thinkwire.store.limits.file import CountsFile
from thinkwire.store.limits.meters import Counts, Meter, Report
from thinkwire.store.limits.valkey import ValkeyLink

ENGINES = pytest.mark.engines


@pytest.fixture(params=["file", pytest.param("valkey", marks=ENGINES)])
async def pair(request, tmp_path):
    """The counters of two workers."""
    async with AsyncExitStack() as stack:
        if request.param == "file":
            files = [stack.enter_context(closing(CountsFile(tmp_path / "limits.sqlite3"))) for _ in "ab"]
            yield [Counter(one, None) for one in files]
        else:
            url = stack.enter_context(services.valkey()).url
            links = [ValkeyLink(url) for _ in "ab"]
            for link in links:
                stack.push_async_callback(link.close)
            yield [Counter(None, link) for link in links]


def requests(limit):
    return Meter(name="requests", room=limit - 0.999, per_second=limit / 60, takes=True)


def spending(**fields):
    return Meter(name="spending", room=1, **fields)


async def passed(counter, meter, *amounts):
    (verdict,) = await counter.judge([Report([meter], [[amount] for amount in amounts])])
    return sum(verdict.passed)


@pytest.mark.parametrize("limit", [1, 7])
async def test_two_workers_together_take_the_limit_and_no_more(pair, limit):
    assert sum(await asyncio.gather(*(passed(one, requests(limit), *[1] * 5) for one in pair))) == limit


async def test_a_bucket_refills(pair):
    one, other = pair
    await passed(one, Meter(name="tokens", room=600, per_second=10, added=602))
    assert await passed(other, Meter(name="tokens", room=600, per_second=10), 0) == 0
    await asyncio.sleep(0.25)
    assert await passed(other, Meter(name="tokens", room=600, per_second=10), 0) == 1


async def test_what_one_worker_holds_is_closed_to_the_other_until_it_settles(pair):
    one, other = pair
    assert await passed(one, spending(), 0.6, 0.6, 0.6) == 2
    assert [await passed(other, spending(), amount) for amount in (0.1, 0)] == [0, 1]
    await passed(one, spending(held=0.6, added=0.1))
    assert await passed(other, spending(), 0.2, 0.2, 0.2) == 2


async def test_what_a_dead_worker_held_lapses(pair, monkeypatch):
    for module in (meters, counter):
        monkeypatch.setattr(module, "HOLD_SECONDS", 0.05)
    assert await passed(pair[0], spending(), 5) == 1
    await asyncio.sleep(0.06)
    assert await passed(pair[1], spending(), 5) == 1


async def test_a_total_starts_from_the_ledger_and_again_in_each_period(pair):
    await passed(pair[0], spending(period="monday", floor=0.75, added=0.25))
    assert [await passed(pair[1], spending(period=day), 0) for day in ("monday", "tuesday")] == [0, 1]


async def test_the_shared_counts_judge_as_those_in_memory_do(pair):
    chance, counts = random.Random(1), Counts()
    for _ in range(60):
        worker, name = chance.randrange(2), chance.choice("abcdef")
        amounts = [chance.choice((0, 0, 1, 4)) for _ in range(4)]
        three = [
            Meter(name=f"{name}:requests", room=9.5, per_second=1e-4, takes=True),
            Meter(name=f"{name}:tokens", room=20.5, per_second=1e-4, added=amounts[0], held=amounts[1]),
            Meter(
                name=f"{name}:spending", room=20, added=amounts[2], held=amounts[3], floor=chance.randrange(9)
            ),
        ]
        asks = [[chance.choice((None, 0, 1, 3)) for _ in three] for _ in range(chance.randrange(5))]
        expected = counts.judge(Report(three, asks), str(worker), time.time())
        (verdict,) = await pair[worker].judge([Report(three, asks)])
        assert (verdict.passed, verdict.used) == (expected.passed, pytest.approx(expected.used, abs=0.01))


@pytest.mark.parametrize("fault", ["locked", "full"])
async def test_a_file_that_fails_stops_nothing_and_refills_no_bucket(tmp_path, monkeypatch, caplog, fault):
    monkeypatch.setattr(file, "_TIMEOUT_SECONDS", 0.05)
    path = tmp_path / "limits.sqlite3"
    with closing(CountsFile(path)) as shared, closing(sqlite3.connect(path, isolation_level=None)) as other:
        one = Counter(shared, None)
        assert await passed(one, requests(5), 1, 1) == 2
        refuse = (
            "CREATE TRIGGER refuse BEFORE INSERT ON tallies BEGIN SELECT RAISE(FAIL, 'disk is full'); END"
        )
        other.execute("BEGIN IMMEDIATE" if fault == "locked" else refuse)
        judging = asyncio.create_task(passed(one, requests(5), 1))
        await asyncio.sleep(0)
        assert not judging.done()  # The loop has gone on.
        assert await judging + await passed(one, requests(5), 1) == 2
        other.execute("ROLLBACK" if fault == "locked" else "DROP TRIGGER refuse")
        await passed(one, requests(5))
        assert await passed(Counter(shared, None), requests(5), 1, 1, 1) == 1
    assert (caplog.text.count("counts limits alone"), caplog.text.count("is back")) == (1, 1)


@ENGINES
async def test_a_busy_worker_does_not_take_valkey_to_be_unavailable(monkeypatch, caplog):
    async def busy():
        for _ in range(4):
            time.sleep(0.4)  # noqa: ASYNC251
            await asyncio.sleep(0)

    with services.valkey() as server:
        link = ValkeyLink(server.url)
        *told, _ = await asyncio.gather(*(link.command("INCR", "n") for _ in range(2000)), busy())
        await link.close()
    assert (max(told), caplog.text) == (2000, "")


@ENGINES
async def test_a_valkey_that_freezes_refills_no_bucket(monkeypatch):
    monkeypatch.setattr(valkey, "_TIMEOUT_SECONDS", 0.5)
    with services.valkey() as server:
        one = Counter(None, link := ValkeyLink(server.url))
        assert await passed(one, requests(5), 1, 1, 1) == 3
        with server.frozen():
            assert await passed(one, requests(5), *[1] * 9) == 2
        await link.close()


@pytest.mark.parametrize("url", ["http://:hunter2@127.0.0.1", "valkey://:hunter2@127.0.0.1?nonsense=1"])
def test_a_wrong_url_is_refused_without_its_password(url):
    with pytest.raises(ConfigError, match="valkey_url") as caught:
        ValkeyLink(url)
    assert "hunter2" not in str(caught.value)
