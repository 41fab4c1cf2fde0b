import gc
import socket
from collections import Counter

import pytest
from msgspec.json import encode

from tests.support.gateway import HELLO
from tests.support.scripted import DONE, HANG, RESET, chunk, error, says
from tests.support.waiting import eventually
from thinkwire.core.request import Request

SAYS = says([{"reasoning": "Hm"}, {"content": "4"}])
BODIES = {
    "/v1/chat/completions": {"messages": HELLO},
    "/v1/responses": {"input": HELLO},
    "/v1/messages": {"messages": HELLO, "max_tokens": 2000},
}


def test_a_client_of_http_1_0_gets_its_events_without_framing(upstream, through):
    upstream.chat([chunk({"content": "a"}), 0.05, chunk({"content": "b"}), 0.05, chunk(finish="stop"), DONE])
    body = encode({"model": "vllm/m", "messages": HELLO, "stream": True})
    head = b"POST /v1/chat/completions HTTP/1.0\r\nHost: localhost\r\nContent-Type: application/json\r\n"
    with socket.create_connection(("127.0.0.1", through().connect().port)) as client:
        client.sendall(head + b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        reply = b"".join(iter(lambda: client.recv(2**16), b""))

    lines = reply.partition(b"\r\n\r\n")[2].split(b"\n")
    assert Counter(line[:6] for line in lines) == {b"data: ": 4, b"": 5}


@pytest.fixture
def requests_held():
    """Counts the requests in memory, with the collector off."""
    gc.collect()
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
