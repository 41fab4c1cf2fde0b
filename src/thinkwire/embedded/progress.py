"""How far a model is from being ready, and how a terminal or a log shows that."""

import sys
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

Phase = Literal["starting", "downloading", "converting", "loading", "ready", "restarting", "stopped"]

# These name no model, since the health route needs no key.
_SENTENCES: dict[Phase, str] = {
    "starting": "The embedded engine is starting",
    "downloading": "The model is being downloaded",
    "converting": "The model is being converted",
    "loading": "The model is being loaded",
    "ready": "The model is ready",
    "restarting": "The embedded engine stopped, and is being started again",
    "stopped": "The embedded engine has stopped",
}


class Progress(Struct, frozen=True):
    """A phase, and its bytes if it has any."""

    phase: Phase
    done: int = 0
    total: int = 0

    @property
    def amount(self) -> str:
        return f": {100 * self.done // self.total}% of {size_text(self.total)}" if self.total else ""

    @property
    def sentence(self) -> str:
        return f"{_SENTENCES[self.phase]}{self.amount}."


def size_text(size: int) -> str:
    return f"{size / 1e9:.1f} GB" if size >= 1e9 else f"{size / 1e6:.0f} MB"


def to_stderr(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


class Display:
    """Shows progress on one redrawn line on a terminal, or else with a line to `write` for each 10%."""

    def __init__(self, write: Callable[[str], None] = to_stderr) -> None:
        self._write = write
        self._last_step: object = None

    def show(self, name: str, progress: Progress, detail: str = "") -> None:
        line = f"{progress.phase.capitalize()} {name}{progress.amount}"
        step = name, progress.phase, progress.total and 10 * progress.done // progress.total
        if progress.done < progress.total and sys.stderr.isatty():
            # The cursor returns to the start, so that a log line overwrites this one.
            print(f"{line}\x1b[K", end="\r", file=sys.stderr, flush=True)
        elif step != self._last_step:
            self._last_step = step
            self._write(f"{name} is ready, with {detail}" if progress.phase == "ready" else line)
