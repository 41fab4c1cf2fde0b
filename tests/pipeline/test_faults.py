import asyncio
import json

import pytest
from aiohttp import web

from tests.support.gateway import HELLO, gateway
from tests.support.programs import free_port
from tests.support.scripted import DONE, HANG, RESET, chunk, error, event, says
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

PATH = "/v1/chat/completions"


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (b'{"model": ', "not usable JSON"),
        (b"", "not usable JSON"),
        (b'{"model": "\xff"}', "not usable JSON"),
        (b"[]", "must be a JSON object"),
        (b'{"x":' + b"[" * 128 + b"]" * 128 + b"}", "more than 128 levels"),
        (b'{"x":' + b'[1,{"y":' * 64 + b"1" + b"}]" * 64 + b"}", "more than 128 levels"),
        (b"[" * 100_000, "more than 128 levels"),
        (b'{"x":' + b"[" * 127 + b"]" * 127 + b"}", "`model` is required"),
        ({"model": "vllm/m"}, "`messages` is required"),
        ({"model": "vllm/m", "messages": ["hi"]}, "`messages[0]` must be an object"),
        ({"model": "vllm/m", "messages": HELLO, "stream": "yes"}, "`stream` must be true or false"),
        ({"model": "vllm/m", "messages": HELLO, "n": 0}, "`n` must be from 1 to 128"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_is_refused_with_its_cause(upstream, through, body, told):
    reply = through().send(PATH, body)
    assert (reply.status, upstream.sent) == (400, [])
    assert told in reply.error["message"]


def test_a_body_over_the_limit_is_refused_before_it_is_read(through):
    connection = through(limits={"body_bytes": 1000}).connect()
    connection.request("POST", PATH, headers={"Content-Length": "1001"})
    response = connection.getresponse()
    assert response.status == 413
    assert "limits.body_bytes" in json.load(response)["error"]["message"]
    connection.close()


def test_an_upstream_that_is_down_is_named(stream):
    with gateway({"vllm": f"http://user:hush@127.0.0.1:{free_port()}"}) as client:
        reply = client.chat("vllm/m", stream=stream)
    assert (reply.status, reply.error["code"]) == (502, "upstream_unreachable")
    assert "'vllm' cannot be reached at http://127.0.0.1" in reply.error["message"]


def test_a_silent_upstream_times_out(upstream, through, stream):
    upstream.chat(lambda body: asyncio.sleep(60))
    reply = through(limits={"silence_seconds": 0.2}).chat("vllm/m", stream=stream)
    assert (reply.status, reply.error["code"]) == (504, "upstream_timeout")


@pytest.mark.parametrize(("theirs", "ours"), [(200, 502), (503, 503)])
def test_an_html_page_is_told_as_text(upstream, through, stream, theirs, ours):
    page = "<html><title>Try later</title></html>"
    upstream.chat(lambda body: web.Response(status=theirs, text=page, content_type="text/html"))
    reply = through().chat("vllm/m", stream=stream)
    assert reply.status == ours
    assert "an HTML page (Try later)" in reply.error["message"]


@pytest.mark.parametrize(
    "body",
    [
        {"error": {"message": "Slow down", "type": "RateLimit", "code": 429}},
        {"object": "error", "message": "Slow down"},
        {"error": "Slow down"},
        [{"error": {"message": "Slow down"}}],
        {"detail": "Slow down"},
    ],
)
def test_an_upstreams_error_keeps_its_status_and_message(upstream, through, stream, body):
    upstream.chat(lambda _: web.json_response(body, status=429, headers={"Retry-After": "7"}))
    reply = through().chat("vllm/m", stream=stream)
    assert (reply.status, reply.error["message"], reply.headers["Retry-After"]) == (429, "Slow down", "7")


@pytest.mark.parametrize("in_stream", [False, True])
def test_an_upstreams_key_is_kept_out_of_its_errors(upstream, through, in_stream):
    said = "Wrong key sk-0123456789"
    upstream.chat(lambda body: [event({"error": said})] if in_stream else error(401, said))
    assert through(table={"api_key": "sk-0123456789"}).chat("vllm/m").error["message"] == "Wrong key [secret]"


@pytest.mark.parametrize(
    ("table", "query", "said", "shown"),
    [
        ({"api_key": "hunter2"}, "", "hunter2 is not hunter22", "[secret] is not hunter22"),
        ({}, "?token=abc%2Bdef%3Dghij", "abc%2Bdef%3Dghij or abc+def=ghij", "[secret] or [secret]"),
        ({"headers": {"X-Team": "0123456789"}}, "", "Team 0123456789", "Team [secret]"),
        ({"headers": {"anthropic-version": "2023-06-01"}}, "?v=1", "2023-06-01 or 1", "2023-06-01 or 1"),
        ({"api_key": "none"}, "", "Use 'none' or 'low'", "Use 'none' or 'low'"),
        ({"api_key": "vllm"}, "", "vllm is busy", "vllm is busy"),
    ],
)
def test_every_form_of_a_secret_is_hidden_and_nothing_else(upstream, table, query, said, shown):
    upstream.chat(lambda body: error(401, said))
    with gateway({"vllm": {"url": upstream.url + query} | table}) as client:
        assert client.chat("vllm/m").error["message"] == shown


@pytest.mark.parametrize(
    ("end", "told"),
    [
        ([], "before the model had finished"),
        ([0.05, RESET], "closed the connection"),
        ([b'data: {"choices": [{"delta": {"con'], "before the model had finished"),
        ([b"data: {oops\n\n", DONE], "cannot be read"),
        ([b'data: {"choices": [{"delta": {"content": "\xff"}}]}\n\n', DONE], "cannot be read"),
        ([chunk({"content": 5}), DONE], "wrong type"),
        ([event({"choices": [7]}), DONE], "cannot be read"),
        ([chunk({"content": "x"}, index=9), DONE], "not asked for"),
        ([event({"error": {"message": "Out of memory"}}), DONE], "Out of memory"),
        ([chunk(finish="abort"), DONE], "gave up"),
        ([0.05, chunk({"content": "x" * 2000}), DONE], "limits.event_bytes"),
        ([HANG], "sent nothing for 0.3 seconds"),
    ],
)
def test_a_broken_stream_delivers_what_came_and_ends_in_an_error(upstream, through, end, told):
    upstream.chat([chunk({"content": "<think>so far </th"}), *end])
    reply = through(limits={"event_bytes": 1000, "silence_seconds": 0.3}).chat("vllm/Qwen3-8B", stream=True)
    assert (reply.thinking, reply.finishes) == ("so far </th", [])
    assert told in reply.error["message"]


def test_a_cut_stream_is_an_error_status_for_a_client_that_wants_one_reply(upstream, through):
    upstream.chat([chunk({"reasoning_content": "so far"})])
    assert through("llamacpp").chat("llamacpp/Qwen3-8B").status == 502


def test_a_stream_cut_at_every_byte_arrives_whole(upstream, through):
    text = "é\u2028🧮"
    raw = (b": ping\n\n" + chunk({"content": text}, finish="stop") + DONE).replace(b"\n", b"\r\n")
    upstream.chat([part for byte in raw for part in (bytes([byte]), 0.001)])
    assert through().chat("vllm/m", stream=True).answer == text


@pytest.mark.parametrize(
    "script",
    [lambda body: asyncio.sleep(60), [chunk({"reasoning": "hm"}), HANG]],
    ids=["prefill", "thinking"],
)
def test_a_client_that_leaves_cancels_the_upstream(upstream, through, stream, script):
    upstream.chat(script)
    connection = through().connect()
    connection.request("POST", PATH, json.dumps({"model": "vllm/m", "messages": HELLO, "stream": stream}))
    eventually(lambda: upstream.sent)
    connection.close()
    assert upstream.left.wait(10)


def test_the_gateway_serves_again_when_the_upstream_does(upstream, through):
    client = through()
    upstream.chat([RESET])
    assert client.chat("vllm/m", stream=True).error
    upstream.chat(says([{"content": "Hi"}]))
    assert client.chat("vllm/m", stream=True).answer == "Hi"


@pytest.mark.parametrize(
    ("path", "status"), [("/v1/models/vllm/none", 404), ("/v1/messages", 405), ("/v2", 404)]
)
def test_a_route_of_no_one_api_answers_in_the_callers_shape(upstream, through, path, status):
    upstream.lists("m")
    theirs, others = (through().send(path, headers=one) for one in ({"anthropic-version": "2023-06-01"}, {}))
    assert (theirs.status, theirs.body["type"], set(theirs.body["error"])) == (
        status,
        "error",
        {"type", "message"},
    )
    assert (others.status, set(others.body)) == (status, {"error"})
