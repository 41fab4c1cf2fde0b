"""Count in the first backend that works: Valkey, the machine's file, or this worker's memory."""

import secrets
import time
from contextlib import suppress

from msgspec import json

from thinkwire.store.limits.file import CountsFile
from thinkwire.store.limits.meters import HOLD_SECONDS, TOTAL_SECONDS, Counts, Report, Verdict
from thinkwire.store.limits.valkey import ValkeyLink, ValkeyUnavailable

# This is `Counts.judge` in Lua. It uses Valkey's clock, so that the gateways' own clocks need not agree.
_JUDGE = """
local clock, worker, verdicts = redis.call('TIME'), ARGV[2], {}
local now, hold_seconds, total_seconds = clock[1] + clock[2] / 1e6, ARGV[3], ARGV[4]
for r, report in ipairs(cjson.decode(ARGV[1])) do
    local meters, tallies, used, others, held, passed = report.meters, {}, {}, {}, {}, {}
    for at, meter in ipairs(meters) do
        local tally, kept = cjson.decode(redis.call('GET', 'thinkwire:tally:' .. meter.name) or '{}'), 0
        tallies[at], others[at], held[at], tally[worker] = tally, 0, meter.held, nil
        for who, one in pairs(tally) do
            if one[2] <= now then tally[who] = nil
            elseif who == '=' .. meter.period then kept = one[1]
            elseif who:sub(1, 1) ~= '=' then others[at] = others[at] + one[1] end
        end
        if meter.per_second > 0 then
            kept = ((redis.call('GET', 'thinkwire:bucket:' .. meter.name) or 0) - now) * meter.per_second
        end
        used[at] = math.max(kept, meter.floor) + meter.added
    end
    for a, ask in ipairs(report.asks) do
        passed[a] = true
        for at, amount in ipairs(ask) do
            if amount ~= cjson.null then
                local reserved = amount > 0 and others[at] + held[at] or 0
                passed[a] = passed[a] and used[at] + reserved < meters[at].room
            end
        end
        for at, amount in ipairs(ask) do
            local sums = meters[at].takes and used or held
            if passed[a] and amount ~= cjson.null then sums[at] = sums[at] + amount end
        end
        passed[a] = passed[a] and 1 or 0
    end
    for at, meter in ipairs(meters) do
        local tally = tallies[at]
        if held[at] > 0 then tally[worker] = {held[at], now + hold_seconds} end
        if meter.per_second > 0 then
            local backlog = used[at] / meter.per_second
            redis.call('SET', 'thinkwire:bucket:' .. meter.name, now + backlog, 'EX', math.ceil(backlog) + 1)
        else
            tally['=' .. meter.period] = {used[at], now + total_seconds}
        end
        redis.call('SET', 'thinkwire:tally:' .. meter.name, cjson.encode(tally), 'EX', total_seconds)
        used[at] = string.format('%.17g', used[at])
    end
    verdicts[r] = {used, passed}
end
return verdicts
"""


class Counter:
    """One worker's counter. It takes its last readings to the next backend, so no outage refills a bucket."""

    def __init__(self, file: CountsFile | None, valkey: ValkeyLink | None) -> None:
        self._file, self._valkey, self._memory = file, valkey, Counts()
        self._worker = secrets.token_hex(8)
        # For each meter: where and when it was last read, in which period, and what it had used.
        self._seen: dict[str, tuple[object, float, str, float]] = {}

    async def judge(self, reports: list[Report]) -> list[Verdict]:
        """Judge the reports atomically. Calls must not overlap."""
        backend: object = None
        verdicts = None
        if self._valkey:
            backend, verdicts = self._valkey, await self._in_valkey(self._valkey, reports)
        if self._file and verdicts is None:
            backend, verdicts = (
                self._file,
                await self._file.judge(self._with_floors(self._file, reports), self._worker),
            )
        if verdicts is None:
            backend, now = self._memory, time.time()
            verdicts = [
                self._memory.judge(one, self._worker, now) for one in self._with_floors(backend, reports)
            ]
        for report, verdict in zip(reports, verdicts, strict=True):
            for meter, used in zip(report.meters, verdict.used, strict=True):
                self._seen[meter.name] = backend, time.monotonic(), meter.period, used
        return verdicts

    async def _in_valkey(self, valkey: ValkeyLink, reports: list[Report]) -> list[Verdict] | None:
        with suppress(ValkeyUnavailable):
            arguments = json.encode(self._with_floors(valkey, reports)).decode(), self._worker
            replies = await valkey.command("EVAL", _JUDGE, 0, *arguments, HOLD_SECONDS, TOTAL_SECONDS)
            return [Verdict([*map(float, used)], [*map(bool, passed)]) for used, passed in replies]
        return None

    def _with_floors(self, backend: object, reports: list[Report]) -> list[Report]:
        for meter in (meter for report in reports for meter in report.meters if meter.name in self._seen):
            where, when, period, used = self._seen[meter.name]
            # A backend is not sent its own reading of a bucket, as each round trip would delay the refill.
            if period == meter.period and not (meter.per_second and where is backend):
                meter.floor = max(meter.floor, used - (time.monotonic() - when) * meter.per_second)
        return reports
