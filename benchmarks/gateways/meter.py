"""Reads the CPU time and memory of a process and all its children."""

import asyncio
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
    return total(pid, lambda process: sum(process.cpu_times()[:4]))


def megabytes(pid: int) -> float:
    """Resident memory."""
    return total(pid, lambda process: process.memory_info().rss) / 1e6


async def settled_cpu_seconds(pid: int) -> float:
    """CPU time once the process is idle, so that work put off until after a reply is charged too."""
    now = cpu_seconds(pid)
    for _ in range(50):
        await asyncio.sleep(0.2)
        before, now = now, cpu_seconds(pid)
        if now - before < 0.015:  # One tick of the kernel's clock passes as idle.
            break
    return now
