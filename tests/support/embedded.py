"""Runs the embedded engine without a gateway."""

from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from thinkwire.embedded.engine import Supervisor


class Engine(NamedTuple):
    url: str
    api_key: str
    name: str
    pid: int
    log: Path


def engine_pid(supervisor):
    return supervisor._children._current.pid


@contextmanager
def run_engine(model, *, context, threads):
    with Supervisor(model, context=lambda _: context, threads=threads) as supervisor:
        supervisor.start()
        supervisor.wait()
        state = supervisor.handle.read()
        yield Engine(state.url, state.api_key, state.name, engine_pid(supervisor), supervisor._log)
