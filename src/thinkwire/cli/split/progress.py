"""Show how far a big input has been read."""

import os
import sys
from collections.abc import Generator
from typing import BinaryIO

_STEP_BYTES = 2**20


def lines_with_progress(source: BinaryIO) -> Generator[bytes, None, None]:
    """The lines of the source. After its first megabyte, a bar appears on stderr."""
    # Records that scroll by on the terminal are their own progress, and would tear the bar.
    if not sys.stderr.isatty() or sys.stdout.isatty():
        yield from source
        return

    from rich.console import Console
    from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

    columns = (BarColumn(), DownloadColumn(), TimeRemainingColumn(elapsed_when_finished=True))
    progress = Progress(*columns, console=Console(stderr=True), redirect_stdout=False)
    task = progress.add_task("", total=os.fstat(source.fileno()).st_size if source.seekable() else None)
    done = shown = 0
    try:
        for line in source:
            yield line
            done += len(line)
            if done - shown >= _STEP_BYTES:
                shown = done
                progress.update(task, completed=done)
                progress.start()
        progress.update(task, completed=done, total=done)
    finally:
        if shown:
            progress.stop()
