"""One run of the engine's process, and the reason that it ended."""

import re
import signal
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from thinkwire.core.errors import ThinkwireError
from thinkwire.embedded.child import Launch, Loaded
from thinkwire.embedded.children import Children

# llama.cpp starts a line with the time and a letter for its level, then names the function that wrote it.
_ERROR_LINE = re.compile(r"^(?:[\d.]+ )?E (?:\w+ +)?(?:\w+: )?(.+)", re.MULTILINE)


@contextmanager
def loaded(launch: Launch, log: Path, children: Children) -> Iterator[tuple[subprocess.Popen[bytes], Loaded]]:
    """The process and its report, once the model is loaded. What it prints is added to the log."""
    with log.open("ab") as stderr:
        start = stderr.tell()
        process = children.spawn("child", stderr=stderr)
    assert process.stdin and process.stdout
    with process:
        try:
            with suppress(BrokenPipeError):
                process.stdin.write(msgspec.json.encode(launch) + b"\n")
            if line := process.stdout.readline():
                yield process, msgspec.json.decode(line, type=Loaded)
                return
            process.wait()
        finally:
            process.kill()  # It has nothing to save.
    children.check()
    cause = _cause(log.read_bytes()[start:].decode(errors="replace").strip(), process.wait())
    raise ThinkwireError(f"The engine could not load {launch.path}: {cause} (see {log}).")


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"it ended with status {status}"
    hint = ", which the system also sends when memory runs out" if status == -signal.SIGKILL else ""
    return f"it was ended by signal {-status} ({signal.strsignal(-status)}){hint}"


def _cause(text: str, status: int) -> str:
    """llama.cpp's first error, since later ones only repeat that loading failed; else Python's last line."""
    if error := _ERROR_LINE.search(text):
        return error[1].strip()
    return (status >= 0 and text.rpartition("\n")[2]) or describe_exit(status)
