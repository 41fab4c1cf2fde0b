import time

import pytest

from thinkwire.store.cache.shared import SharedCache
from thinkwire.store.database.connect import open_database_for

pytestmark = pytest.mark.engines


async def test_what_was_used_longest_ago_goes_first_and_the_rest_expires(empty_url, monkeypatch):
    database, now = open_database_for(empty_url), [time.time()]
    monkeypatch.setattr(time, "time", lambda: now[0])
    cache, other = (SharedCache(database, name, max_bytes=35_000, max_seconds=1000) for name in "ab")
    keys, value = [b"\0", b"1", b"2", b"3", b"large"], bytes(10_000)
    await other.put(b"1", b"theirs")
    for key in keys[:3]:
        now[0] += 20
        await cache.put(key, value)
    assert await cache.get([b"\0"]) == {b"\0": value}
    await cache.put(b"3", value)
    await cache.put(b"large", value * 4)
    assert set(await cache.get(keys)) == {b"\0", b"2", b"3"}
    await cache.delete(b"2")
    assert set(await cache.get(keys)) == {b"\0", b"3"}
    assert await other.get(keys) == {b"1": b"theirs"}

    now[0] += 1001
    assert await cache.get(keys) == {}
    await cache.prune()
    assert await database.fetch("SELECT shelf FROM shelves") == [("b",)]
    await database.close()
