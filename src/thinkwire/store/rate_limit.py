"""Count requests and tokens per minute, in buckets that refill evenly.

A bucket is one number: the time at which it will be full again. Each unit taken moves that time on by
its share of a minute, so the bucket is empty when the time is a minute away.
"""

import asyncio
import logging
import sqlite3
import time
from pathlib import Path
from typing import NamedTuple

from thinkwire.store.database.sqlite_file import open_versioned
from thinkwire.store.valkey import ValkeyAway, ValkeyLink

_TABLE = "CREATE TABLE buckets (name TEXT PRIMARY KEY, full_at REAL NOT NULL) WITHOUT ROWID"
_ADD = """
INSERT INTO buckets VALUES (:name, :now + :seconds)
ON CONFLICT (name) DO UPDATE SET full_at = max(full_at, :now) + :seconds
"""

# As `LocalRateLimiter.draw`, by Valkey's clock, so that the gateways' own clocks need not agree.
_DRAW = """
local clock = redis.call('TIME')
local now = clock[1] + clock[2] / 1e6
local backlogs, waits, short = {}, {}, false
for i, name in ipairs(KEYS) do
    local needs = tonumber(ARGV[2 * i - 1])
    backlogs[i] = math.max((redis.call('GET', name) or 0) - now, 0)
    local wait = needs > 0 and math.max(backlogs[i] + needs - 60, 0) or 0
    waits[i], short = tostring(wait), short or wait > 0
end
for i, name in ipairs(KEYS) do
    local takes = tonumber(ARGV[2 * i])
    if takes > 0 and not short then
        local backlog = backlogs[i] + takes
        redis.call('SET', name, now + backlog, 'EX', math.ceil(backlog))
    end
end
return waits
"""


class Draw(NamedTuple):
    """What one request asks of one bucket."""

    bucket: str
    per_minute: int
    # What the bucket must hold, and what is then taken. Taking more than it holds leaves a debt.
    needs: int
    takes: int

    def seconds(self, units: int) -> float:
        return 60 * units / self.per_minute


class LocalRateLimiter:
    """In memory, or in a file that the workers of one machine share."""

    def __init__(self, path: Path | None) -> None:
        if path:
            self._connection = open_versioned(path, [[_TABLE]])
            # It is used on the event loop, and a minute's counts need not outlive a power cut.
            self._connection.execute("PRAGMA synchronous = OFF")
        else:
            self._connection = sqlite3.connect(":memory:")
            self._connection.execute(_TABLE)

    def draw(self, draws: list[Draw]) -> list[float]:
        """The seconds until each bucket has what is needed. Nothing is taken unless all are zero."""
        with self._connection as connection:
            connection.execute("BEGIN IMMEDIATE")
            now = time.time()
            waits = [self._wait(draw, now) if draw.needs else 0 for draw in draws]
            for draw in draws:
                if draw.takes and not any(waits):
                    values = {"name": draw.bucket, "now": now, "seconds": draw.seconds(draw.takes)}
                    connection.execute(_ADD, values)
        return waits

    def close(self) -> None:
        self._connection.close()

    def _wait(self, draw: Draw, now: float) -> float:
        row = self._connection.execute("SELECT full_at FROM buckets WHERE name = ?", [draw.bucket]).fetchone()
        backlog: float = max(row[0] - now, 0) if row else 0
        return max(backlog + draw.seconds(draw.needs) - 60, 0)


class RateLimiter:
    """In Valkey while there is one that answers, and else on this machine."""

    def __init__(self, local: LocalRateLimiter, valkey: ValkeyLink | None) -> None:
        self._local = local
        self._valkey = valkey
        self._charges: set[asyncio.Task[None]] = set()

    async def draw(self, draws: list[Draw]) -> list[float]:
        if self._valkey:
            names = [f"thinkwire:bucket:{draw.bucket}" for draw in draws]
            seconds = [draw.seconds(units) for draw in draws for units in (draw.needs, draw.takes)]
            try:
                waits = await self._valkey.command("EVAL", _DRAW, len(names), *names, *seconds)
                return [float(wait) for wait in waits]
            except ValkeyAway:
                pass
        return self._local.draw(draws)

    def charge(self, bucket: str, per_minute: int, units: int) -> None:
        """Take what was already used, without waiting."""
        task = asyncio.create_task(self._charge(Draw(bucket, per_minute, needs=0, takes=units)))
        self._charges.add(task)
        task.add_done_callback(self._charges.discard)

    async def close(self) -> None:
        await asyncio.gather(*self._charges)
        self._local.close()

    async def _charge(self, draw: Draw) -> None:
        try:
            await self.draw([draw])
        except sqlite3.Error as error:
            logging.getLogger("thinkwire").warning("Tokens were not counted against their limit: %s", error)
