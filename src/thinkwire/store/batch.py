"""Write a batch of records to the ledger, and add them to its sums, in one transaction."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date, timedelta
from typing import Any

import msgspec

from thinkwire.core.record import Record, RepairCost
from thinkwire.store.database.base import Database, DuplicateError, Step
from thinkwire.store.savings import SQUARES, SUMS, early_stop_sums
from thinkwire.store.usage import COSTS, COUNTS, GROUPS, OUTCOME, OUTCOME_COUNTS, REPAIR, REPAIR_SUMS, REPLIES

_COLUMNS = Record.__struct_fields__
_INSERT = f"INSERT INTO ledger ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
JSON_COLUMNS = ("text", "asked", "applied", "attempts", "repair_costs")
_JSON_INDEXES = [_COLUMNS.index(name) for name in JSON_COLUMNS]
_EPOCH = date(1970, 1, 1)


async def write_batch(database: Database, batch: Sequence[Record]) -> None:
    """A batch is written whole or not at all, so a duplicate shows that an earlier attempt succeeded."""
    with suppress(DuplicateError):
        await database.transact([(_INSERT, [_row(record) for record in batch]), *_sums(batch)])


def unauthenticated_group(record: Record) -> tuple[Any, ...]:
    """Return the row of `daily_outcomes` that counts a request without a valid key."""
    return _day(record.time), "", record.key, "stranger", record.status, record.error


async def write_unauthenticated(database: Database, counts: Counter[tuple[Any, ...]]) -> None:
    rows = [(*group, count, 0) for group, count in counts.items()]
    await database.transact([_add("daily_outcomes", (*GROUPS, *OUTCOME), OUTCOME_COUNTS, rows)])


def _day(time: float) -> str:
    return (_EPOCH + timedelta(time // 86400)).isoformat()


def _row(record: Record) -> list[Any]:
    row = list(msgspec.structs.astuple(record))
    for at in _JSON_INDEXES:
        row[at] = msgspec.json.encode(row[at]).decode() if row[at] else None
    return row


def _sums(batch: Sequence[Record]) -> list[Step]:
    groups: dict[tuple[int, str, str], list[Record]] = {}
    for record in batch:
        groups.setdefault((int(record.time // 86400), record.model, record.key), []).append(record)
    usage: dict[tuple[str, str, str], tuple[Any, ...]] = {}
    spending: dict[str, float] = {}
    early_stops, replies, repairs = (list[tuple[Any, ...]]() for _ in range(3))
    outcomes, unpriced, endings, lengths = (Counter[Any]() for _ in range(4))
    for (_, model, key), records in groups.items():
        group = (_day(records[0].time), model, key)
        cost = _priced([one.cost for one in records])
        usage[group] = (
            len(records),
            sum(one.outcome == "error" for one in records),
            sum(one.prompt_tokens for one in records),
            sum(one.reasoning_tokens for one in records),
            sum(max(one.completion_tokens - one.reasoning_tokens, 0) for one in records),
            cost,
            _priced([one.thinking_cost for one in records]),
        )
        if cost is not None:
            spending[key] = spending.get(key, 0.0) + cost
        replies.append((*group, *_reply_sums(records)))
        repairs += ((*group, *row) for row in _repair_sums(records))
        if watched := [one for one in records if one.early_stop]:
            early_stops.append((*group, *early_stop_sums(watched)))
        for one in records:
            outcomes[at := (*group, *_outcome(one))] += 1
            if one.cost is None and (one.outcome == "ok" or one.prompt_tokens + one.completion_tokens):
                unpriced[at] += 1
            if one.thinking_ended or (one.reasoning_tokens and one.outcome != "ok"):
                endings[*group, one.thinking_ended or one.outcome] += 1
            if one.reasoning_tokens:
                lengths[*group, 1 << (one.reasoning_tokens - 1).bit_length()] += 1
    by_outcome = [(*at, n, unpriced[at]) for at, n in outcomes.items()]
    return [
        _add("daily_usage", GROUPS, COUNTS + COSTS, [(*group, *sums) for group, sums in usage.items()]),
        _add("daily_endings", (*GROUPS, "ended"), ("requests",), [(*at, n) for at, n in endings.items()]),
        _add("daily_lengths", (*GROUPS, "up_to"), ("requests",), [(*at, n) for at, n in lengths.items()]),
        _add("daily_outcomes", (*GROUPS, *OUTCOME), OUTCOME_COUNTS, by_outcome),
        _add("daily_early_stops", GROUPS, (*SUMS, SQUARES), early_stops),
        _add("daily_replies", GROUPS, REPLIES, replies),
        _add("daily_repairs", (*GROUPS, *REPAIR), REPAIR_SUMS, repairs),
        _add("spending", ("key",), ("cost",), list(spending.items())),
    ]


def _reply_sums(records: Sequence[Record]) -> tuple[int, ...]:
    replies = [one for one in records if one.outcome == "ok"]
    return (
        len(replies),
        sum(bool(one.repaired) for one in replies),
        sum(one.truncated for one in replies),
        sum(one.billed_prompt_tokens for one in records),
        sum(one.cached_tokens for one in records),
    )


def _repair_sums(records: Sequence[Record]) -> Iterator[tuple[Any, ...]]:
    """A repair that did not lead to a reply adds to the cost, and not to the replies."""
    replies, costs = Counter[tuple[str, str]](), dict[tuple[str, str], list[RepairCost]]()
    for one in records:
        if one.repaired and one.outcome == "ok":
            replies.update((one.dialect, name) for name in one.repaired.split(", "))
        for name, spent in one.repair_costs.items() if one.repair_costs else ():
            costs.setdefault((one.dialect, name), []).append(spent)
    for at in {*replies, *costs}:
        each = costs.get(at, [])
        yield *at, replies[at], sum(one.tokens for one in each), _priced([one.cost for one in each])


def _outcome(record: Record) -> tuple[str, int, str]:
    """An upstream's own code could pass for the gateway's, so its error is counted by the failure's kind."""
    if record.failure:
        error = record.error if record.error.startswith("upstream_") else f"upstream_{record.failure}"
        return "error", record.status, error
    refused = record.outcome == "error" and 400 <= record.status < 500 and not record.completion_tokens
    return "refused" if refused else record.outcome, record.status, record.error


def _priced(costs: list[float | None]) -> float | None:
    known = [cost for cost in costs if cost is not None]
    return float(sum(known)) if known else None


def _add(table: str, keys: Sequence[str], summed: Sequence[str], rows: list[tuple[Any, ...]]) -> Step:
    columns = [*keys, *summed]
    # A sum is null only while all its parts are.
    sums = (
        f"{name} = COALESCE(kept.{name} + excluded.{name}, kept.{name}, excluded.{name})" for name in summed
    )
    sql = (
        f"INSERT INTO {table} AS kept ({', '.join(columns)}) VALUES ({', '.join('?' * len(columns))})"
        f" ON CONFLICT ({', '.join(keys)}) DO UPDATE SET {', '.join(sums)}"
    )
    # Every gateway locks rows in the same order, so none can deadlock.
    return sql, sorted(rows)
