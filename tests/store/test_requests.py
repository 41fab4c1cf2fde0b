import pytest

from tests.support.records import MIDNIGHT, record
from thinkwire.core.explanation import Applied, Asked, Attempt
from thinkwire.store.backlog import Backlog
from thinkwire.store.batch import write_batch
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.requests import explain, recent


async def test_pages_leave_out_none_even_of_requests_that_began_together(database):
    records = [record(time=MIDNIGHT + at // 3, key="ab"[at % 2]) for at in range(14)]
    await write_batch(database, records)
    for key in (None, "a"):
        seen = [""]
        while page := await recent(database, {"key": key}, 2, seen[-1]):
            seen += [one["id"] for one in page]
        own = sorted((one.time, one.id) for one in records if key in (None, one.key))
        assert seen[1:] == [name for _, name in reversed(own)]


async def test_an_explanation_comes_through_the_backlog_whole(database, tmp_path):
    attempts = (Attempt("a:1", outcome="error", status=503, model="first/m"), Attempt("b:2"))
    applied = Applied(ignored=("seed",))
    one = record(asked=Asked(budget=10**30), applied=applied, attempts=attempts, reply_id="r", stream=True)
    await (backlog := Backlog(tmp_path / "backlog")).add([one])
    await backlog.replay(lambda batch: write_batch(database, batch))
    found = await explain(database, "", "r")
    assert (found["asked"]["budget"], found["applied"]["ignored"]) == (10**30, ("seed",))
    assert [(call["model"], call["status"]) for call in found["attempts"]] == [
        ("first/m", 503),
        ("vllm/m", None),
    ]
    assert found["stream"] is True
    assert await explain(database, None, "\0\ud800") is None


async def test_no_query_reads_a_whole_ledger_or_all_of_a_keys():
    database, plans = open_database_for(None), []
    fetch = database.fetch

    async def planned(sql, params):
        plans.append((await fetch(f"EXPLAIN QUERY PLAN {sql}", params))[0][-1])
        return await fetch(sql, params)

    await write_batch(database, [one := record(key="ann", client_request_id="c")])
    database.fetch = planned
    await explain(database, "ann", "c")
    await recent(database, {"key": "ann"}, 5, one.id)
    await database.close()
    assert [plan.rpartition("(")[2] for plan in plans if "time" not in plan] == [
        *("id=?)", "reply_id=?)", "client_request_id=?)", "id=?)")
    ]
    assert "ledger_by_key (key=? AND time<?)" in plans[-1]


KINDS = {
    "plain": {},
    "cut": {"truncated": True, "model": "vllm/n"},
    "failed": {"outcome": "error", "status": 502, "truncated": True},
    "left": {"outcome": "cancelled", "status": 499, "key": "ann"},
    "rescued": {"repaired": "loop, tool_call", "key": "ann"},
    "adapted": {"adapted": "max_tokens=512, toolXcall, tool_calls"},
}


async def test_each_filter_pages_through_exactly_its_requests(database):
    times = [MIDNIGHT - 1, MIDNIGHT, MIDNIGHT + 86399]
    await write_batch(
        database,
        [record(id=f"{kind} {at}", time=times[at], **KINDS[kind]) for kind in KINDS for at in range(3)],
    )
    for filters, kinds, places in [
        ({"outcome": "ok"}, ["plain", "rescued", "adapted"], range(3)),
        ({"outcome": "length"}, ["cut"], range(3)),
        ({"outcome": "error", "key": ""}, ["failed"], range(3)),
        ({"outcome": "cancelled", "model": "vllm/n"}, [], ()),
        ({"repair": "tool_call"}, ["rescued"], range(3)),
        ({"repair": "any", "key": "ann", "until": "2026-12-25T00:00"}, ["rescued"], [0]),
        *(({"repair": name}, ["adapted"], range(3)) for name in ("adapted", "max_tokens", "max_tokens=512")),
        ({"model": "vllm/n", "since": "2026-12-25", "until": "2026-12-25"}, ["cut"], [1, 2]),
        ({"key": "ann", "since": "2026-12-25T02:00+01:00"}, ["left", "rescued"], [2]),
    ]:
        seen = [""]
        while page := await recent(database, filters, 2, seen[-1]):
            seen += [one["id"] for one in page]
        wanted = sorted(((at, kind) for at in places for kind in kinds), reverse=True)
        assert seen[1:] == [f"{kind} {at}" for at, kind in wanted], filters


@pytest.mark.parametrize(
    ("filters", "index"),
    [
        ({"outcome": "error", "key": "ann"}, "ledger_unfinished"),
        ({"outcome": "length", "model": "vllm/m"}, "ledger_truncated"),
        ({"repair": "loop", "key": "ann", "since": "1d"}, "ledger_changed"),
        ({"repair": "any"}, "ledger_changed"),
        ({"model": "vllm/m", "outcome": "ok"}, "ledger_by_model"),
    ],
)
async def test_a_filter_reads_its_index(filters, index):
    async with open_database_for(None) as database:
        fetch, plans = database.fetch, []

        async def planned(sql, params):
            plans.extend(await fetch(f"EXPLAIN QUERY PLAN {sql}", params))
            return []

        database.fetch = planned
        await recent(database, filters, 5)
    assert index in plans[0][-1]
