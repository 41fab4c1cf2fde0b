"""Questions about usage, answered from the sums that are kept beside the ledger."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

from thinkwire.core.events import Json
from thinkwire.store.database.base import Database
from thinkwire.store.savings import SQUARES, SUMS, estimate

GROUPS = ("day", "model", "key")
COUNTS = ("requests", "errors", "prompt_tokens", "reasoning_tokens", "answer_tokens")
COSTS = ("cost", "thinking_cost")
OUTCOME, OUTCOME_COUNTS = ("outcome", "status", "error"), ("requests", "unpriced")


@dataclass(frozen=True)
class Scope:
    """UTC days, both ends included, and one key or all."""

    since: date = date.min
    until: date = date.max
    key: str | None = None


async def spent_by_key(database: Database) -> dict[str, float]:
    """Return each key's spending over all time. It reads one row per key."""
    return dict(await database.fetch("SELECT key, cost FROM spending"))


async def spent_since(database: Database, day: date) -> dict[str, float]:
    sql = "SELECT key, SUM(cost) FROM daily_usage WHERE day >= ? AND cost IS NOT NULL GROUP BY key"
    return dict(await database.fetch(sql, (day.isoformat(),)))


async def totals(database: Database, scope: Scope, by: Sequence[str] = GROUPS) -> list[Json]:
    """`by` has any of GROUPS. A cost is None where no request in the group had a price."""
    return await _sums(database, "daily_usage", scope, by, COUNTS + COSTS)


async def outcomes(database: Database, scope: Scope) -> list[Json]:
    return await _sums(database, "daily_outcomes", scope, ("model", "key", *OUTCOME), OUTCOME_COUNTS)


async def endings(database: Database, scope: Scope) -> list[Json]:
    return await _sums(database, "daily_endings", scope, ("model", "key", "ended"), ("requests",))


async def lengths(database: Database, scope: Scope) -> list[Json]:
    """A bucket has the requests that thought for more than half of `up_to` tokens, and no more than it."""
    return await _sums(database, "daily_lengths", scope, ("model", "key", "up_to"), ("requests",))


async def early_stops(database: Database, scope: Scope, by: Sequence[str] = ("model", "key")) -> list[Json]:
    """Each group's estimate comes from its own holdouts."""
    rows = await _sums(database, "daily_early_stops", scope, by, (*SUMS, SQUARES))
    return [{name: row[name] for name in by} | estimate(row) for row in rows]


async def _sums(
    database: Database, table: str, scope: Scope, by: Sequence[str], summed: Sequence[str]
) -> list[Json]:
    # PostgreSQL's sum of integers is a decimal.
    sums = [
        f"SUM({name})" if name in (*COSTS, SQUARES) else f"CAST(SUM({name}) AS BIGINT)" for name in summed
    ]
    sql = f"SELECT {', '.join([*by, *sums])} FROM {table} WHERE day BETWEEN ? AND ?"
    params = [scope.since.isoformat(), scope.until.isoformat()]
    if scope.key is not None:
        sql += " AND key = ?"
        params.append(scope.key)
    sql += f" GROUP BY {', '.join(by)} ORDER BY {', '.join(by)}"
    names = (*by, *summed)
    return [dict(zip(names, row, strict=True)) for row in await database.fetch(sql, params)]
