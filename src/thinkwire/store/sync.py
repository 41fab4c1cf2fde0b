"""Make a new file outlast a power cut: first its content, and then its name."""

import os
from contextlib import suppress
from pathlib import Path
from typing import IO


def write_synced(file: IO[bytes], data: bytes) -> None:
    file.write(data)
    file.flush()
    os.fsync(file.fileno())


def sync_folder(folder: Path) -> None:
    """It does nothing on Windows and on some network file systems, which cannot sync a folder."""
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
