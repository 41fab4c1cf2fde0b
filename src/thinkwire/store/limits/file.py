"""The counts in a file that the workers of one machine share. A thread does the waiting."""

import asyncio
import logging
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from msgspec import json

from thinkwire.core.errors import ThinkwireError
from thinkwire.store.database.schema import Schema
from thinkwire.store.database.sqlite_file import connect, migrated
from thinkwire.store.limits.meters import Counts, Report, Verdict

log = logging.getLogger("thinkwire")

_SCHEMA = Schema(Path(__file__).parent / "migrations")
_READ = """
SELECT value, full_at, entries FROM json_each(?)
LEFT JOIN buckets ON buckets.name = value LEFT JOIN tallies ON tallies.name = value
"""
# The lock is given up on when nobody has written for that long, after a first wait of the same length.
_TIMEOUT_SECONDS = 0.75


class CountsFile:
    """While the file is locked permanently or cannot be written, `judge` gives None at once."""

    def __init__(self, path: Path) -> None:
        self._path, self._thread, self._unavailable = path, ThreadPoolExecutor(1), False
        try:
            self._connection = migrated(connect(path), _SCHEMA)
        except (OSError, sqlite3.Error) as error:
            raise ThinkwireError(f"Cannot use {path}: {error}. Move it, or set THINKWIRE_HOME.") from None
        # A minute's counts need not outlive a power cut, and spending is in the ledger.
        self._connection.execute("PRAGMA synchronous = OFF")

    async def judge(self, reports: list[Report], worker: str) -> list[Verdict] | None:
        try:
            verdicts = await asyncio.wrap_future(self._thread.submit(self._judge, reports, worker))
        except sqlite3.Error as error:
            if not self._unavailable:
                log.warning("This worker counts limits alone until %s can be used: %s", self._path, error)
            self._unavailable = True
            return None
        if self._unavailable:
            log.warning("%s is back.", self._path)
        self._unavailable = False
        return verdicts

    def close(self) -> None:
        self._thread.shutdown()
        self._connection.close()

    def _judge(self, reports: list[Report], worker: str) -> list[Verdict]:
        names, counts = [meter.name for report in reports for meter in report.meters], Counts()
        with self._connection as file:
            self._lock(file)
            for name, full_at, entries in file.execute(_READ, [json.encode(names).decode()]).fetchall():
                counts.buckets[name], counts.tallies[name] = full_at or 0, json.decode(entries or b"{}")
            verdicts = [counts.judge(report, worker, time.time()) for report in reports]
            file.executemany("REPLACE INTO buckets VALUES (?, ?)", counts.buckets.items())
            tallies = ((name, json.encode(tally)) for name, tally in counts.tallies.items())
            file.executemany("REPLACE INTO tallies VALUES (?, ?)", tallies)
        return verdicts

    def _lock(self, file: sqlite3.Connection) -> None:
        """Keep waiting for the lock while other workers commit, since that is only contention."""
        file.execute(f"PRAGMA busy_timeout = {0 if self._unavailable else round(_TIMEOUT_SECONDS * 1000)}")
        version = None
        while True:
            try:
                file.execute("BEGIN IMMEDIATE")
                return
            except sqlite3.OperationalError as error:
                before, version = version, file.execute("PRAGMA data_version").fetchall()
                if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or version == before:
                    raise
