"""Write a batch of records to the ledger, and add them to its sums, in one transaction."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from datetime import date, timedelta
from operator import attrgetter
from typing import Any

import msgspec

from thinkwire.core.record import Record
from thinkwire.store.database.base import Database, DuplicateError, Step
from thinkwire.store.savings import SQUARES, SUMS, early_stop_sums
from thinkwire.store.usage import COSTS, COUNTS, GROUPS, OUTCOME, OUTCOME_COUNTS

_COLUMNS = Record.__struct_fields__
_INSERT = f"INSERT INTO ledger ({', '.join(_COLUMNS)}) VALUES ({', '.join('?' * len(_COLUMNS))})"
JSON_COLUMNS = ("text", "asked", "applied", "attempts")
_JSON_INDEXES = [_COLUMNS.index(name) for name in JSON_COLUMNS]
_NAMES = (
    *("api", "key", "requested", "model", "error", "traceparent", "adapted"),
    *("reply_id", "client_request_id", "end_user"),
)
_TOKENS = tuple(name for name in _COLUMNS if name.endswith("_tokens"))
_read_names, _read_numbers = attrgetter(*_NAMES), attrgetter(*_TOKENS, *COSTS)
# Within these bounds, two names fit in one entry of a PostgreSQL index, and no sum overflows.
_MAX_NAME = 256
_MAX_NUMBER = 2**31
_EPOCH = date(1970, 1, 1)


def storable_name(text: str) -> str:
    return "".join(one if one.isprintable() else "\ufffd" for one in text[:_MAX_NAME])


def storable(record: Record) -> Record:
    """Clients and upstreams choose some of the values. None of them may make a database refuse the batch."""
    fixed: dict[str, Any] = {}
    names, numbers = _read_names(record), _read_numbers(record)
    if len(joined := "".join(filter(None, names))) > _MAX_NAME or not joined.isprintable():
        fixed = {field: storable_name(text) for field, text in zip(_NAMES, names, strict=True) if text}
    for attempt in record.attempts:
        if attempt.error or attempt.model:
            attempt.error, attempt.model = storable_name(attempt.error), storable_name(attempt.model)
    known = [0, *filter(None, numbers)]
    if not (min(known) == 0 and sum(known) <= _MAX_NUMBER):
        for field, number in zip(_TOKENS + COSTS, numbers, strict=True):
            if number and not 0 <= number <= _MAX_NUMBER:
                fixed[field] = _MAX_NUMBER if number > 0 else 0
    if record.text is not None:
        fixed["text"] = None
        with suppress(RecursionError):
            fixed["text"] = json.loads(json.dumps(record.text, ensure_ascii=False).encode(errors="replace"))
    return msgspec.structs.replace(record, **fixed) if fixed else record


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
    early_stops: list[tuple[Any, ...]] = []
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
        if watched := [one for one in records if one.early_stop]:
            early_stops.append((*group, *early_stop_sums(watched)))
        for one in records:
            outcomes[at := (*group, _outcome(one), one.status, one.error)] += 1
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
        _add("spending", ("key",), ("cost",), list(spending.items())),
    ]


def _outcome(record: Record) -> str:
    refused = record.outcome == "error" and 400 <= record.status < 500 and not record.completion_tokens
    return "refused" if refused else record.outcome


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
