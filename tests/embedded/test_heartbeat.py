"""An engine that hangs is started again, and one that is idle or busy is left alone."""

import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest

from tests.support.embedded import engine_pid
from tests.support.scripted import HANG
from tests.support.think_model import think_model
from tests.support.waiting import eventually
from thinkwire.core.errors import ThinkwireError
from thinkwire.embedded import engine, heartbeat

# A process with a heartbeat, whose engine is at the URL. It ends by itself once it has beaten 30 times.
CHILD = """
import os, sys, threading, time
from thinkwire.embedded import heartbeat

class Pipe:
    beats = 0
    def write(self, text):
        self.beats += os.write(1, text.encode())
    def flush(self):
        if self.beats == 30:
            os._exit(0)

heartbeat.BEAT_SECONDS, heartbeat._BUSY_SECONDS = 0.03, 0.008
threading.Thread(target=heartbeat.beat, args=(Pipe(), sys.argv[1], "key"), daemon=True).start()
print(flush=True)
end = time.monotonic() + 30
while time.monotonic() < end:
    "busy" in sys.argv or time.sleep(1)
"""


@contextmanager
def child(*arguments):
    with subprocess.Popen(
        [sys.executable, "-c", CHILD, *arguments], stdout=subprocess.PIPE, bufsize=0
    ) as one:
        one.stdout.readline()
        try:
            yield one
        finally:
            one.kill()


@pytest.mark.parametrize(
    ("slots", "work", "hung"), [({}, "idle", False), ([HANG], "busy", False), ([HANG], "idle", True)]
)
def test_an_engine_hangs_if_it_neither_answers_nor_computes(upstream, monkeypatch, slots, work, hung):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.1)
    upstream.routes["/slots"] = slots
    with child(upstream.url, work) as process:
        assert heartbeat.hangs(process) == hung


@pytest.mark.skipif(sys.platform == "win32", reason="It freezes the engine with a signal.")
@pytest.mark.model
def test_a_frozen_engine_is_ended_and_started_again(monkeypatch, caplog):
    monkeypatch.setattr(heartbeat, "BEAT_SECONDS", 0.4)
    with engine.Supervisor(str(think_model().gguf), context=lambda _: 256, threads=1) as supervisor:
        supervisor.start()
        supervisor.wait()
        first = engine_pid(supervisor)
        psutil.Process(first).send_signal(signal.SIGSTOP)
        eventually(lambda: not supervisor.handle.read().ready)
        eventually(lambda: supervisor.handle.read().ready)
        assert not psutil.pid_exists(first)
    assert "it hung" in caplog.text


def test_a_platform_without_the_engine_is_told_so_before_any_download(monkeypatch):
    monkeypatch.setitem(sys.modules, "xllamacpp", None)
    with pytest.raises(ThinkwireError, match=r"needs the package xllamacpp.*--upstream"):
        engine.Supervisor(None, context=lambda _: 256, threads=1)
