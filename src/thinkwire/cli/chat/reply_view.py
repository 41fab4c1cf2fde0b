"""Show a reply as it streams: the thinking dimmed, then the answer, then the counts."""

import os
import stat
import sys
from typing import Literal, TextIO

from thinkwire.cli.terminal import printable

Part = Literal["thinking", "answer", "note"]


class ReplyView:
    """On a terminal everything goes to stdout.

    Anywhere else, stdout gets only the answer. With `stderr_only`, stdout gets nothing.
    """

    def __init__(self, *, stderr_only: bool = False) -> None:
        self._main: TextIO = sys.stderr if stderr_only else sys.stdout
        self._secondary = self._main if self._main.isatty() else sys.stderr
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        self._dims = self._secondary.isatty() and not plain
        # A pipe may lead to a terminal and so is escaped, but a file gets the answer unchanged.
        self._to_file = not stderr_only and _is_file(self._main)
        self._open: Part | None = None
        self._held = ""
        self._started = False

    def show(self, part: Part, text: str) -> None:
        """Add text to a part, without the blank lines that surround the model's markers."""
        if not (part == "answer" and self._to_file):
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
        stream = self._main if part == "answer" else self._secondary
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
