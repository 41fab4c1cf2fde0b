"""How far a model is from being ready, and how a terminal or a log shows that."""

import sys
from collections.abc import Callable
from typing import Literal

from msgspec import Struct

Phase = Literal["starting", "downloading", "converting", "loading", "ready", "restarting", "stopped"]

# These name no model, since anyone may ask a gateway's health.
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
    """A terminal gets one line that is redrawn. Elsewhere `say` gets a line for each tenth."""

    def __init__(self, say: Callable[[str], None] = to_stderr) -> None:
        self._say = say
        self._said: object = None

    def show(self, name: str, progress: Progress) -> None:
        line = f"{progress.phase.capitalize()} {name}{progress.amount}"
        step = name, progress.phase, progress.total and 10 * progress.done // progress.total
        if progress.done < progress.total and sys.stderr.isatty():
            # The cursor waits at the start, so that a line of the log takes this one's place.
            print(f"{line}\x1b[K", end="\r", file=sys.stderr, flush=True)
        elif step != self._said:
            self._said = step
            self._say(f"{name} is ready" if progress.phase == "ready" else line)
