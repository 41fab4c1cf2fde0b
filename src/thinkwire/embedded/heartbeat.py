"""Tell a hung engine from a busy one. Its process writes a byte whenever it sees the engine alive."""

import subprocess
import threading
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import IO
from urllib.parse import urlsplit

BEAT_SECONDS = 2.0
# Beats are counted, not timed, so that a machine that wakes from sleep does not take its engine for hung.
MISSED_BEATS = 10
# Processor time, between two beats, that only the model's computation can explain.
_BUSY_SECONDS = 0.02


def beat(pipe: IO[str], url: str, api_key: str) -> None:
    """In the engine's process. A long prompt keeps the engine from answering, but not from computing."""
    used = time.process_time()
    while True:
        time.sleep(BEAT_SECONDS)
        before, used = used, time.process_time()
        if used - before > _BUSY_SECONDS or _answers(url, api_key):
            print(".", end="", file=pipe, flush=True)


def _answers(url: str, api_key: str) -> bool:
    """llama.cpp answers `/slots` from the loop that runs the model, and `/health` even if that is stuck."""
    try:
        with closing(HTTPConnection(urlsplit(url).netloc, timeout=BEAT_SECONDS)) as connection:
            connection.request("GET", "/slots", headers={"Authorization": f"Bearer {api_key}"})
            connection.getresponse().read()
    except (OSError, HTTPException):
        return False
    return True


def hangs(process: subprocess.Popen[bytes]) -> bool:
    """In the gateway. It waits until the process has ended, or has fallen silent."""
    heard, ended = threading.Event(), threading.Event()

    def listen() -> None:
        assert process.stdout
        try:
            while process.stdout.read(1):
                heard.set()
        except ValueError:  # The gateway has closed the pipe.
            pass
        ended.set()

    threading.Thread(target=listen, name="thinkwire-heartbeat", daemon=True).start()
    missed = 0
    while not ended.wait(BEAT_SECONDS):
        missed = 0 if heard.is_set() else missed + 1
        heard.clear()
        if missed >= MISSED_BEATS:
            return True
    return False
