"""Format a log entry as JSON or text, escaped so that it cannot forge a line or control a terminal."""

import json
import re
import time
from functools import lru_cache
from typing import NamedTuple

from thinkwire.core.events import Json

_BARE = re.compile(r"[\w./:@+-]+", re.ASCII)


class Entry(NamedTuple):
    """One line of the log, before it is formatted."""

    time: float
    level: str
    message: str
    fields: Json


def as_json(entry: Entry) -> str:
    head = {"time": _timestamp(entry.time), "level": entry.level, "message": entry.message}
    # Not msgspec, which leaves C1 controls and Unicode's line separators as they are.
    return json.dumps(head | entry.fields)


def as_text(entry: Entry) -> str:
    pairs = (f"{key}={_quoted(value)}" for key, value in entry.fields.items() if key != "traceback")
    line = " ".join([_timestamp(entry.time), entry.level.upper(), _printable(entry.message), *pairs])
    return "\n    ".join([line, *map(_printable, entry.fields.get("traceback", "").splitlines())])


def _quoted(value: object) -> str:
    return value if isinstance(value, str) and _BARE.fullmatch(value) else json.dumps(value)


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _timestamp(seconds: float) -> str:
    return f"{_second(int(seconds))}.{int(seconds % 1 * 1000):03}Z"


@lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
