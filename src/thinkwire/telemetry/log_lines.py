"""Word a log entry as JSON or as text, so that nothing in it can forge a line or drive a terminal."""

import json
import re
import time
from functools import lru_cache
from typing import NamedTuple

from thinkwire.core.events import Json

_BARE = re.compile(r"[\w./:@+-]+", re.ASCII)


class Entry(NamedTuple):
    """One line of the log, before it is worded."""

    time: float
    level: str
    message: str
    fields: Json


def as_json(entry: Entry) -> str:
    head = {"time": _stamp(entry.time), "level": entry.level, "message": entry.message}
    # Not msgspec, which leaves C1 controls and Unicode's line separators as they are.
    return json.dumps(head | entry.fields)


def as_text(entry: Entry) -> str:
    pairs = (f"{key}={_word(value)}" for key, value in entry.fields.items() if key != "traceback")
    line = " ".join([_stamp(entry.time), entry.level.upper(), _printable(entry.message), *pairs])
    return "\n    ".join([line, *map(_printable, entry.fields.get("traceback", "").splitlines())])


def _word(value: object) -> str:
    return value if isinstance(value, str) and _BARE.fullmatch(value) else json.dumps(value)


def _printable(text: str) -> str:
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _stamp(seconds: float) -> str:
    return f"{_second(int(seconds))}.{int(seconds % 1 * 1000):03}Z"


@lru_cache(maxsize=1)
def _second(seconds: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds))
