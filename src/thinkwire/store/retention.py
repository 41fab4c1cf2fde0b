"""Delete the ledger's old records and messages, in steps so short that no other writer waits long."""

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
_LAST_OF_STEP = """
SELECT MAX(time) FROM (SELECT time FROM ledger WHERE {} AND time < ? ORDER BY time LIMIT ?) AS step
"""
# A statement, and the rows that it is for.
_RECORDS = ("DELETE FROM ledger", "TRUE")
_MESSAGES = ("UPDATE ledger SET message = NULL", "message IS NOT NULL")


async def keep_pruned(database: Database, max_days: float | None, message_days: float) -> None:
    """An error's message can quote the prompt, so it expires even where records are kept forever."""
    warned = False
    while True:
        try:
            if max_days:
                await prune(database, time.time() - max_days * 86400)
            await prune(database, time.time() - message_days * 86400, _MESSAGES)
            warned = False
        except DatabaseError as error:
            if not warned:
                logging.getLogger("thinkwire").warning("The ledger's old records stay for now. %s", error)
            warned = True
        await asyncio.sleep(_EVERY_SECONDS)


async def prune(database: Database, before: float, what: tuple[str, str] = _RECORDS) -> None:
    rows, (statement, which) = _FIRST_ROWS, what
    while (last := (await database.fetch(_LAST_OF_STEP.format(which), (before, rows)))[0][0]) is not None:
        began = time.monotonic()
        await database.execute(f"{statement} WHERE {which} AND time <= ?", (last,))
        took = time.monotonic() - began
        rows = min(rows * 2, _MAX_ROWS) if took < _STEP_SECONDS else max(rows // 2, 1)
        await asyncio.sleep(took * _PAUSE)
