"""The state of one limited key in one worker: its waiting requests, reservations and usage."""

import asyncio
import math
import time
from collections.abc import Mapping
from datetime import UTC, date, datetime, timedelta
from itertools import islice
from typing import NamedTuple

from thinkwire.core.errors import ApiError
from thinkwire.core.record import Record
from thinkwire.server.auth.estimate import Demand, Estimates, Use
from thinkwire.store.keys import Key
from thinkwire.store.limits.meters import Meter, Report, Verdict

# How many waiting requests one report includes, so that a long queue costs no more than a short one.
_MAX_REPORTED = 100
# Keeps rounding from costing a bucket its last unit.
_SLACK = 1e-3

# What each key has spent, by period.
Spent = Mapping[str, Mapping[str, float]]


class Waiter(NamedTuple):
    """A request that awaits admission. With no `demand`, it only counts against the request rate."""

    id: str
    demand: Demand | None
    answer: asyncio.Future[ApiError | None]


def periods(day: date) -> dict[str, str]:
    """For each limit on spending, the period that this day is in."""
    return {"max_spend": "", "max_daily_spend": day.isoformat(), "max_monthly_spend": day.isoformat()[:7]}


class Account:
    """One key's accounting. Each `report` to the shared counter is followed by `apply_verdict` or `fail`."""

    def __init__(self, key: Key) -> None:
        self.key = key
        self.arrivals: list[Waiter] = []
        self.waiting: dict[str, Waiter] = {}
        self.running: dict[str, tuple[Demand, Use]] = {}
        self._ended: list[tuple[float, Use]] = []
        self._ledger: Spent = {}
        self._estimates = Estimates()
        self._reported: list[tuple[Waiter, Use]] = []

    def settle(self, record: Record, ledger: Spent) -> None:
        if not self._ended:
            self._ledger = ledger  # A later snapshot may already include this record, and count it twice.
        used, in_flight = Use.of(record), len(self.running) + len(self.waiting)
        self._ended.append((record.time, used))
        if (running := self.running.pop(record.id, None)) and record.outcome == "ok" and used.tokens:
            self._estimates.learn(running[0], used, in_flight)

    def report(self, ledger: Spent) -> Report:
        key, rules, meters = self.key, self.key.rules, list[Meter]()
        ended, self._ended = self._ended, []
        ledger = self._ledger if ended else ledger
        held = [use for _, use in self.running.values()]
        # Not the key's name, which another database that shares this Valkey may also use.
        owner = key.owner[:8].hex()
        for unit, limit in (("requests", rules.requests_per_minute), ("tokens", rules.tokens_per_minute)):
            if limit:
                # A bucket's debt is stored as a time, which is only meaningful under the same limit.
                name = f"{owner}:{unit}:{limit}" if key.edited else f"{owner}:{unit}"
                meter = Meter(
                    name=name, room=limit - 1 + _SLACK, per_second=limit / 60, takes=unit == "requests"
                )
                if not meter.takes:
                    meter.added = sum(use.tokens for _, use in ended)
                    meter.held = sum(use.tokens for use in held)
                meters.append(meter)
        for rule, period in periods(_day(time.time())).items():
            if (max_spend := getattr(rules, rule)) is not None:
                meter = Meter(name=f"{owner}:{rule}", room=max_spend, period=period)
                meter.floor = ledger.get(period, {}).get(key.name, 0)
                meter.held = sum(use.cost for use in held)
                meter.added = sum(use.cost for began, use in ended if periods(_day(began))[rule] == period)
                meters.append(meter)
        self._reported, self.arrivals = [(waiter, Use(0, 0)) for waiter in self.arrivals], []
        for ahead, waiter in enumerate(islice(self.waiting.values(), _MAX_REPORTED), len(held)):
            assert waiter.demand
            self._reported.append((waiter, self._estimates.guess(waiter.demand, ahead)))
        amounts = [[_amount(meter, waiter, use) for meter in meters] for waiter, use in self._reported]
        return Report(meters, amounts)

    def apply_verdict(self, report: Report, verdict: Verdict) -> bool:
        """Admit or reject the requests that the verdict decides. Returns True if a new report is due now."""
        reported, self._reported = self._reported, []
        readings = zip(report.meters, verdict.used, strict=True)
        exhausted = [(meter, used) for meter, used in readings if used >= meter.room]
        again = False
        for (waiter, use), passed in zip(reported, verdict.passed, strict=True):
            # A request with a demand was counted against the request rate when it arrived.
            causes = [
                (meter, used) for meter, used in exhausted if not (passed or (waiter.demand and meter.takes))
            ]
            if waiter.answer.done():
                again |= passed  # It timed out meanwhile, so its reservation must be released.
            elif passed or causes:
                if waiter.demand:
                    del self.waiting[waiter.id]
                    again = bool(self.waiting) or again
                    if passed:
                        self.running[waiter.id] = waiter.demand, use
                waiter.answer.set_result(None if passed else _limit_error(*max(causes, key=_retry_seconds)))
        return again

    def fail(self) -> None:
        """Fail the reported requests, because the counter gave no verdict."""
        for waiter, _ in self._reported:
            if not waiter.answer.done():
                waiter.answer.set_result(ApiError(500, "thinkwire failed to count this key's limits."))


def _amount(meter: Meter, waiter: Waiter, use: Use) -> float | None:
    if meter.takes:
        return None if waiter.demand else 1
    return use.tokens if meter.per_second else use.cost


def _retry_seconds(reading: tuple[Meter, float]) -> float:
    meter, used = reading
    return (used - meter.room) / meter.per_second if meter.per_second else math.inf


def _limit_error(meter: Meter, used: float) -> ApiError:
    if meter.per_second:
        seconds = max(math.ceil(_retry_seconds((meter, used))), 1)
        limit = f"{round(meter.per_second * 60)} {'requests' if meter.takes else 'tokens'}"
        return rate_limited(f"This key is limited to {limit} a minute.", seconds)
    problem = f"This key has reached its spending limit of {meter.room:g}"
    if meter.period:
        today = _day(time.time())
        daily = meter.period == today.isoformat()
        renewed = today + timedelta(1) if daily else (today.replace(day=1) + timedelta(31)).replace(day=1)
        problem += f" a {'day' if daily else 'month'}. It starts again on {renewed}, at 00:00 UTC"
    # Not 429, which clients would retry in vain.
    return ApiError(402, f"{problem}.", code="insufficient_quota")


def rate_limited(problem: str, seconds: int) -> ApiError:
    return ApiError(
        429,
        f"{problem} Try again in {seconds} s.",
        code="rate_limit_exceeded",
        kind="rate_limit_error",
        headers={"Retry-After": str(seconds)},
    )


def _day(seconds: float) -> date:
    return datetime.fromtimestamp(seconds, UTC).date()
