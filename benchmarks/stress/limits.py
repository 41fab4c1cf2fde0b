"""A key's limits hold against bursts, against clients that leave, and while their counts cannot be shared."""

import asyncio
import resource
import sqlite3
import time
from collections import Counter
from contextlib import closing, suppress

from benchmarks.stress.access import new_key, post
from benchmarks.stress.client import Ask
from benchmarks.stress.rig import Result, Rig, eventually, rigged
from benchmarks.stress.script import Script

# A reply has 9 tokens of prompt and 108 of its own, which cost 0.108.
PRICE = "price = { output = 1000 }\n"
TOKENS, COST = 117, 0.108
RPM, TPM = 60, 2000


async def limits(burst: int = 200, flood: int = 2000) -> Result:
    """Bursts against spending, tokens and requests a minute, and an unstreamed request that is abandoned."""
    result = Result()
    async with rigged(settings=PRICE) as rig:
        for flag, limit, each in (("max-spend", 1, COST), ("max-daily-spend", 1, COST), ("tpm", TPM, TOKENS)):
            statuses = await _burst(rig, await new_key(rig, flag, f"--{flag}={limit}"), burst)
            used = round(statuses[200] * each, 3)
            result.figures[f"--{flag} {limit}"] = {"used": used, **statuses}
            result.expect(limit <= used + each and used <= 2 * limit, f"--{flag} {limit} let {used} be used.")
        statuses = await _burst(rig, await new_key(rig, "ample", f"--max-spend={2 * burst * COST}"), burst)
        result.figures["a burst that costs half its limit"] = dict(statuses)
        result.expect(set(statuses) == {200}, "A burst that was within its limit was not served.")
        await _flood(rig, result, "--rpm 60", await new_key(rig, "rpm", f"--rpm={RPM}"), flood)
        await _abandon(rig, result)
        alone = [line for line in rig.log() if "Valkey is unavailable" in line or "limits alone" in line]
        result.problems += alone + rig.logged_failures()
    return result


async def counts(flood: int = 400) -> Result:
    """Four workers, whose file of counts is locked for good, and then cannot be written."""
    result = Result()
    async with rigged(layout="workers") as rig:
        locked, full = [await new_key(rig, name, f"--rpm={RPM}") for name in ("locked", "full")]
        with closing(sqlite3.connect(rig.home / "limits.sqlite3")) as file:
            file.execute("BEGIN IMMEDIATE")
            flooding, slowest = (
                asyncio.create_task(_flood(rig, result, "locked", locked, flood, alone=4)),
                0.0,
            )
            while not flooding.done():
                began = time.monotonic()
                async with rig.session.get("/v1/health"):
                    slowest = max(slowest, time.monotonic() - began)
                await asyncio.sleep(0.05)
            await flooding
        result.figures["slowest health check (s)"] = round(slowest, 2)
        result.expect(slowest < 5, "The lock held up the health check.")
        for pid in rig.workers():
            resource.prlimit(pid, resource.RLIMIT_FSIZE, (0, resource.RLIM_INFINITY))
        await _flood(rig, result, "full disk", full, flood, alone=4)
    return result


async def _burst(rig: Rig, key: str, count: int) -> Counter[int]:
    asks = (Ask(Script(seed, thinking=100, answer=8, pause=0.002)) for seed in range(count))
    return Counter(await asyncio.gather(*(post(rig, key, ask) for ask in asks)))


async def _flood(rig: Rig, result: Result, name: str, key: str, count: int, alone: int = 1) -> None:
    """`alone` is the number of workers that may each admit the limit."""
    began = time.monotonic()
    statuses = await _burst(rig, key, count)
    seconds = time.monotonic() - began
    result.figures[name] = {"seconds": round(seconds, 1), **statuses}
    most = alone * RPM * (1 + seconds / 60)
    result.expect(RPM <= statuses[200] <= most and set(statuses) <= {200, 429}, f"{name}: {statuses}.")


async def _abandon(rig: Rig, result: Result) -> None:
    async def recorded() -> bool:
        return bool(rig.query(sql))

    sql = "SELECT count, completion_tokens, cost FROM ledger WHERE key = 'leaver'"
    key, ask = await new_key(rig, "leaver"), Ask(Script(0, pause=60), stream=False)
    with suppress(TimeoutError):
        await asyncio.wait_for(post(rig, key, ask), 2)
    await eventually(recorded)
    charged = result.figures["abandoned after 2 s"] = rig.query(sql)
    result.expect([(count, cost > 0) for count, _, cost in charged] == [("estimate", True)], "It was free.")
