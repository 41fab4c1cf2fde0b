from tests.support.records import MIDNIGHT, record
from thinkwire.store.batch import write_batch
from thinkwire.store.database.schema import MAIN
from thinkwire.store.report import figures
from thinkwire.store.usage import Scope, outcomes

ALL = "SELECT * FROM daily_outcomes ORDER BY 1, 2, 3, 4, 5, 6"


async def test_the_migration_sums_old_records_as_a_batch_sums_new_ones(database, url):
    records = [
        record(time=MIDNIGHT - 0.0001),
        record(cost=1.0, prompt_tokens=5),
        record(outcome="cancelled", status=499, prompt_tokens=5),
        record(outcome="error", status=429, error="late", completion_tokens=3),
        record(outcome="error", status=502, error="upstream_unreachable"),
        *(record(outcome="error", status=402, error="insufficient_quota") for _ in range(2)),
    ]
    await write_batch(database, records)
    assert [tuple(row.values())[2:] for row in await outcomes(database, Scope())] == [
        ("cancelled", 499, "", 1, 1),
        ("error", 429, "late", 1, 1),
        ("error", 502, "upstream_unreachable", 1, 0),
        ("ok", 200, "", 2, 1),
        ("refused", 402, "insufficient_quota", 2, 0),
    ]
    summed = await database.fetch(ALL)

    script = MAIN.upgrade_script("postgresql" if url else "sqlite", 0)
    (fill,) = (statement for statement in script.split(";") if "INSERT INTO daily_outcomes" in statement)
    await database.transact([("DELETE FROM daily_outcomes", [()]), (fill, [()])])
    assert await database.fetch(ALL) == summed


async def test_an_upgrade_sums_the_repairs_and_the_cache_of_old_records(database, url):
    await write_batch(
        database,
        [
            record(repaired="loop, tool_call", billed_prompt_tokens=10, cached_tokens=4),
            record(repaired="tool_call", thinking_ended="length", truncated=True, billed_prompt_tokens=10),
            record(repaired="tool_choice", outcome="error", status=502, time=MIDNIGHT - 0.0001),
        ],
    )
    before = await figures(database, Scope(), ["day"])
    script = MAIN.upgrade_script("postgresql" if url else "sqlite", 7).split(";")
    fills = [one for one in script if "INSERT INTO daily_rep" in one or "SET truncated" in one]
    undo = ["UPDATE ledger SET truncated = FALSE", "DELETE FROM daily_replies", "DELETE FROM daily_repairs"]
    await database.transact([(one, [()]) for one in (*undo, *fills)])
    eve, day = await figures(database, Scope(), ["day"])
    assert [(one["repair"], one["replies"], one["tokens"]) for one in day["repairs"]] == [
        ("tool_call", 2, None),
        ("loop", 1, None),
    ]
    assert (day["repaired"], day["truncated"], day["cached_share"]) == (2, 1, 0.2)
    assert [eve, day | {"repairs": before[1]["repairs"], "repair_tokens": 0}] == before
