"""Terminal output: escape untrusted text, and print notices and progress to stderr."""

import sys
import threading
import time
from types import TracebackType
from typing import Self

# Each character is replaced alone, so it does not matter where a stream cuts an escape sequence.
_ESCAPES: dict[int, str | None] = {
    **{code: chr(0x2400 + code) for code in range(0x20) if chr(code) not in "\t\n"},
    **dict.fromkeys(range(0x7F, 0xA0), "\N{REPLACEMENT CHARACTER}"),
    ord("\r"): None,
}
_REDRAW_SECONDS, _LINE_SECONDS = 0.5, 10


def printable(text: str) -> str:
    """Show control characters as symbols (␛ for escape). Tabs and line feeds stay."""
    return text.translate(_ESCAPES)


def print_notice(message: str) -> None:
    """Print a notice or a problem to stderr, on one line."""
    print("thinkwire:", printable(" ".join(message.splitlines())), file=sys.stderr)


class Status:
    """Shows the current step: on a line that a terminal redraws, or else in a periodic line."""

    def __init__(self) -> None:
        self._terminal = sys.stderr.isatty()
        self._step: tuple[str, float] | None = None
        self._lock = threading.Lock()
        self._done = threading.Event()

    def __enter__(self) -> Self:
        threading.Thread(target=self._tick, daemon=True).start()
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._done.set()
        self.clear()

    def begin(self, step: str) -> None:
        self._step = printable(" ".join(step.split())), time.monotonic()

    def clear(self) -> None:
        with self._lock:
            self._step = None
            if self._terminal:
                print("\x1b[K", end="", file=sys.stderr, flush=True)

    def _tick(self) -> None:
        while not self._done.wait(_REDRAW_SECONDS if self._terminal else _LINE_SECONDS):
            with self._lock:
                if step := self._step:
                    line = f"{step[0]} ({time.monotonic() - step[1]:.0f} s)"
                    print(line, end="\x1b[K\r" if self._terminal else "\n", file=sys.stderr, flush=True)
