import asyncio
import time

import pytest

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.home import home
from thinkwire.store.cache.base import CONFLICT
from thinkwire.store.cache.encrypted import EncryptedCache
from thinkwire.store.encryption import Cipher

ANN, BOB = b"ann", b"bob"


@pytest.fixture
def now(monkeypatch):
    now = [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    return now


def cache_in(database, name="a", secret="secret", max_bytes=35_000):
    return EncryptedCache(database, name, Cipher(secret, home()), max_bytes=max_bytes, max_seconds=1000)


async def test_the_least_recently_used_goes_first_and_the_rest_expires(database, now):
    cache, other = cache_in(database), cache_in(database, "b")
    keys, value = [b"\0", b"1", b"2", b"3", b"large"], bytes(10_000)
    await other.put(ANN, [b"other"], b"theirs")
    for key in keys[:3]:
        now[0] += 20
        await cache.put(ANN, [key], value)
    assert await cache.get([b"\0"]) == {b"\0": value}
    await cache.put(ANN, [b"3"], value)
    with pytest.raises(ThinkwireError, match="max_megabytes"):
        await cache.put(ANN, [b"large"], value * 4)
    assert set(await cache.get(keys)) == {b"\0", b"2", b"3"}
    await cache.delete([b"2"])
    assert set(await cache.get(keys)) == {b"\0", b"3"}

    now[0] += 1001
    assert await cache.get(keys) == {}
    await cache.prune()
    assert await database.fetch("SELECT cache FROM cache_entries") == [("b",)]


async def test_eviction_takes_from_the_owner_who_holds_the_most(database, now):
    cache, keys = cache_in(database), [b"%d" % number for number in range(40)]
    for key in keys:
        now[0] += 1
        await cache.put(ANN if key in keys[:5] else BOB, [key], bytes(2000))
    kept = await cache.get(keys)
    assert set(kept) == {*keys[:5], *keys[-10:]}
    await cache.put(b"newcomer", [b"new"], bytes(9000))
    assert set(await cache.get([b"new", *keys[:5]])) == {b"new", *keys[:5]}


async def test_among_very_many_owners_the_oldest_go(database, now):
    cache, keys = cache_in(database), [b"%d" % number for number in range(200)]
    for key in keys:
        now[0] += 1
        await cache.put(key, [key], bytes(100))
    kept = await cache.get(keys)
    assert 100 < len(kept) < 120
    assert set(kept) == set(keys[-len(kept) :])


async def test_different_values_under_one_key_conflict_until_they_expire(database, now):
    workers = [cache_in(database) for _ in range(2)]
    await asyncio.gather(*(one.put(ANN, [b"same"], b"1") for one in workers))
    await asyncio.gather(*(one.put(ANN, [b"both"], b"%d" % at) for at, one in enumerate(workers)))
    await workers[0].put(ANN, [b"both"], b"0")
    assert await workers[0].get([b"same", b"both"]) == {b"same": b"1", b"both": CONFLICT}
    now[0] += 1001
    await workers[0].put(ANN, [b"both"], b"2")
    assert await workers[0].get([b"both"]) == {b"both": b"2"}


async def test_an_entry_takes_both_its_key_and_the_secret(database):
    await cache_in(database).put(b"the owner", [b"the key"], b"the text")
    assert "the " not in str(await database.fetch("SELECT * FROM cache_entries"))
    assert await cache_in(database, secret="another").get([b"the key"]) == {}
    await database.execute("UPDATE cache_entries SET value = ?", (bytes(40),))
    with pytest.raises(ThinkwireError, match="damaged"):
        await cache_in(database).get([b"the key"])


async def test_plain_rows_are_encrypted_whole_by_workers_that_start_together(database):
    items = {b"%d" % number: b"value %d" % number for number in range(600)}
    rows = [("a", key, time.time(), value) for key, value in items.items()]
    await database.transact([("INSERT INTO shelves VALUES (?, ?, ?, ?)", rows)])
    found = await asyncio.gather(*(cache_in(database).get(list(items)) for _ in range(3)))
    assert found == [items] * 3
    assert await database.fetch("SELECT key FROM shelves") == []
