import asyncio
import time

from tests.support.records import MIDNIGHT, ledger, record
from tests.support.waiting import eventually
from thinkwire.store.batch import write_batch
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.retention import prune
from thinkwire.store.usage import Scope, totals


async def test_old_records_go_in_small_steps_and_the_sums_stay(database, monkeypatch):
    monkeypatch.setattr("thinkwire.store.retention._MAX_ROWS", 50)
    await write_batch(database, [record(time=MIDNIGHT + at) for at in range(-300, 2)])
    execute, left = database.execute, [302]

    async def counted(sql, params):
        await execute(sql, params)
        left.append((await database.fetch("SELECT COUNT(*) FROM ledger"))[0][0])

    database.execute = counted
    await prune(database, MIDNIGHT)
    assert left[-1] == 2
    assert max(map(int.__sub__, left, left[1:])) <= 50
    assert [row["requests"] for row in await totals(database, Scope())] == [300, 2]


def test_a_gateway_prunes_only_if_it_is_told_to(through):
    async def fill():
        database = open_database_for(None)
        await write_batch(database, [record(id=f"{age}", time=time.time() - age * 86400) for age in (31, 29)])
        await database.close()

    asyncio.run(fill())
    assert len(through().send("/v1/requests").body["data"]) == 2
    through(ledger={"max_days": 30})
    eventually(lambda: ledger("id") == [("29",)])


def test_an_errors_message_expires_like_a_stored_response(through):
    async def fill():
        async with open_database_for(None) as database:
            await write_batch(
                database, [record(time=time.time() - age * 86400, message="m") for age in (8, 6)]
            )

    asyncio.run(fill())
    through()
    eventually(lambda: ledger("message") == [(None,), ("m",)])
