"""Show a reply as it streams: the thinking dimmed, then the answer, then the counts."""

import os
import stat
import sys
from typing import Literal, TextIO

from thinkwire.cli.terminal import printable

Part = Literal["thinking", "answer", "note"]


class ReplyView:
    """On a terminal everything goes to stdout. Anywhere else, stdout gets only the answer.

    With `aside`, stdout gets nothing.
    """

    def __init__(self, *, aside: bool = False) -> None:
        self._main: TextIO = sys.stderr if aside else sys.stdout
        self._aside = self._main if self._main.isatty() else sys.stderr
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._dims = self._aside.isatty() and not plain
        # A pipe may end in a terminal, but a file must hold the answer as the model wrote it.
        self._saves = not aside and _is_file(self._main)
        self._open: Part | None = None
        self._held = ""
        self._started = False

    def show(self, part: Part, text: str) -> None:
        """Add to a part. Blank lines around a part only set off the model's markers, and are left out."""
        if not (part == "answer" and self._saves):
            text = printable(text)
        if part != self._open:
            if not (text := text.lstrip("\n")):
                return
            self.end_part()
            if self._started:
                self._write("note", "\n")
            self._open, self._started = part, True
        text = self._held + text
        shown = text.rstrip("\n")
        self._held = text[len(shown) :]
        self._write(part, shown)

    def end_part(self) -> None:
        if self._open:
            self._write(self._open, "\n")
        self._open, self._held = None, ""

    def _write(self, part: Part, text: str) -> None:
        stream = self._main if part == "answer" else self._aside
        if part != "answer" and self._dims and text.strip():
            # Each piece resets the style, so that no interruption leaves the terminal dim.
            text = f"\x1b[2m{text}\x1b[0m"
        stream.write(text)
        stream.flush()


def _is_file(stream: TextIO) -> bool:
    try:
        return stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except OSError:  # The stream is in memory.
        return False
