"""Make a record fit to be stored."""

import json
from contextlib import suppress
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

from thinkwire.core.record import Record

N = TypeVar("N", int, float)

_NAMES = (
    *("api", "key", "requested", "model", "error", "traceparent", "adapted"),
    *("reply_id", "client_request_id", "end_user"),
)
_TOKENS = tuple(name for name in Record.__struct_fields__ if name.endswith("_tokens"))
_COSTS = ("cost", "thinking_cost")
_read_names, _read_numbers = attrgetter(*_NAMES), attrgetter(*_TOKENS, *_COSTS)
# Within these bounds, two names fit in one entry of a PostgreSQL index, and no sum overflows.
_MAX_NAME = 256
_MAX_NUMBER = 2**31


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
    for spent in record.repair_costs.values() if record.repair_costs else ():
        spent.tokens, spent.cost = _bounded(spent.tokens), spent.cost and _bounded(spent.cost)
    known = [0, *filter(None, numbers)]
    if not (min(known) == 0 and sum(known) <= _MAX_NUMBER):
        for field, number in zip(_TOKENS + _COSTS, numbers, strict=True):
            fixed[field] = number and _bounded(number)
    if record.text is not None:
        fixed["text"] = None
        with suppress(RecursionError):
            fixed["text"] = json.loads(json.dumps(record.text, ensure_ascii=False).encode(errors="replace"))
    return msgspec.structs.replace(record, **fixed) if fixed else record


def _bounded(number: N) -> N:
    return number if 0 <= number <= _MAX_NUMBER else _MAX_NUMBER if number > 0 else 0
