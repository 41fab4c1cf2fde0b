"""Tell a hung engine from a busy one. Its process writes a byte whenever it finds the engine alive."""

import subprocess
import threading
import time
from contextlib import closing
from http.client import HTTPConnection, HTTPException
from typing import IO
from urllib.parse import urlsplit

BEAT_SECONDS = 2.0
# Beats are counted, not timed, so that waking from sleep does not look like a hang.
MISSED_BEATS = 10
# More CPU time than this between two beats means that the model is computing.
_BUSY_SECONDS = 0.02


def beat(pipe: IO[str], url: str, api_key: str) -> None:
    """Runs in the engine's process. A long prompt blocks the engine's replies, so CPU use counts too."""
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
    """Runs in the gateway. It blocks until the process exits (False) or stops beating (True)."""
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
