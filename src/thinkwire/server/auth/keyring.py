"""A worker's copy of the keys, and of what they have spent, kept fresh in the background."""

import asyncio
from contextlib import suppress
from datetime import UTC, datetime

from thinkwire.server.auth.account import periods
from thinkwire.server.auth.keyless import lost_keys_message
from thinkwire.server.http import log
from thinkwire.store.database.base import Database
from thinkwire.store.key_marker import mark_home, sign_of_keys
from thinkwire.store.keys import Key, list_keys
from thinkwire.store.usage import spent_by_key, spent_since

_REFRESH_SECONDS = 1
# The pause between reads, so that a flood of wrong keys does not flood the database.
_MIN_INTERVAL_SECONDS = 0.05
_TIMEOUT_SECONDS = 2


class Keyring:
    """The keys as last read. They keep working while the database is unavailable."""

    def __init__(self, database: Database) -> None:
        self._database = database
        # Includes revoked keys and old secrets, so that their holders get a specific error.
        self.by_digest: dict[bytes, Key] = {}
        self.by_name: dict[str, Key] = {}
        # Spending according to the ledger, by period and by key.
        self.spent: dict[str, dict[str, float]] = {}
        # None until the database has been read. Once true, it stays true.
        self.has_keys: bool | None = None
        self.unavailable = self._marked = False
        self._wanted = asyncio.Event()
        self._next_read = asyncio.Event()

    async def refresh(self, seconds: float = _TIMEOUT_SECONDS) -> None:
        """Wait for a read of the database that starts after this call."""
        if not self.unavailable:
            self._wanted.set()
            try:
                async with asyncio.timeout(seconds):
                    await self._next_read.wait()
            except TimeoutError:
                self._mark_unavailable("The database is slow to answer.")

    async def keep_fresh(self) -> None:
        while True:
            read_done, self._next_read = self._next_read, asyncio.Event()
            self._wanted.clear()
            try:
                await self._read()
            except Exception as error:  # If this task ended, no key could be revoked.
                self._mark_unavailable(str(error))
            else:
                self.unavailable = False
            read_done.set()
            await asyncio.sleep(_MIN_INTERVAL_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_REFRESH_SECONDS):
                    await self._wanted.wait()

    def _mark_unavailable(self, cause: str) -> None:
        if not self.unavailable:
            self.unavailable = True
            log.warning("The keys cannot be read, so only those already known work. %s", cause)

    async def _read(self) -> None:
        keys = await list_keys(self._database)
        if keys and not self._marked:
            self._marked = True
            await asyncio.to_thread(mark_home)
        elif not keys and self.has_keys is None and (marker := await asyncio.to_thread(sign_of_keys)):
            log.error("Nobody is served. %s", lost_keys_message(marker))
            self.has_keys = True
        live = {key.name: key for key in keys if key.revoked is None}
        await self._read_spending([key for key in live.values() if key.rules.limits_use])
        self.by_name = live
        self.by_digest = {
            digest: key for key in keys for digest in (key.owner, key.old_digest, key.digest) if digest
        }
        self.has_keys = self.has_keys or bool(keys)

    async def _read_spending(self, keys: list[Key]) -> None:
        today, before = datetime.now(UTC).date(), self.spent
        spent = {"": await spent_by_key(self._database)} if keys else {}
        for rule, since in (("max_daily_spend", today), ("max_monthly_spend", today.replace(day=1))):
            period = periods(today)[rule]
            if names := [key.name for key in keys if getattr(key.rules, rule) is not None]:
                # This sum reads many rows, so it is recomputed only when one of its keys has spent more.
                known = before.get(period, {})
                if not all(name in known and before[""].get(name) == spent[""].get(name) for name in names):
                    known = await spent_since(self._database, since)
                spent[period] = {name: known.get(name, 0) for name in names}
        self.spent = spent
