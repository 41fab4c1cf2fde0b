"""Enforce keys' limits: count a request on arrival, reserve its estimate, and settle when it ends."""

import asyncio
import time
from contextlib import suppress

from thinkwire.core.errors import ApiError
from thinkwire.core.record import Record
from thinkwire.server.auth.account import Account, Waiter, rate_limited
from thinkwire.server.auth.estimate import Demand
from thinkwire.server.auth.keyring import Keyring
from thinkwire.server.http import log
from thinkwire.store.keys import Key
from thinkwire.store.limits.counter import Counter
from thinkwire.store.limits.meters import HOLD_SECONDS

# How often a waiting request checks whether another worker has freed capacity.
_POLL_SECONDS = 0.1
_RETRY_SECONDS = 5


class Limiter:
    """One task reports for all keys, so that a burst of requests makes one call to the counter."""

    def __init__(self, keyring: Keyring, counter: Counter) -> None:
        self._keyring, self._counter = keyring, counter
        self._accounts: dict[str, Account] = {}
        # When each account is to report next.
        self._due: dict[Account, float] = {}
        self._woken, self._closing = asyncio.Event(), False
        self._reporting = asyncio.create_task(self._keep_reporting())

    async def arrive(self, key: Key, record: Record) -> None:
        """Count the request, and reject it if its key has exhausted a limit."""
        account, answer = self._wake(key), asyncio.Future[ApiError | None]()
        account.arrivals.append(Waiter(record.id, None, answer))
        if refusal := await answer:
            raise refusal

    async def reserve(self, key: Key, record: Record, demand: Demand, seconds: float) -> None:
        """Reserve the estimate. It waits while running requests hold the rest, since they may use less."""
        account, answer = self._wake(key), asyncio.Future[ApiError | None]()
        account.waiting[record.id] = Waiter(record.id, demand, answer)
        timer = answer.get_loop().call_later(seconds, _time_out, answer)
        try:
            if refusal := await answer:
                raise refusal
        finally:
            timer.cancel()
            account.waiting.pop(record.id, None)

    def settle(self, record: Record) -> None:
        if account := self._accounts.get(record.key):
            key = self._keyring.by_name.get(record.key, account.key)
            if record.id in account.running or (key.rules.limits_use and record.prompt_tokens):
                self._wake(key).settle(record, self._keyring.spent)

    async def close(self) -> None:
        self._closing = True
        self._woken.set()
        await self._reporting

    def _wake(self, key: Key) -> Account:
        account = self._accounts.get(key.name) or self._accounts.setdefault(key.name, Account(key))
        account.key, self._due[account] = key, 0
        self._woken.set()
        return account

    async def _keep_reporting(self) -> None:
        while True:
            now = time.monotonic()
            if accounts := [account for account, due in self._due.items() if due <= now]:
                await self._report(accounts)
            elif self._closing:
                return
            else:
                self._woken.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(min(self._due.values()) - now if self._due else None):
                        await self._woken.wait()

    async def _report(self, accounts: list[Account]) -> None:
        reports = [account.report(self._keyring.spent) for account in accounts]
        for account in accounts:
            del self._due[account]
        try:
            verdicts = await self._counter.judge(reports)
        except Exception:  # If this task ended, every limited request would hang.
            log.exception("The limits could not be counted")
            for account in accounts:
                account.fail()
            return
        for account, report, verdict in zip(accounts, reports, verdicts, strict=True):
            if account.apply_verdict(report, verdict):
                self._due[account] = 0
            elif account.waiting or account.running:
                delay = _POLL_SECONDS if account.waiting else HOLD_SECONDS / 3
                self._due.setdefault(account, time.monotonic() + delay)
        await asyncio.sleep(0)  # The in-memory counter never awaits, so yield to the loop here.


def _time_out(answer: asyncio.Future[ApiError | None]) -> None:
    if not answer.done():
        problem = "What is left of this key's limit is reserved for its running requests."
        answer.set_result(rate_limited(problem, _RETRY_SECONDS))
