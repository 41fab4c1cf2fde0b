"""Starts this package's processes, and lets each of them know when the gateway is gone."""

import os
import subprocess
import sys
import threading
from typing import IO


class Stopped(Exception):
    """The gateway is stopping, so the work in progress is abandoned."""


class Children:
    """Runs one child process at a time, which another thread can end."""

    def __init__(self) -> None:
        self.stopping = threading.Event()
        self._lock = threading.Lock()
        self._current: subprocess.Popen[bytes] | None = None

    def spawn(self, module: str, *arguments: str, stderr: IO[bytes] | None = None) -> subprocess.Popen[bytes]:
        with self._lock:
            self.check()
            self._current = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.{module}", *arguments],
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=stderr,
                env={**os.environ, "HF_HUB_DISABLE_TELEMETRY": "1"},
                # Shield it from Ctrl-C on POSIX and Windows, so that the gateway can finish its replies.
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
            return self._current

    def check(self) -> None:
        if self.stopping.is_set():
            raise Stopped

    def stop(self, *, force: bool = False) -> None:
        with self._lock:
            self.stopping.set()
            if self._current:
                (self._current.kill if force else self._current.terminate)()


def wait_for_parent_exit(parent: int) -> None:
    """Wait until the parent exits, which shows as EOF on stdin or as a new parent id.

    Neither is enough alone: forked workers keep stdin open, and Windows keeps the parent id.
    """
    # Not sys.stdin: a thread that is stuck inside it holds a lock that Python needs in order to exit.
    reader = threading.Thread(target=os.read, args=(0, 1), daemon=True)
    reader.start()
    while reader.is_alive() and os.getppid() == parent:
        reader.join(0.5)
