import signal
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.gateway import serving
from tests.support.scripted import DONE, chunk
from tests.support.waiting import eventually


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_sigterm_lets_a_stream_finish_and_no_signal_leaves_a_worker(upstream, workers, number):
    upstream.chat([chunk({"content": "a"}), 0.5, chunk({"content": "b"}, finish="stop"), DONE])
    with serving(f"--workers={workers}", f"--upstream=x={upstream.url}") as (process, client):
        with ThreadPoolExecutor() as pool:
            reply = pool.submit(client.chat, "x/m", stream=True)
            eventually(lambda: upstream.sent or reply.done())
            children = psutil.Process(process.pid).children()
            process.send_signal(number)
        if number == signal.SIGTERM:
            assert (reply.result().answer, process.wait(30)) == ("ab", 0)
        alive = psutil.wait_procs(children, timeout=10)[1]
        assert [child for child in alive if child.status() != psutil.STATUS_ZOMBIE] == []
