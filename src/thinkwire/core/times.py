"""Read a time that a user wrote."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MAX_YEAR = 9998


def parse_time(text: str, *, ago: bool = False) -> float | None:
    """The timestamp of a span from now, such as `30d`, or of an ISO date or time (UTC by default)."""
    if span := re.fullmatch(r"([0-9]{1,6}) ?([smhd])", text):
        return time.time() + int(span[1]) * _UNITS[span[2]] * (-1 if ago else 1)
    with suppress(ValueError):
        if (moment := datetime.fromisoformat(text)).year <= _MAX_YEAR:
            return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return None
