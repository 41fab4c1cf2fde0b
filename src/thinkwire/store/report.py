"""The figures that `thinkwire usage` and the page show. Neither computes one of its own."""

import math
from collections.abc import Iterable, Sequence

from thinkwire.core.events import Json
from thinkwire.profiles.engine_fixes import fix_for_repair
from thinkwire.store.database.base import Database
from thinkwire.store.usage import (
    COUNTS,
    REPAIR,
    REPAIR_SUMS,
    REPLIES,
    Scope,
    early_stops,
    grouped,
    outcomes,
    sums,
    totals,
)

# A repair of fewer replies than this says little about the model.
_MIN_REPLIES = 3


async def figures(database: Database, scope: Scope, by: Sequence[str]) -> list[Json]:
    """A row for each group. With no `by`, there is always one row, the total."""
    parts = (
        await sums(database, "daily_replies", scope, by, REPLIES),
        await outcomes(database, scope, (*by, "model")),
        await sums(database, "daily_repairs", scope, (*by, "repair"), REPAIR_SUMS),
        await early_stops(database, scope, by),
    )
    groups, rows = [grouped(part, by) for part in parts], await totals(database, scope, by)
    for row in rows:
        replies, ended, repairs, stops = (one.get(tuple(row[name] for name in by), []) for one in groups)
        row |= {name: row[name] or 0 for name in COUNTS}
        row |= {name: _total(replies, name) or 0 for name in REPLIES} | _by_outcome(row["requests"], ended)
        # Many upstreams say nothing of their cache, which is not the same as a share of 0.
        row["cached_share"] = (
            row["cached_tokens"] / row["billed_prompt_tokens"] if row["cached_tokens"] else None
        )
        row["repairs"] = [
            {name: one[name] for name in ("repair", *REPAIR_SUMS)}
            for one in sorted(repairs, key=lambda one: -one["replies"])
        ]
        row["repair_tokens"], row["repair_cost"] = _total(repairs, "tokens"), _total(repairs, "cost")
        if stops:
            row["early_stop"] = stops[0]
    return rows


async def advice(database: Database, scope: Scope) -> list[Json]:
    """The repairs that a model needs on most of its replies, each with a line that says what to change."""
    counts = await sums(database, "daily_replies", scope, ("model",), ("replies",))
    replies, found = {row["model"]: row["replies"] for row in counts}, []
    for row in await sums(database, "daily_repairs", scope, ("model", *REPAIR), ("replies",)):
        model, repair, needed = row["model"], row["repair"], row["replies"]
        if needed >= _MIN_REPLIES and needed * 2 > replies.get(model, math.inf):
            line = f"{model} needed the repair {repair} on {needed:,} of {replies[model]:,} replies."
            fix = fix_for_repair(model, row["dialect"], repair)
            found.append({"model": model, "repair": repair, "text": f"{line} {fix}".strip()})
    return found


def _by_outcome(requests: int, rows: Sequence[Json]) -> Json:
    def count(*wanted: str) -> int:
        return sum(row["requests"] for row in rows if row["outcome"] in wanted)

    unpriced = [row for row in rows if row["unpriced"]]
    return {
        "cancelled": count("cancelled"),
        "refused": count("refused"),
        "unauthenticated": count("stranger"),
        # Their records had been deleted before an upgrade began to sum outcomes.
        "unknown_outcome": requests - count("ok", "error", "cancelled", "refused"),
        "unpriced": _total(unpriced, "unpriced") or 0,
        "unpriced_models": sorted({row["model"] for row in unpriced}),
    }


def _total(rows: Iterable[Json], name: str) -> float | None:
    known = [row[name] for row in rows if row[name] is not None]
    return sum(known) if known else None
