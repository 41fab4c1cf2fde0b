"""`thinkwire usage`, `GET /v1/usage` and the filters of `GET /v1/requests` on a ledger of a million records.

Run `python -m benchmarks.store.usage`, with `--postgres` to start a PostgreSQL from PATH and use that.
"""

import argparse
import asyncio
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from urllib.request import urlopen

import psutil

from tests.support.scripted import scripted
from tests.support.services import postgres
from thinkwire.core.explanation import Applied, Asked, Attempt
from thinkwire.core.record import Record
from thinkwire.store.batch import write_batch
from thinkwire.store.database.connect import open_database_for
from thinkwire.store.storable import storable

DAYS, MODELS, KEYS = 90, 8, 25
BATCH = 1000
RUNS = 5
# The last three match nothing, and so read all that their index has.
FILTERS = (
    *(
        "filters",
        "outcome=error&key=key-1",
        "outcome=length",
        "repair=tool_call",
        "model=vllm/model-1&until=45d",
    ),
    *("outcome=cancelled", "repair=loop", "key=key-1&model=none"),
)


def made_up(rng: random.Random, when: float) -> Record:
    """Every key uses every model on every day, which is the most that the sums can have to hold."""
    thinking = int(rng.lognormvariate(6, 1.2))
    fails = rng.random() < 0.01
    return Record(
        outcome="error" if fails else "ok",
        status=502 if fails else 200,
        truncated=rng.random() < 0.01,
        repaired="tool_call" if rng.random() < 0.2 else "",
        id=f"req_{int(when):08x}{rng.getrandbits(64):016x}",
        reply_id=f"chatcmpl-{rng.getrandbits(128):032x}",
        time=when,
        api="chat",
        key=f"key-{rng.randrange(KEYS)}",
        model=f"vllm/model-{rng.randrange(MODELS)}",
        prompt_tokens=500,
        completion_tokens=thinking + 200,
        reasoning_tokens=thinking,
        thinking_ended=rng.choice(["model", "model", "model", "budget", "loop"]),
        cost=(thinking + 450) * 1e-6,
        thinking_cost=thinking * 1e-6,
        asked=Asked(messages=1),
        applied=Applied(format="qwen3"),
        attempts=(Attempt("gpu-1:8000", seconds=thinking / 50),),
    )


async def fill(url: str | None, records: int) -> None:
    database, rng, spent = open_database_for(url), random.Random(0), 0.0
    span = (DAYS - 1) * 86400
    first = time.time() - span
    await database.fetch("SELECT 1")
    for start in range(0, records, BATCH):
        batch = [made_up(rng, first + span * n / records) for n in range(start, min(start + BATCH, records))]
        before = time.process_time()
        await write_batch(database, [storable(record) for record in batch])
        spent += time.process_time() - before
    await database.close()
    print(f"writing: {spent / records * 1e6:.0f} µs of the gateway's CPU for a record")


def cpu_seconds() -> float:
    """Of all the processes that this one started, the database's too."""
    seconds = os.times().children_user + os.times().children_system
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(child.cpu_times()[:4])
    return seconds


def measure(name: str, ask: Callable[[], bytes], records: int | None = None) -> None:
    seconds, cpu = [], cpu_seconds()
    for _ in range(RUNS):
        before = time.perf_counter()
        reply = ask()
        seconds.append(time.perf_counter() - before)
    cpu = (cpu_seconds() - cpu) / RUNS
    body = json.loads(reply)
    rows = body.get("rows", body.get("data")) if isinstance(body, dict) else body
    assert records is None or records == sum(row["requests"] for row in rows)
    print(f"{name}: median {statistics.median(seconds):.3f} s, {cpu:.3f} s of CPU, {len(rows):,} rows")


def get(url: str) -> bytes:
    with urlopen(url) as reply:
        return bytes(reply.read())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--records", type=int, default=1_000_000)
    parser.add_argument("--postgres", action="store_true")
    args = parser.parse_args()
    with ExitStack() as stack:
        os.environ["THINKWIRE_HOME"] = home = stack.enter_context(tempfile.TemporaryDirectory())
        url = stack.enter_context(postgres()).url if args.postgres else None
        config = Path(home, "thinkwire.toml")
        config.write_text(f'database_url = "{url}"' if url else "")
        asyncio.run(fill(url, args.records))

        thinkwire = [sys.executable, "-m", "thinkwire"]
        for by in ("model", "day,model,key"):
            command = [*thinkwire, "usage", f"--config={config}", f"--by={by}", "--format=json"]
            measure(f"thinkwire usage --by {by}", partial(subprocess.check_output, command), args.records)

        # With an upstream, the embedded engine does not start.
        upstream = stack.enter_context(scripted())
        serve = [*thinkwire, "serve", f"--config={config}", "--port=0", f"--upstream=x={upstream.url}"]
        gateway = stack.enter_context(subprocess.Popen(serve, stderr=subprocess.PIPE, text=True))
        stack.callback(gateway.terminate)
        assert gateway.stderr
        route = f"{gateway.stderr.readline().split()[-1]}/v1/usage"
        get(route)  # The first waits for the gateway's start.
        measure("GET /v1/usage?days=30", partial(get, f"{route}?days=30"))
        measure(f"GET /v1/usage?days={DAYS + 1}", partial(get, f"{route}?days={DAYS + 1}"), args.records)
        for query in FILTERS:
            measure(
                f"GET /v1/requests?{query}", partial(get, f"{route.removesuffix('usage')}requests?{query}")
            )


if __name__ == "__main__":
    main()
