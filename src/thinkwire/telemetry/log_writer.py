"""Write log entries to a file descriptor from a thread, so that a stalled reader blocks no request."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from queue import SimpleQueue

from thinkwire.telemetry.log_lines import Entry

BACKLOG = 10_000
_BATCH_SECONDS = 0.05
_CLOSE_SECONDS = 1
# Linux writes this much to a pipe atomically, so the lines of several workers do not interleave.
_ATOMIC_BYTES = 4096


class LogWriter:
    """`put` never waits. Past the backlog, entries are dropped and counted."""

    def __init__(self, descriptor: int, format: Callable[[Entry], str]) -> None:
        # Not sys.stderr: a thread that is stuck inside it holds a lock that Python needs in order to exit.
        self._descriptor = descriptor
        self._format = format
        self._entries: SimpleQueue[Entry | None] = SimpleQueue()
        self._dropped = 0
        self._thread = threading.Thread(target=self._run, name="thinkwire-log", daemon=True)
        self._thread.start()

    def put(self, entry: Entry) -> None:
        if self._entries.qsize() < BACKLOG:
            self._entries.put(entry)
        else:
            self._dropped += 1

    def close(self) -> None:
        self._entries.put(None)
        self._thread.join(_CLOSE_SECONDS)

    def _run(self) -> None:
        reported, batch = 0, list[Entry | None]()
        while None not in batch:
            batch = [self._entries.get()]
            if batch[0]:
                time.sleep(_BATCH_SECONDS)
            batch += [self._entries.get() for _ in range(self._entries.qsize())]
            if lost := self._dropped - reported:
                reported += lost
                batch.append(Entry(time.time(), "warning", "Log lines were dropped.", {"dropped": lost}))
            data = b""
            for entry in filter(None, batch):
                line = f"{self._format(entry)}\n".encode()
                if len(data) + len(line) > _ATOMIC_BYTES:
                    self._write(data)
                    data = b""
                data += line
            self._write(data)

    def _write(self, data: bytes) -> None:
        with suppress(OSError):  # The reader has gone, and there is nowhere else to say so.
            while data:
                data = data[os.write(self._descriptor, data) :]
