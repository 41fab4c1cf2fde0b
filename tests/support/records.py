"""Records for a ledger to hold, and those that it holds."""

import secrets
import sqlite3
from contextlib import closing

from thinkwire.core.home import home
from thinkwire.core.record import Record

# 2026-12-25, 00:00 UTC.
MIDNIGHT = 1798156800.0


def ledger(columns):
    with closing(sqlite3.connect(home() / "thinkwire.sqlite3")) as db:
        return db.execute(f"SELECT {columns} FROM ledger ORDER BY time").fetchall()


def record(**fields):
    usual = {"id": f"req_{secrets.token_hex(12)}", "time": MIDNIGHT, "api": "chat", "model": "vllm/m"}
    return Record(**usual | fields)
