"""A short-lived process that makes a GGUF file from a hub name or a folder.

It prints lines of JSON: its progress, and then the file's path or an error.
"""

import hashlib
import json
import os
import signal
import sys
import tempfile
import threading
from contextlib import suppress
from functools import partial
from pathlib import Path

from thinkwire.core.errors import ThinkwireError
from thinkwire.core.home import home
from thinkwire.embedded.children import wait_for_parent_exit
from thinkwire.embedded.progress import Phase
from thinkwire.embedded.weights import convert, hub
from thinkwire.embedded.weights.disk import check_room
from thinkwire.embedded.weights.find import HUB_NAME


def prepare(model: str) -> Path:
    source, conversions = Path(model), home() / "models"
    if name := HUB_NAME.fullmatch(model):
        source = hub.download(
            **name.groupdict(), conversions=conversions, report=partial(_report, "downloading")
        )
    if not source.is_dir():
        return source
    return _converted(source, conversions / f"{Path(model).name}-{_fingerprint(source)}.gguf")


def _converted(folder: Path, target: Path) -> Path:
    if not target.exists():
        check_room({target.parent: convert.converted_size(folder)})
        # Written aside and renamed, so that another start never sees half a file.
        with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
            draft = Path(scratch, target.name)
            convert.convert(folder, draft, partial(_report, "converting"))
            draft.replace(target)
    return target


def _fingerprint(folder: Path) -> str:
    """Changes when any file of the checkpoint does."""
    files = [file for file in sorted(folder.resolve().iterdir()) if file.is_file()]
    stamps = [(str(file), file.stat().st_size, file.stat().st_mtime_ns) for file in files]
    return hashlib.sha256(repr(stamps).encode()).hexdigest()[:12]


def _report(phase: Phase, done: int, total: int) -> None:
    _print(phase=phase, done=done, total=total)


def _print(**fields: object) -> None:
    os.write(1, f"{json.dumps(fields)}\n".encode())


def _end_with(parent: int) -> None:
    wait_for_parent_exit(parent)
    os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    # Raise KeyboardInterrupt on SIGTERM, so that a half-written file is removed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    threading.Thread(target=_end_with, args=(os.getppid(),), daemon=True).start()
    with suppress(KeyboardInterrupt, BrokenPipeError):
        try:
            _print(path=str(prepare(sys.argv[1]).absolute()))
        except (ThinkwireError, OSError) as error:
            _print(fault=str(error))


if __name__ == "__main__":
    main()
