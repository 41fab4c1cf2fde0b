"""Questions about usage, answered from the sums that are kept beside the ledger."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date

from thinkwire.core.events import Json
from thinkwire.store.database.base import Database
from thinkwire.store.savings import SQUARES, SUMS, estimate
from thinkwire.store.storable import storable_name

GROUPS = ("day", "model", "key")
COUNTS = ("requests", "errors", "prompt_tokens", "reasoning_tokens", "answer_tokens")
COSTS = ("cost", "thinking_cost")
OUTCOME, OUTCOME_COUNTS = ("outcome", "status", "error"), ("requests", "unpriced")
REPLIES = ("replies", "repaired", "truncated", "billed_prompt_tokens", "cached_tokens")
REPAIR, REPAIR_SUMS = ("dialect", "repair"), ("replies", "tokens", "cost")


@dataclass(frozen=True)
class Scope:
    """UTC days, both ends included, and one key and one model or all."""

    since: date = date.min
    until: date = date.max
    key: str | None = None
    model: str | None = None


async def spent_by_key(database: Database) -> dict[str, float]:
    """Return each key's spending over all time. It reads one row per key."""
    return dict(await database.fetch("SELECT key, cost FROM spending"))


async def spent_since(database: Database, day: date) -> dict[str, float]:
    sql = "SELECT key, SUM(cost) FROM daily_usage WHERE day >= ? AND cost IS NOT NULL GROUP BY key"
    return dict(await database.fetch(sql, (day.isoformat(),)))


async def totals(database: Database, scope: Scope, by: Sequence[str] = GROUPS) -> list[Json]:
    """`by` has any of GROUPS. A cost is None where no request in the group had a price."""
    return await sums(database, "daily_usage", scope, by, COUNTS + COSTS)


async def outcomes(database: Database, scope: Scope, by: Sequence[str] = ("model", "key")) -> list[Json]:
    return await sums(database, "daily_outcomes", scope, (*by, *OUTCOME), OUTCOME_COUNTS)


async def endings(database: Database, scope: Scope) -> list[Json]:
    return await sums(database, "daily_endings", scope, ("model", "key", "ended"), ("requests",))


async def lengths(database: Database, scope: Scope) -> list[Json]:
    """A bucket has the requests that thought for more than half of `up_to` tokens, and no more than it."""
    return await sums(database, "daily_lengths", scope, ("model", "key", "up_to"), ("requests",))


async def early_stops(database: Database, scope: Scope, by: Sequence[str] = ("model", "key")) -> list[Json]:
    """Each group's estimate comes from its own holdouts."""
    rows = await sums(database, "daily_early_stops", scope, (*by, "model"), (*SUMS, SQUARES))
    return [dict(zip(by, at, strict=True)) | estimate(models) for at, models in grouped(rows, by).items()]


async def names_in(database: Database, scope: Scope) -> Json:
    """The models and the keys that a filter can choose from. A name that was only refused is no model's."""
    rows = await sums(database, "daily_outcomes", scope, ("model", "key", "outcome"), ("requests",))
    models = {row["model"] for row in rows if row["outcome"] not in ("refused", "stranger")}
    return {"models": sorted(models - {""}), "keys": sorted({row["key"] for row in rows})}


def grouped(rows: Iterable[Json], by: Sequence[str]) -> dict[tuple[str, ...], list[Json]]:
    groups: dict[tuple[str, ...], list[Json]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in by), []).append(row)
    return groups


async def sums(
    database: Database, table: str, scope: Scope, by: Sequence[str], summed: Sequence[str]
) -> list[Json]:
    by = tuple(dict.fromkeys(by))
    # PostgreSQL's sum of integers is a decimal.
    added = [
        f"SUM({name})" if name in (*COSTS, SQUARES) else f"CAST(SUM({name}) AS BIGINT)" for name in summed
    ]
    sql = f"SELECT {', '.join([*by, *added])} FROM {table} WHERE day BETWEEN ? AND ?"
    params = [scope.since.isoformat(), scope.until.isoformat()]
    for column, wanted in (("key", scope.key), ("model", scope.model)):
        if wanted is not None:
            sql += f" AND {column} = ?"
            params.append(storable_name(wanted))
    sql += f" GROUP BY {', '.join(by)} ORDER BY {', '.join(by)}" if by else ""
    return [dict(zip((*by, *summed), row, strict=True)) for row in await database.fetch(sql, params)]
