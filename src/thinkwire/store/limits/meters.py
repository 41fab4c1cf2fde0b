"""Judge requests by a key's meters. It does no I/O, and `counter.py` has the same in Lua, for Valkey.

What a bucket has used is kept as one number: the time at which it will be full again. All else is in a
meter's tally: a total under "=" and its period, and each worker's reserve. An entry that is not renewed
lapses, so a worker that dies holds nothing for long.
"""

from dataclasses import dataclass, field

from msgspec import Struct

HOLD_SECONDS = 15
# A total may expire after this long, since the ledger has the spending by then.
TOTAL_SECONDS = 3600


class Meter(Struct, kw_only=True):
    """One limit of one key, and what this worker has to report of it."""

    name: str
    # A request passes while less than this is used.
    room: float
    # A bucket refills at this rate. A total has none, but a period.
    per_second: float = 0
    period: str = ""
    # If set, an amount is consumed at admission, as a request is, instead of being reserved.
    takes: bool = False
    # A lower bound on the use, from the ledger or another backend, and the use since the last report.
    floor: float = 0
    added: float = 0
    # The sum of this worker's reservations.
    held: float = 0


class Report(Struct):
    """One key's meters, and each waiting request's amounts. None skips a meter; zero ignores reservations."""

    meters: list[Meter]
    asks: list[list[float | None]]


class Verdict(Struct):
    """What each meter has used afterwards, and whether each ask has passed."""

    used: list[float]
    passed: list[bool]


@dataclass
class Counts:
    """The state of each meter, by its name. An entry of a tally is an amount and its expiry time."""

    buckets: dict[str, float] = field(default_factory=dict)
    tallies: dict[str, dict[str, tuple[float, float]]] = field(default_factory=dict)

    def judge(self, report: Report, worker: str, now: float) -> Verdict:
        meters, used, others = report.meters, list[float](), list[float]()
        for meter in meters:
            tally = {who: one for who, one in self.tallies.get(meter.name, {}).items() if one[1] > now}
            if meter.per_second:
                kept = (self.buckets.get(meter.name, 0) - now) * meter.per_second
            else:
                kept = tally.get(f"={meter.period}", (0, 0))[0]
            used.append(max(kept, meter.floor) + meter.added)
            others.append(sum(one[0] for who, one in tally.items() if who != worker and who[0] != "="))
            self.tallies[meter.name] = tally
        held, passed = [meter.held for meter in meters], list[bool]()
        for ask in report.asks:
            amounts = [(at, amount) for at, amount in enumerate(ask) if amount is not None]
            passed.append(
                all(used[at] + (n and others[at] + held[at]) < meters[at].room for at, n in amounts)
            )
            for at, amount in amounts if passed[-1] else ():
                (used if meters[at].takes else held)[at] += amount
        for at, meter in enumerate(meters):
            tally = self.tallies[meter.name]
            tally.pop(worker, None)
            if held[at]:
                tally[worker] = held[at], now + HOLD_SECONDS
            if meter.per_second:
                self.buckets[meter.name] = now + used[at] / meter.per_second
            else:
                tally[f"={meter.period}"] = used[at], now + TOTAL_SECONDS
        return Verdict(used, passed)
