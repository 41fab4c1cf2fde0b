"""Runs a third-party tool from its own environment, with no variables of ours and a temporary home."""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress

from benchmarks.gateways.peers import Peer
from benchmarks.gateways.servers import OFFLINE, install


async def run_program(tool: Peer, arguments: list[str], home: str, seconds: float) -> tuple[int, str]:
    """Its exit status and its output. It is ended, with its children, after `seconds`."""
    process = await asyncio.create_subprocess_exec(
        install(tool) / tool.command,
        *arguments,
        env={"HOME": home, **OFFLINE, **tool.env},
        cwd=home,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        start_new_session=True,
    )
    try:
        output, _ = await asyncio.wait_for(process.communicate(), seconds)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    return await process.wait(), output.decode(errors="replace")
