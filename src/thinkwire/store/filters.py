"""Which requests to list: the filters of `thinkwire requests` and of `GET /v1/requests`, as SQL."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from thinkwire.core.errors import bad_field
from thinkwire.core.events import ReplyRepair
from thinkwire.core.times import parse_time
from thinkwire.store.storable import storable_name

# Conditions in SQL, each with its parameters.
Conditions = dict[str, Iterable[Any]]

# Each repeats the condition of its partial index.
OUTCOMES = {
    "ok": "outcome = 'ok' AND NOT truncated",
    "length": "truncated AND outcome = 'ok'",
    "error": "outcome <> 'ok' AND outcome = 'error'",
    "cancelled": "outcome <> 'ok' AND outcome = 'cancelled'",
}
_CHANGED = "(repaired <> '' OR adapted <> '')"
_ANY = {"any": "repaired <> ''", "adapted": "adapted <> ''"}
# A request's repairs can be named too, but they have no fixed list.
REPAIRS = (*_ANY, *get_args(ReplyRepair))
# A name is between commas, or before the `=` of its value. PostgreSQL expects a bare LIKE to match almost
# nothing, and would sort all matches instead of reading the index from its end.
_HAS_NAME = "COALESCE(replace(', ' || repaired || ', ' || adapted || ',', '=', ',') LIKE ? ESCAPE '!', FALSE)"
_REPAIR_NAME = re.compile(r"[\w.-]{1,100}(=[\w.-]{1,100})?", re.ASCII)
_DAY = re.compile(r"[0-9]{4}-?[0-9]{2}-?[0-9]{2}")


def conditions_for(filters: Mapping[str, str | None]) -> Conditions:
    """Raises ApiError for a value that is wrong. A `key` or a `model` may be empty."""
    conditions: Conditions = {}
    if (outcome := filters.get("outcome")) is not None:
        if outcome not in OUTCOMES:
            raise bad_field("outcome", f"must be one of {', '.join(OUTCOMES)}")
        conditions[OUTCOMES[outcome]] = ()
    if (repair := filters.get("repair")) is not None:
        if not _REPAIR_NAME.fullmatch(repair):
            raise bad_field(
                "repair", f"must be the name of a request's repair, or one of {', '.join(REPAIRS)}"
            )
        pattern = f"%, {repair.replace('_', '!_').replace('=', ',')},%"
        conditions[f"{_CHANGED} AND {_ANY.get(repair, _HAS_NAME)}"] = () if repair in _ANY else [pattern]
    # A partial index has few rows. The `||` keeps a key's or a model's index from being chosen instead.
    unindexed = " || ''" if repair or outcome not in (None, "ok") else ""
    for column in ("key", "model"):
        if (name := filters.get(column)) is not None:
            conditions[f"{column}{unindexed} = ?"] = [storable_name(name)]
    for bound, condition in (("since", "time >= ?"), ("until", "time < ?")):
        if (text := filters.get(bound)) is not None:
            if (seconds := parse_time(text, ago=True)) is None:
                raise bad_field(
                    bound, "must be a span such as 15m, 2h or 7d, or a time such as 2026-12-25T18:00"
                )
            conditions[condition] = [seconds + 86400 * bool(bound == "until" and _DAY.fullmatch(text))]
    return conditions
