"""Clients that HTTP libraries disagree about."""

import json
import socket
from collections import Counter
from contextlib import suppress

import pytest

from tests.support.gateway import HELLO
from tests.support.scripted import DONE, chunk, says


@pytest.mark.parametrize("more", [b"", b"Connection: keep-alive\r\n"])
def test_a_stream_to_a_client_of_http_1_0_has_no_framing_and_closes(upstream, through, more):
    upstream.chat([chunk({"content": "a"}), 0.05, chunk({"content": "b"}), 0.05, chunk(finish="stop"), DONE])
    body = json.dumps({"model": "vllm/m", "messages": HELLO, "stream": True}).encode()
    head = b"POST /v1/chat/completions HTTP/1.0\r\nHost: localhost\r\n" + more
    with socket.create_connection(("127.0.0.1", through().connect().port), timeout=30) as client:
        client.sendall(head + b"Content-Length: %d\r\n\r\n%b" % (len(body), body))
        reply = b"".join(iter(lambda: client.recv(2**16), b""))

    lines = reply.partition(b"\r\n\r\n")[2].split(b"\n")
    assert Counter(line[:6] for line in lines) == {b"data: ": 4, b"": 5}


def test_a_request_that_offers_http_2_as_java_does_keeps_its_body(upstream, through, stream):
    upstream.chat(says([{"content": "Hi"}]))
    offer = {"Connection": "Upgrade, HTTP2-Settings", "Upgrade": "h2c", "HTTP2-Settings": ""}
    assert through().chat("vllm/m", stream=stream, headers=offer).answer == "Hi"


@pytest.mark.parametrize("earlier", [0, 1])
def test_headers_have_a_limit(through, earlier):
    with through().connected() as connection:
        for _ in range(earlier):
            connection.request("GET", "/health", headers={"Cookie": "a" * 30_000})
            assert json.load(connection.getresponse()) == {"status": "OK"}
        status = None
        with suppress(ConnectionError):
            connection.request("GET", "/health", headers={"Cookie": "a" * 2**20})
            status = connection.getresponse().status
    assert status in (None, 400)
