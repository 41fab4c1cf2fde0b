"""Run jobs on a server's slots, keep each result as it comes, and give figures with their intervals."""

import json
import queue
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from thinkwire.core.intervals import score_interval


def run_on_slots(path, slots, jobs, run, key):
    """Add `run(slot, job)` to the file for each job whose `key` is not there yet. Returns all of its rows."""
    free = queue.SimpleQueue()
    for slot in slots:
        free.put(slot)

    def work(job):
        slot = free.get()
        try:
            rows.append(row := run(slot, job))
            print(json.dumps(row) + "\n", end="", file=out, flush=True)
        finally:
            free.put(slot)

    with path.open("a+", encoding="utf-8") as out, ThreadPoolExecutor(len(slots)) as pool:
        out.seek(0)
        rows = [json.loads(line) for line in out]
        done = set(map(key, rows))
        list(pool.map(work, [job for job in jobs if key(job) not in done]))
    return rows


def ratio(figures, base):
    """The ratio of two sums, with a bootstrap interval that is paired by question."""
    figures, base = np.array(figures), np.array(base)
    draws = np.random.default_rng(0).integers(len(base), size=(10_000, len(base)))
    low, high = np.quantile(figures[draws].sum(1) / base[draws].sum(1), [0.025, 0.975])
    return f"{figures.sum() / base.sum():.2f} ({low:.2f} to {high:.2f})"


def share(rights):
    low, high = score_interval(sum(rights) / len(rights), len(rights))
    return f"{sum(rights)} ({low:.0%} to {high:.0%})"
