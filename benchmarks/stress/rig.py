"""A gateway process in front of the scripted upstream, and what can be read off both."""

import asyncio
import json
import os
import signal
import sqlite3
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory

import aiohttp
import psutil

from benchmarks.gateways.peers import Peer
from benchmarks.gateways.servers import Server, ServerFailed, running
from benchmarks.stress.script import MODEL

PATH = {"PYTHONPATH": "$root/src:$root"}
UPSTREAM = Peer("upstream", "$bin/python -m benchmarks.stress.upstream $port", "/progress", env=PATH)
CONFIG = f"""
aliases = {{ scripted = "chat/{MODEL}" }}
[upstreams]
chat = {{ url = "$upstream/v1", dialect = "vllm" }}
messages = {{ url = "$upstream/v1", dialect = "messages" }}
responses = {{ url = "$upstream/v1", dialect = "responses" }}
[limits]
"""


@dataclass
class Result:
    """What a check measured, and each way in which the gateway failed it."""

    figures: dict[str, object] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)

    def expect(self, holds: bool, problem: str) -> None:
        if not holds:
            self.problems.append(problem)


@dataclass
class Rig:
    gateway: Server
    upstream: str
    home: Path
    session: aiohttp.ClientSession

    async def progress(self) -> dict[int, int]:
        """The bytes written of each reply that the upstream has open, by its seed."""
        async with self.session.get(f"{self.upstream}/progress") as response:
            return {int(seed): size for seed, size in (await response.json()).items()}

    async def upstream_is_idle(self) -> bool:
        return not await self.progress()

    def sockets(self) -> int:
        return len(psutil.Process(self.gateway.pid).net_connections())

    async def tasks(self) -> int:
        (file := self.home / "tasks").write_text("")
        os.kill(self.gateway.pid, signal.SIGUSR1)

        async def counted() -> bool:
            return file.read_text().endswith("\n")

        await eventually(counted)
        return int(file.read_text())

    def time_turns(self) -> None:
        os.kill(self.gateway.pid, signal.SIGUSR2)

    def longest_turn(self) -> float:
        """The most CPU seconds for which the gateway kept every stream waiting, since `time_turns`."""
        return float((self.home / "longest-turn").read_text())

    def ledger(self) -> list[tuple[str, str]]:
        """The traceparent and the outcome of each record."""
        try:
            address = f"{(self.home / 'thinkwire.sqlite3').as_uri()}?mode=ro"
            with closing(sqlite3.connect(address, uri=True)) as database:
                return database.execute("SELECT traceparent, outcome FROM ledger").fetchall()
        except sqlite3.OperationalError:  # It is made with the first batch.
            return []

    def logged_failures(self) -> list[str]:
        lines = (self.home / "log").read_text().split("\n")
        entries = (line for line in lines if line.startswith("{"))
        errors = [line for line in entries if json.loads(line)["level"] == "error"]
        return errors + [line for line in lines if line.startswith("Traceback")]


async def eventually(holds: Callable[[], Awaitable[bool]], seconds: float = 30) -> bool:
    for _ in range(round(seconds / 0.05)):
        if await holds():
            return True
        await asyncio.sleep(0.05)
    return False


@asynccontextmanager
async def gateway(config: str, upstream: str) -> AsyncIterator[Rig]:
    with TemporaryDirectory() as home:
        command = "$bin/python -m benchmarks.stress.observed serve --config stress.toml --port $port"
        env, files = PATH | {"THINKWIRE_HOME": home}, {"stress.toml": config}
        keys = "$bin/python -m thinkwire keys create stress --admin"
        peer = Peer("thinkwire", command, "/v1/health", env=env, files=files, key_command=keys)
        connector, timeout = aiohttp.TCPConnector(limit=0), aiohttp.ClientTimeout(total=600)
        try:
            async with (
                running(peer, upstream) as server,
                aiohttp.ClientSession(
                    server.url, connector=connector, timeout=timeout, headers=server.headers
                ) as session,
            ):
                yield Rig(server, upstream, Path(home), session)
        except ServerFailed as error:
            error.add_note(Path(home, "log").read_text()[-2000:])  # noqa: ASYNC240
            raise


@asynccontextmanager
async def rigged(*, probe: bool = False, **limits: float) -> AsyncIterator[Rig]:
    """With `probe`, a second upstream process of that name stays responsive while the first is busy."""
    config = CONFIG + "".join(f"{key} = {value}\n" for key, value in limits.items())
    async with AsyncExitStack() as stack:
        upstream = await stack.enter_async_context(running(UPSTREAM))
        if probe:
            second = await stack.enter_async_context(running(UPSTREAM))
            config += f'[upstreams.probe]\nurl = "{second.url}/v1"\ndialect = "vllm"\n'
        yield await stack.enter_async_context(gateway(config, upstream.url))
