"""Reads the CPU time and memory of a process and all its children."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress

import psutil


def total(pid: int, read: Callable[[psutil.Process], float]) -> float:
    parent = psutil.Process(pid)
    amount = read(parent)
    for child in parent.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            amount += read(child)
    return amount


def cpu_seconds(pid: int) -> float:
    """User and system time, including that of children which have ended."""
    return total(pid, lambda process: _own_seconds(process) + sum(process.cpu_times()[2:4]))


def _own_seconds(process: psutil.Process) -> float:
    """From the clock that Linux's `clock_getcpuclockid` names, since `cpu_times` counts in steps of 10 ms."""
    try:
        return time.clock_gettime(~process.pid << 3 | 2)
    except OSError:
        raise psutil.NoSuchProcess(process.pid) from None


def megabytes(pid: int) -> float:
    """Resident memory."""
    return total(pid, lambda process: process.memory_info().rss) / 1e6


async def settled_cpu_seconds(pid: int) -> float:
    """CPU time once the process is idle, so that work put off until after a reply is charged too."""
    now = cpu_seconds(pid)
    for _ in range(50):
        await asyncio.sleep(0.2)
        before, now = now, cpu_seconds(pid)
        if now - before < 0.015:
            break
    return now
