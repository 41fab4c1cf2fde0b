import gc
import time

import pytest
from msgspec.json import encode

from tests.support.gateway import HELLO, Reply
from tests.support.scripted import DONE, HANG, RESET, chunk, error, says
from tests.support.settler import settler
from tests.support.waiting import eventually
from thinkwire.core.request import Request

SAYS = says([{"reasoning": "Hm"}, {"content": "4"}])
BODIES = {
    "/v1/chat/completions": {"messages": HELLO},
    "/v1/responses": {"input": HELLO},
    "/v1/messages": {"messages": HELLO, "max_tokens": 2000},
}


def test_a_client_that_falls_behind_holds_the_upstream_back_and_loses_nothing(upstream, through):
    pieces, written = [f"{n:04}" * 4000 for n in range(3000)], []

    class Counted(list):
        def __iter__(self):
            for piece in pieces:
                written.append(piece)
                yield chunk({"content": piece})
            yield from (chunk(finish="stop"), DONE)

    def is_held():
        before = len(written)
        time.sleep(0.2)
        return before == len(written)

    upstream.chat(Counted())
    with through().streaming() as response:
        eventually(is_held)
        assert len(written) < len(pieces)
        assert Reply(200, response.headers, response.read()).answer == "".join(pieces)


@pytest.fixture
def requests_held():
    """Counts the requests in memory, with the collector off."""
    gc.collect()
    gc.freeze()  # So that each count looks only at this test's objects.
    gc.disable()
    yield lambda: sum(type(one) is Request and one.model == "vllm/held" for one in gc.get_objects())
    gc.enable()


@pytest.mark.parametrize("path", BODIES)
def test_a_finished_request_is_freed_without_the_collector(upstream, through, requests_held, stream, path):
    upstream.chat(SAYS)
    assert through().send(path, {"model": "vllm/held", "stream": stream} | BODIES[path]).status == 200
    eventually(lambda: requests_held() == 0)


@pytest.mark.parametrize(
    "script",
    [lambda body: error(429, "Later"), [chunk({"content": "a"}), 0.05, RESET]],
    ids=["refused", "reset"],
)
def test_so_is_one_that_failed(upstream, through, requests_held, script):
    upstream.chat(script)
    assert through().chat("vllm/held", stream=True).error
    eventually(lambda: requests_held() == 0)


NO_ROOM = "This model's maximum context length is 1000 tokens and your request has 736 input tokens"


@pytest.mark.parametrize("choices", [1, 2])
@pytest.mark.parametrize(
    "failure",
    [lambda: error(400, NO_ROOM), lambda: error(500, "No"), lambda: [chunk({"role": "assistant"}), RESET]],
    ids=["a lower limit", "a fallback", "a broken stream"],
)
def test_so_is_one_that_was_served_after_a_failure(upstream, through, requests_held, failure, choices):
    upstream.chat(
        lambda body: failure() if (body["model"], body["max_tokens"]) == ("held", 4000) else SAYS(body)
    )
    client = through(fallbacks=["vllm/m"], limits={"retries": 0})
    assert client.chat("vllm/held", max_tokens=4000, n=choices, thinking_token_budget=50).status == 200
    eventually(lambda: requests_held() == 0)


def test_so_is_one_that_was_probed(upstream, through, requests_held):
    upstream.chat(settler(lambda words: ("7", 1)))
    client = through(reasoning_parser="deepseek_r1")
    assert client.chat("vllm/held", reasoning={"early_stop": True}).ended == "settled"
    eventually(lambda: requests_held() == 0)


def test_so_is_one_whose_client_left(upstream, through, requests_held):
    upstream.chat([chunk({"content": "a"}), HANG])
    connection = through().connect()
    body = encode({"model": "vllm/held", "messages": HELLO, "stream": True})
    connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
    with connection.getresponse() as response:
        assert response.readline().startswith(b"data: ")
        assert requests_held() > 0
    connection.close()
    eventually(lambda: requests_held() == 0)
