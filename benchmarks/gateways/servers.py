"""Installs a peer, and runs it on loopback with an empty environment and a temporary home."""

import asyncio
import grp
import hashlib
import os
import pwd
import random
import signal
import socket
import subprocess
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from string import Template
from tempfile import TemporaryDirectory, TemporaryFile

import aiohttp
import psutil

from benchmarks.gateways.peers import KEY, Peer

ROOT = Path(__file__).resolve().parents[2]
CACHE = ROOT / ".cache" / "benchmarks"
START_TIMEOUT = 180
OFFLINE = {"DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1"}


class ServerFailed(Exception):
    """A server could not be installed, exited, or did not become healthy."""


@dataclass(frozen=True)
class Server:
    peer: Peer
    url: str
    key: str
    pid: int
    start_seconds: float

    @property
    def headers(self) -> dict[str, str]:
        return {"authorization": f"Bearer {self.key}", "content-type": "application/json"}


def install(peer: Peer) -> Path:
    """Return the peer's folder of programs. Peers with equal requirements share an environment."""
    if not peer.requirements:
        return Path(sys.executable).parent
    digest = hashlib.sha256(repr((peer.python or sys.version, peer.requirements)).encode()).hexdigest()[:12]
    folder = CACHE / digest
    if (done := folder / "installed").exists():
        return folder / "bin"
    print(f"Installing {' '.join(peer.requirements)}", file=sys.stderr)
    if peer.conda:
        steps = [["micromamba", "create", "-qy", "-p", folder, "--override-channels", "-c", "conda-forge"]]
    else:
        steps = [
            [
                "uv",
                "venv",
                "-q",
                "--clear",
                "--no-python-downloads",
                "-p",
                peer.python or sys.executable,
                folder,
            ],
            # Compiling now keeps it out of the first start's time.
            ["uv", "pip", "install", "-q", "--compile-bytecode", "-p", folder],
        ]
    steps[-1] += peer.requirements
    try:
        for step in steps:
            subprocess.run(step, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise ServerFailed(f"Could not install {peer.name}: {error}") from error
    done.touch()
    return folder / "bin"


def free_port() -> int:
    """Below the range that Linux hands out, so that no other program gets it while a slow peer starts."""
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", port := random.randrange(20_000, 32_768))):
            return port


def create_key(command: list[str], env: dict[str, str]) -> str:
    made = subprocess.run(command, env=env, capture_output=True, text=True)
    if made.returncode:
        raise ServerFailed(f"Could not create a key: {made.stderr[-2000:]}")
    return made.stdout.strip()


async def wait_until_healthy(process: asyncio.subprocess.Process, url: str) -> None:
    async with asyncio.timeout(START_TIMEOUT), aiohttp.ClientSession() as session:
        while process.returncode is None:
            with suppress(aiohttp.ClientError):
                async with session.get(url) as response:
                    if response.status == 200:
                        return
            await asyncio.sleep(0.01)
    raise psutil.NoSuchProcess(process.pid)


@asynccontextmanager
async def running(peer: Peer, upstream: str = "") -> AsyncIterator[Server]:
    """Start the peer and wait until it is healthy; on leaving, end it and all its children."""
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    values = {"bin": install(peer), "root": ROOT, "port": port, "upstream": upstream}
    values |= {"spare_port": free_port(), "upstream_port": upstream.rpartition(":")[2]}
    values |= {"user": pwd.getpwuid(os.getuid()).pw_name, "group": grp.getgrgid(os.getgid()).gr_name}

    def fill(text: str) -> str:
        return Template(text).safe_substitute(values)

    with TemporaryDirectory() as home, TemporaryFile("a+") as output:
        values["home"] = home
        for name, text in peer.files.items():
            await asyncio.to_thread(Path(home, name).write_text, fill(text))
        env = {"HOME": home, **OFFLINE, **{name: fill(value) for name, value in peer.env.items()}}
        key = create_key([*map(fill, peer.key_command.split())], env) if peer.key_command else KEY
        began = time.monotonic()
        process = await asyncio.create_subprocess_exec(
            *map(fill, peer.command.split()),
            env=env,
            cwd=home,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        try:
            await wait_until_healthy(process, url + peer.health)
        except (psutil.NoSuchProcess, TimeoutError) as error:
            output.seek(0)
            what = "did not become healthy" if process.returncode is None else "exited"
            raise ServerFailed(f"{peer.name} {what}. Its output ends:\n{output.read()[-2000:]}") from error
        else:
            yield Server(peer, url, key, process.pid, time.monotonic() - began)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            await process.wait()
