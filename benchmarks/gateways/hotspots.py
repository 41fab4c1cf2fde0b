"""Samples a running gateway with py-spy under one workload, and lists where its time goes."""

import asyncio
import math
import subprocess
from collections import Counter
from pathlib import Path

from benchmarks.gateways.load import drive, warm_up
from benchmarks.gateways.peers import PY_SPY
from benchmarks.gateways.servers import CACHE, Server, ServerFailed, install
from benchmarks.gateways.workloads import Workload

ROWS = 30


def top_functions(stacks: Path) -> str:
    """From folded stacks: the functions with the most time of their own, and with their callees'."""
    own, within = Counter[str](), Counter[str]()
    for line in stacks.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        frames = stack.split(";")
        own[frames[-1]] += int(count)
        within.update(dict.fromkeys(frames, int(count)))
    total = own.total()
    lines = [f"{total} samples. The stacks, for a flame graph: {stacks}"]
    ours = Counter({name: count for name, count in within.items() if "(thinkwire/" in name})
    for title, ranking in (("By own time", own), ("thinkwire's functions, with their callees", ours)):
        lines += ["", f"   own    all  {title}"]
        for name, _ in ranking.most_common(ROWS):
            lines.append(f"{own[name] / total:6.1%} {within[name] / total:6.1%}  {name}")
    return "\n".join(lines)


async def profile(server: Server, api: str, workload: Workload, seconds: float) -> str:
    stacks = CACHE / f"{server.peer.name}-{workload.name}-{api}.folded"
    await warm_up(server, api, workload)
    options = f"--pid {server.pid} --duration {math.ceil(seconds)} --rate 500 --format raw --nolineno"
    command = [install(PY_SPY) / "py-spy", "record", "--nonblocking", *options.split(), "--output", stacks]
    spy, _ = await asyncio.gather(
        asyncio.to_thread(subprocess.run, command, capture_output=True, text=True),
        drive(server, api, workload, seconds),
    )
    if spy.returncode:
        raise ServerFailed(f"py-spy could not sample {server.peer.name}: {spy.stderr}")
    return f"{server.peer.name}, {workload.name}, {api}: {top_functions(stacks)}"
