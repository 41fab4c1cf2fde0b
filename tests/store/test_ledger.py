import asyncio
import os
from datetime import date

import pytest

from tests.support.records import MIDNIGHT, record
from thinkwire.store.batch import write_batch
from thinkwire.store.database.base import DatabaseError
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.encryption import Cipher
from thinkwire.store.ledger import Ledger
from thinkwire.store.private import decrypted
from thinkwire.store.requests import explain
from thinkwire.store.usage import Scope, endings, lengths, spent_by_key, totals

CIPHER = Cipher("a secret", None)


class Unreliable:
    """A database whose writes meet `fault`, before the commit or after it."""

    def __init__(self, database, fault):
        self.database, self.fault = database, fault
        self.failed = asyncio.Event()

    async def transact(self, steps):
        if self.fault in (None, "lost reply"):
            await self.database.transact(steps)
        if self.fault:
            self.failed.set()
            await asyncio.sleep(60 if self.fault == "silent" else 0)
            raise DatabaseError("It is away.")


@pytest.fixture
async def sqlite():
    database = open_database_for(None)
    yield database
    await database.close()


async def requests(database):
    return sum(row["requests"] for row in await totals(database, Scope()))


async def test_sums_are_by_utc_day_model_and_key(database):
    def thought(tokens, **fields):
        return record(
            key="ann", prompt_tokens=10, completion_tokens=tokens + 5, reasoning_tokens=tokens, **fields
        )

    await write_batch(database, [thought(256, thinking_ended="model"), record(key="bo", outcome="error")])
    priced = [
        thought(257, thinking_ended="budget", cost=0.5, thinking_cost=0.25),
        thought(512, thinking_ended="budget", cost=1.0, thinking_cost=0.5, time=MIDNIGHT - 0.001),
    ]
    await write_batch(database, priced)
    await write_batch(database, priced)
    await write_batch(database, [record(key="ann", outcome="cancelled")])

    assert [tuple(row.values()) for row in await totals(database, Scope())] == [
        ("2026-12-24", "vllm/m", "ann", 1, 0, 10, 512, 5, 1.0, 0.5),
        ("2026-12-25", "vllm/m", "ann", 3, 0, 20, 513, 10, 0.5, 0.25),
        ("2026-12-25", "vllm/m", "bo", 1, 1, 0, 0, 0, None, None),
    ]
    assert await spent_by_key(database) == {"ann": 1.5}
    assert [(row["ended"], row["requests"]) for row in await endings(database, Scope())] == [
        ("budget", 2),
        ("model", 1),
    ]
    assert [(row["up_to"], row["requests"]) for row in await lengths(database, Scope())] == [
        (256, 1),
        (512, 2),
    ]
    assert await lengths(database, Scope(key="bo")) == []
    (eve,) = await totals(database, Scope(until=date(2026, 12, 24)), ["key"])
    assert (eve["key"], eve["requests"]) == ("ann", 1)


async def test_no_value_from_outside_spoils_a_batch(database, tmp_path):
    await database.fetch("SELECT 1")
    ledger = Ledger(database, tmp_path / "backlog", CIPHER)
    said = "\0é\ud800"
    ledger.add(record(id="r", model="a\0b\ud800", traceparent="\udcff", text={"said": said}, message=said))
    ledger.add(record(model="".join(map(chr, range(0x20000, 0x22000))), requested="\0"))
    ledger.add(
        record(prompt_tokens=10**30, reasoning_tokens=-1, cost=float("inf"), thinking_cost=float("nan"))
    )
    await ledger.close()
    assert await requests(database) == 3
    found = decrypted(await explain(database, None, "r"), CIPHER)
    assert (found["model"], found["text"], found["message"]) == ("a\ufffdb\ufffd", {"said": "\0é?"}, "\0é?")


async def test_text_opens_only_with_its_secret_and_in_its_own_record(database, tmp_path):
    ledger = Ledger(database, tmp_path / "backlog", CIPHER)
    ledger.add(record(id="r", message="Private"))
    await ledger.close()
    stored = await explain(database, None, "r")
    for found in decrypted(stored, Cipher("another", None)), decrypted(stored | {"id": "s"}, CIPHER):
        assert (found["message"], found["withheld"]) == (None, "other_secret")


async def test_a_secret_that_cannot_be_made_loses_the_text_and_no_record(sqlite, tmp_path):
    (tmp_path / "file").touch()
    ledger = Ledger(sqlite, tmp_path / "backlog", Cipher(None, tmp_path / "file" / "secret"))
    ledger.add(record(message="Private", text={"said": "Private"}))
    await ledger.close()
    assert await sqlite.fetch("SELECT message, text FROM ledger") == [(None, None)]


@pytest.mark.parametrize("fault", ["refused", "silent", "lost reply"])
@pytest.mark.parametrize("disk_works", [True, False])
async def test_a_record_counts_once_whatever_befalls_its_write(sqlite, tmp_path, fault, disk_works):
    if not disk_works:
        (tmp_path / "backlog").touch()
    database = Unreliable(sqlite, fault)
    ledger = Ledger(database, tmp_path / "backlog", CIPHER)
    ledger.add(record())
    await database.failed.wait()
    database.fault = None
    ledger.add(record())
    await ledger.close()
    assert await requests(sqlite) == 2
    assert list(tmp_path.glob("backlog/*")) == []


async def test_a_backlog_is_private_and_is_written_once_by_the_next_workers(sqlite, tmp_path):
    ledger = Ledger(Unreliable(sqlite, "refused"), tmp_path / "backlog", CIPHER)
    for _ in range(2500):
        ledger.add(record())
    await ledger.close()
    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("backlog/*")} == {0o600}
    (tmp_path / "backlog" / "cut.json").write_text('[{"id"')
    await asyncio.gather(*(Ledger(sqlite, tmp_path / "backlog", CIPHER).close() for _ in range(3)))
    assert await requests(sqlite) == 2500
    assert [path.name for path in tmp_path.glob("backlog/*")] == ["cut.damaged"]


async def test_a_backlog_is_synced_whole_and_then_its_name(sqlite, tmp_path, monkeypatch):
    synced = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor)))
    ledger = Ledger(Unreliable(sqlite, "refused"), tmp_path / "backlog", CIPHER)
    ledger.add(record())
    await ledger.close()
    (path,) = tmp_path.glob("backlog/*")
    assert [one.st_ino for one in synced] == [path.stat().st_ino, path.parent.stat().st_ino]
    assert synced[0].st_size == path.stat().st_size


async def test_memory_is_bounded_when_the_disk_fails_too(sqlite, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr("thinkwire.store.backlog._MAX_HELD_BYTES", 100)
    (tmp_path / "backlog").touch()
    ledger = Ledger(Unreliable(sqlite, "refused"), tmp_path / "backlog", CIPHER)
    ledger.add(record())
    await ledger.close()
    assert "1 records of the ledger are lost" in caplog.text
