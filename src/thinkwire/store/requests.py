"""Find single requests in the ledger. Each query has an index. `key` limits one to that key's requests."""

from collections.abc import Mapping, Sequence
from itertools import chain

import msgspec

from thinkwire.core.errors import bad_field
from thinkwire.core.events import Json
from thinkwire.core.explanation import Applied, Asked, Attempt
from thinkwire.core.record import Record
from thinkwire.store.batch import JSON_COLUMNS
from thinkwire.store.database.base import Database
from thinkwire.store.filters import Conditions, conditions_for
from thinkwire.store.storable import storable_name

NOT_FOUND = "A request is recorded within a second of its end."

_ALL = Record.__struct_fields__
_LISTED = tuple(name for name in _ALL if name not in (*JSON_COLUMNS, "message"))
# SQLite returns booleans as numbers.
_BOOLEANS = [one.name for one in msgspec.structs.fields(Record) if one.type in (bool, bool | None)]
_IDS = ("id", "reply_id", "client_request_id")
_MAX_MATCHES = 21


async def recent(
    database: Database, filters: Mapping[str, str | None], limit: int, after: str = ""
) -> list[Json]:
    """List requests, newest first and without their text. `after` is the id of the last one listed before."""
    conditions = conditions_for(filters)
    if after:
        if not (last := await _with_id(database, filters.get("key"), "id", after)):
            raise bad_field("after", "must be the `id` of a listed request")
        conditions["(time, id) < (?, ?)"] = last[0].values()
    return await _newest(database, _LISTED, conditions, limit)


async def explain(database: Database, key: str | None, name: str) -> Json | None:
    """Return the newest request with this request, reply or client id. A client may reuse its ids.

    Its text is as it is stored, for `decrypted` to open.
    """
    for column in _IDS:
        if found := await _with_id(database, key, column, name):
            for row in await _newest(database, _ALL, {"time = ? AND id = ?": found[0].values()}, 1):
                return row | _explanation(row) | {"others": [one["id"] for one in found[1:]]}
    return None


async def _with_id(database: Database, key: str | None, column: str, name: str) -> list[Json]:
    # The `||` keeps the index of keys from being chosen, which would read all of a key's requests.
    own: Conditions = {} if key is None else {"key || '' = ?": [storable_name(key)]}
    return await _newest(
        database, ("time", "id"), {f"{column} = ?": [storable_name(name)]} | own, _MAX_MATCHES
    )


async def _newest(
    database: Database, columns: Sequence[str], conditions: Conditions, limit: int
) -> list[Json]:
    where = " AND ".join(conditions) or "TRUE"
    sql = f"SELECT {', '.join(columns)} FROM ledger WHERE {where} ORDER BY time DESC, id DESC LIMIT ?"
    found = await database.fetch(sql, [*chain(*conditions.values()), limit])
    rows = (dict(zip(columns, row, strict=True)) for row in found)
    return [row | {name: bool(row[name]) for name in _BOOLEANS if row.get(name) is not None} for row in rows]


def _explanation(row: Json) -> Json:
    """Decode the JSON columns, and fill in the defaults, which are not stored."""
    decode, as_dict = msgspec.json.decode, msgspec.structs.asdict
    attempts = decode(row["attempts"] or "[]", type=list[Attempt])
    return {
        "asked": row["asked"] and as_dict(decode(row["asked"], type=Asked)),
        "applied": row["applied"] and as_dict(decode(row["applied"], type=Applied)),
        "attempts": [as_dict(one) | {"model": one.model or row["model"]} for one in attempts],
        "text": row["text"] and decode(row["text"]),
        "repair_costs": decode(row["repair_costs"] or "{}"),
    }
