"""Delete the ledger's old records, in steps so short that no other writer waits long."""

import asyncio
import logging
import time

from thinkwire.store.database.base import Database, DatabaseError

_EVERY_SECONDS = 60
_STEP_SECONDS = 0.05
# A record with text can have megabytes, so steps begin small, and grow while they are quick.
_FIRST_ROWS, _MAX_ROWS = 16, 4096
# A pause is this multiple of its step. Waiting for a lock counts, so many workers slow each other down.
_PAUSE = 3
_LAST_OF_STEP = "SELECT MAX(time) FROM (SELECT time FROM ledger WHERE time < ? ORDER BY time LIMIT ?) AS step"


async def keep_pruned(database: Database, max_days: float) -> None:
    warned = False
    while True:
        try:
            await prune(database, time.time() - max_days * 86400)
            warned = False
        except DatabaseError as error:
            if not warned:
                logging.getLogger("thinkwire").warning("The ledger's old records stay for now. %s", error)
            warned = True
        await asyncio.sleep(_EVERY_SECONDS)


async def prune(database: Database, before: float) -> None:
    rows = _FIRST_ROWS
    while (last := (await database.fetch(_LAST_OF_STEP, (before, rows)))[0][0]) is not None:
        began = time.monotonic()
        await database.execute("DELETE FROM ledger WHERE time <= ?", (last,))
        took = time.monotonic() - began
        rows = min(rows * 2, _MAX_ROWS) if took < _STEP_SECONDS else max(rows // 2, 1)
        await asyncio.sleep(took * _PAUSE)
