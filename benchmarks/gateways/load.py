"""The client: sends a workload to a gateway, and checks every reply against its script."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache

import aiohttp
from msgspec import DecodeError, json

from benchmarks.gateways.apis import APIS
from benchmarks.gateways.delays import Reads, percentiles, token_delays
from benchmarks.gateways.peers import Peer
from benchmarks.gateways.servers import Server
from benchmarks.gateways.workloads import SEEDS, WARM_UP, Workload, messages, script

OPENING_AT_ONCE = 50  # Under any listen backlog, so that no connection waits for a retry.


class WrongReply(Exception):
    """A gateway did not deliver what the upstream generated."""


@cache
def request_body(model: str, api: str, workload: Workload, seed: int) -> bytes:
    body = APIS[api].ask(workload, messages(workload, seed))
    model = model.replace("vllm/", f"{workload.engine}/")
    return json.encode({"model": model, "stream": workload.stream, **body})


def check(peer: Peer, api: str, workload: Workload, seed: int, status: int, reply: bytes) -> None:
    """Raise unless the whole thinking, the whole answer and the usage arrived."""
    if status != 200:
        raise WrongReply(f"status {status}: {reply[:300]!r}")
    last_events = reply.rstrip().rsplit(b"\n\n", 2)[-2:]  # Some add [DONE] to every API's stream.
    if workload.stream and peer.ends_streams and not any(APIS[api].ending in one for one in last_events):
        raise WrongReply(f"the stream ended without {APIS[api].ending.decode()}: {reply[-200:]!r}")
    try:
        played, got = script(workload, seed), APIS[api].read(reply, workload.stream)
    except (DecodeError, LookupError, TypeError) as error:
        raise WrongReply(f"the reply has the wrong shape ({error!r}): {reply[-300:]!r}") from error
    for name, text, tokens in (
        ("thinking", got.thinking, played.thinking),
        ("answer", got.answer, played.answer),
    ):
        if text != (wanted := "".join(tokens)):
            at = next(at for at in itertools.count() if text[at : at + 1] != wanted[at : at + 1])
            raise WrongReply(f"the {name} has {text[at:][:40]!r} at {at}, not {wanted[at:][:40]!r}")
    if got.output_tokens != len(played.tokens):
        raise WrongReply(f"the output's count is {got.output_tokens}, not {len(played.tokens)}")
    if peer.splits_and_counts and got.thinking_tokens != len(played.thinking):
        raise WrongReply(f"the thinking's count is {got.thinking_tokens}, not {len(played.thinking)}")


def client_of(server: Server) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        server.url,
        connector=aiohttp.TCPConnector(limit=0),
        headers=server.headers,
        timeout=aiohttp.ClientTimeout(total=180),
    )


async def drive(
    server: Server, api: str, workload: Workload, seconds: float, reads: dict[int, Reads] | None = None
) -> int:
    """Start requests for `seconds`, let them finish, and return how many of the workload's units came.

    `reads` is filled with each seed's latest reply. Paced streams have a seed each, which tells them apart.
    """
    seeds = range(workload.connections if workload.rate else SEEDS)
    bodies = [request_body(server.peer.model, api, workload, seed) for seed in seeds]
    in_turn = itertools.cycle(seeds)
    deadline = time.monotonic() + seconds
    units = 0

    async def connection(client: aiohttp.ClientSession, index: int) -> None:
        nonlocal units
        await asyncio.sleep(index * gap)
        for seed in itertools.repeat(index) if workload.rate else in_turn:
            async with client.post(APIS[api].path, data=bodies[seed]) as response:
                timed = [(time.monotonic(), data) async for data in response.content.iter_any()]
            check(server.peer, api, workload, seed, response.status, b"".join(data for _, data in timed))
            if reads is not None:
                reads[seed] = timed
            units += len(script(workload, seed).tokens) if workload.unit == "chunk" else 1
            if time.monotonic() >= deadline:
                return

    # Paced streams start spread over seven chunks, so that they move in step neither with each other nor
    # with a gateway's tick.
    gap = 7 / workload.rate / workload.connections if workload.rate else 0
    async with client_of(server) as client, asyncio.TaskGroup() as group:
        for index in range(workload.connections):
            group.create_task(connection(client, index))
    return units


async def delays(upstream: Server, api: str, workload: Workload, reads: dict[int, Reads]) -> dict[str, float]:
    """The percentiles of the tokens' delays in the paced streams that have just ended."""
    async with client_of(upstream) as control:
        written = await (await control.get("/written")).json()
    return percentiles(
        [token_delays(api, script(workload, seed), written[str(seed)], one) for seed, one in reads.items()]
    )


def rehearsal(workload: Workload) -> Workload:
    """What warms up the code that a workload runs. Long streams would take too long."""
    if workload.unit == "request":
        return workload
    return replace(WARM_UP, engine=workload.engine, tools=workload.tools)


async def warm_up(server: Server, api: str, workload: Workload) -> None:
    """One round for the first request's imports and look-ups, and then a spell of steady work."""
    for seconds in (0, 0.3):
        await drive(server, api, rehearsal(workload), seconds)


@asynccontextmanager
async def held_open(server: Server, api: str, workload: Workload, upstream: Server) -> AsyncIterator[None]:
    """Inside, every stream is open and in its thinking. On leaving they finish, each with its own text."""
    opening = asyncio.Semaphore(OPENING_AT_ONCE)
    all_open = asyncio.Barrier(workload.connections + 1)

    async def stream(client: aiohttp.ClientSession, seed: int) -> None:
        await opening.acquire()
        body = request_body(server.peer.model, api, workload, seed)
        async with client.post(APIS[api].path, data=body) as response:
            first = await response.content.readany()
            opening.release()
            await all_open.wait()
            check(server.peer, api, workload, seed, response.status, first + await response.content.read())

    async with client_of(server) as client, client_of(upstream) as control, asyncio.TaskGroup() as group:
        await control.post("/go-on")  # Forgets the streams of a run that failed.
        for seed in range(workload.connections):
            group.create_task(stream(client, seed))
        await all_open.wait()
        # A gateway may send its first event before it has reached the upstream.
        while await (await control.get("/held")).json() < workload.connections:  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        yield
        await control.post("/go-on")
