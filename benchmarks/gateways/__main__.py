"""Measure gateways' own CPU time and memory, in turn, on one scripted upstream."""

import argparse
import asyncio
import resource
import signal
import sys
import time
from collections.abc import AsyncIterator, Awaitable
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from importlib.metadata import version

import aiohttp
import psutil
import uvloop

from benchmarks.gateways import figures, meter, report
from benchmarks.gateways.apis import APIS
from benchmarks.gateways.delays import Reads
from benchmarks.gateways.figures import BASELINE, REST, START, SUBJECT, Figures
from benchmarks.gateways.hotspots import profile
from benchmarks.gateways.load import WrongReply, delays, drive, held_open, rehearsal, warm_up
from benchmarks.gateways.peers import PEERS, PY_SPY, UPSTREAM, Peer
from benchmarks.gateways.servers import Server, ServerFailed, install, running
from benchmarks.gateways.workloads import PACED, WORKLOADS, Workload

DEFAULT_PEERS = [name for name in PEERS if not name.startswith("bare-")]


@dataclass(frozen=True)
class Plan:
    peers: list[Peer]
    apis: list[str]
    workloads: list[Workload]
    repeats: int
    seconds: float
    thorough: bool

    def rounds(self, peer: Peer, api: str, workload: Workload) -> int:
        """How many samples to take of one case."""
        if api not in peer.apis or (workload.plain and not (peer.splits_and_counts and api == "chat")):
            return 0
        if peer.workloads and workload.name not in peer.workloads:
            return 0
        if workload.held:
            return 0 if peer.slow and not self.thorough else 1
        return self.repeats

    def starts(self, peer: Peer) -> int:
        return self.repeats if self.thorough or peer.name in (SUBJECT, BASELINE) else 1


async def memory_per_stream(server: Server, api: str, workload: Workload, upstream: Server) -> float:
    """In kilobytes. The server must be fresh: one that has memory to use again would seem to need none."""
    await warm_up(server, api, workload)
    before = meter.megabytes(server.pid)
    async with held_open(server, api, workload, upstream):
        await meter.settled_cpu_seconds(server.pid)
        return (meter.megabytes(server.pid) - before) * 1000 / workload.connections


class Run:
    """Takes the samples that a plan asks for."""

    def __init__(self, plan: Plan, upstream: Server) -> None:
        self.plan, self.upstream = plan, upstream
        self.samples: dict[str, dict[str, list[float]]] = {peer.name: {} for peer in plan.peers}
        self.began = time.monotonic()

    def note(self, peer: Peer, measure: str, value: float) -> None:
        self.samples[peer.name].setdefault(measure, []).append(value)
        self.say(f"{peer.name}, {measure}: {figures.figure(value)}")

    def say(self, text: str) -> None:
        print(f"{time.monotonic() - self.began:4.0f} s  {text}", file=sys.stderr)

    async def take(self, peer: Peer, measure: str, sample: Awaitable[float]) -> None:
        """One wrong reply leaves a measure with no samples at all."""
        try:
            self.note(peer, measure, await sample)
        except* (WrongReply, aiohttp.ClientError, TimeoutError, psutil.NoSuchProcess) as errors:
            self.samples[peer.name][measure] = []
            self.say(f"{peer.name}, {measure}: failed, {errors.exceptions[0]!r}")

    async def cpu_per_unit(self, server: Server, api: str, workload: Workload, warm: bool) -> float:
        """In microseconds. The delays of `paced` are noted too."""
        if not warm:
            await warm_up(server, api, workload)
            await meter.settled_cpu_seconds(server.pid)
        before, reads = meter.cpu_seconds(server.pid), dict[int, Reads]()
        units = await drive(server, api, workload, self.plan.seconds, reads)
        spent = await meter.settled_cpu_seconds(server.pid) - before
        if workload is PACED:
            for name, value in (await delays(self.upstream, api, workload, reads)).items():
                self.samples[server.peer.name].setdefault(f"{name} {api}", []).append(value)
        return spent / units * 1e6

    @asynccontextmanager
    async def started(self, peer: Peer) -> AsyncIterator[Server]:
        async with running(peer, self.upstream.url) as server:
            await meter.settled_cpu_seconds(server.pid)
            self.note(peer, START, server.start_seconds)
            self.note(peer, REST, meter.megabytes(server.pid))
            yield server

    async def fresh_processes(self, peer: Peer) -> None:
        """The open streams, and then all the starts still owed but the one for CPU time."""
        for workload in (one for one in self.plan.workloads if one.held):
            for api in (one for one in self.plan.apis if self.plan.rounds(peer, one, workload)):
                async with self.started(peer) as server:
                    sample = memory_per_stream(server, api, workload, self.upstream)
                    await self.take(peer, f"{workload.name} {api}", sample)
        while len(self.samples[peer.name].get(START, ())) < self.plan.starts(peer) - 1:
            async with self.started(peer):
                pass

    async def cpu_times(self) -> None:
        """The gateways stay up and take turns at each case, so that a slow spell falls on them all."""
        plan, warmed = self.plan, set()
        cases = [(one, api) for one in plan.workloads if not one.held for api in plan.apis]
        async with AsyncExitStack() as stack:
            servers = [await stack.enter_async_context(self.started(peer)) for peer in plan.peers]
            for done in range(plan.repeats):
                for workload, api in cases:
                    for server in servers:
                        peer, measure = server.peer, f"{workload.name} {api}"
                        failed = self.samples[peer.name].get(measure) == []
                        if failed or done >= plan.rounds(peer, api, workload):
                            continue
                        path = (peer.name, api, rehearsal(workload))
                        sample = self.cpu_per_unit(server, api, workload, path in warmed)
                        await self.take(peer, measure, sample)
                        warmed.add(path)


async def measure(plan: Plan) -> Figures:
    async with running(UPSTREAM) as upstream:
        run = Run(plan, upstream)
        try:
            for peer in plan.peers:
                await run.fresh_processes(peer)
            await run.cpu_times()
        except asyncio.CancelledError:
            run.say("Interrupted. The samples so far are kept.")
    versions = {
        peer.name: peer.requirements[0].partition("==")[2] if peer.requirements else version(SUBJECT)
        for peer in plan.peers
    }
    return Figures(figures.hardware(), run.samples, versions)


async def profiled(api: str, workload: Workload, seconds: float) -> str:
    async with running(UPSTREAM) as upstream, running(PEERS[SUBJECT], upstream.url) as server:
        return await profile(server, api, workload, seconds)


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gateways", description=__doc__)
    add = parser.add_argument
    add("--gateways", nargs="+", choices=PEERS, default=DEFAULT_PEERS, help="default: %(default)s")
    add("--apis", nargs="+", choices=APIS, default=list(APIS), help="default: all")
    add("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS), help="default: all")
    add("--repeats", type=int, default=3, help="samples of each measure (default: %(default)s)")
    add("--duration", type=float, help="seconds to start requests for (default: 1.5, or 8 in a profile)")
    add("--thorough", action="store_true", help="spare the slow gateways no measurement")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--trial", action="store_true", help="print the tables, but save and write nothing")
    add("--rewrite", action="store_true", help="measure nothing: write the page from the saved figures")
    timed = [name for name, workload in WORKLOADS.items() if not workload.held]
    add("--profile", choices=timed, help="list thinkwire's top functions, on the first of --apis")
    args = parser.parse_args()
    if args.duration is None:
        args.duration = 8 if args.profile else 1.5
    if args.repeats < 1 or args.duration <= 0:
        parser.error("--repeats and --duration must be above zero")
    if args.rewrite and not figures.SAVED.exists():
        parser.error(f"there are no saved figures in {figures.SAVED}")
    return args


def main(args: argparse.Namespace) -> None:
    if args.profile:
        install(PY_SPY)
        print(uvloop.run(profiled(args.apis[0], WORKLOADS[args.profile], args.duration)))
        return
    taken = figures.load()
    if not args.rewrite:
        peers = [PEERS[name] for name in dict.fromkeys(args.gateways)]
        for peer in peers:
            install(peer)
        workloads = [WORKLOADS[name] for name in args.workloads]
        taken = uvloop.run(
            measure(Plan(peers, args.apis, workloads, args.repeats, args.duration, args.thorough))
        )
    merged = figures.load().updated(taken)
    if not args.trial:
        figures.save(merged)
        report.write(merged)
    print(report.tables(merged))
    if not all(taken.samples.get(SUBJECT, {}).values()):
        sys.exit(f"{SUBJECT} gave a wrong reply.")


if __name__ == "__main__":
    # Each open stream is two sockets of a gateway, which inherits this limit.
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))
    # The servers have their own process groups, so they end only if this one unwinds.
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: signal.raise_signal(signal.SIGINT))
    try:
        main(arguments())
    except ServerFailed as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Interrupted.")
