import json
import logging
import os
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.gateway import HELLO
from tests.support.scripted import error
from thinkwire.config.settings import LogSettings
from thinkwire.telemetry.log_lines import Entry, as_json, as_text
from thinkwire.telemetry.log_writer import BACKLOG, LogWriter
from thinkwire.telemetry.logs import logging_to_stderr

HOSTILE = 'a b="c"\n2026 ERROR forged\r\x1b[2J\x9b\x7f\u2028\u202e'


def ended(process):
    process.terminate()
    text = process.stderr.read()
    assert process.wait(30) == 0
    return "".join(line for line in text.splitlines(keepends=True) if "it is open to" not in line)


def test_each_request_has_one_line_with_its_id_and_nothing_private(served):
    process, client = served("keep_text = true")
    key = {"Authorization": "Bearer private-key"}
    replies = [
        client.chat("vllm/m", "private prompt", stream=stream, headers=key) for stream in (False, True)
    ]
    replies.append(client.send("/nowhere?key=private"))
    client.send("/v1/health")
    client.send("/web/markdown", {"text": "private"})
    with socket.create_connection(("127.0.0.1", client.connect().port)) as raw:
        raw.sendall(b"GET / HTTP/1.1\r\nAuthorization: private-key\x00\r\n\r\n")
        assert b" 400 " in raw.recv(100)
    text = ended(process)
    lines = [line for line in map(json.loads, text.splitlines()) if line["message"] == "request"]
    assert [line["request_id"] for line in lines] == [reply.headers["x-request-id"] for reply in replies]
    assert {"model": "vllm/m", "status": 200, "reasoning_tokens": 40}.items() <= lines[1].items()
    assert (lines[2]["path"], lines[2]["status"]) == ("/nowhere", 404)
    assert "private" not in text
    others = [line for line in map(json.loads, text.splitlines()) if line["level"] != "info"]
    assert [(line["level"], line["message"]) for line in others] == [
        ("warning", "A client sent a request that is not valid HTTP.")
    ]


def test_a_warning_carries_its_requests_id(served, own_home):
    process, client = served()
    client.send("/v1/health")
    own_home.mkdir(exist_ok=True)
    (own_home / "responses.sqlite3").write_text("not a database" * 100)
    reply = client.send("/v1/responses", {"model": "vllm/m", "input": "Hello"})
    (line,) = [json.loads(line) for line in ended(process).splitlines() if "was not stored" in line]
    assert (line["level"], line["request_id"]) == ("warning", reply.headers["x-request-id"])


def test_the_level_and_the_format_come_from_the_config(upstream, served):
    process, client = served('log = { level = "warning", format = "text" }')
    client.chat("vllm/m")
    upstream.chat(lambda body: error(500, "Broken."))
    reply = client.chat(f"vllm/{HOSTILE}")
    (line,) = ended(process).splitlines()
    assert line.isprintable()
    assert f" WARNING request request_id={reply.headers['x-request-id']} " in line


def test_an_unread_pipe_stalls_neither_requests_nor_a_reload_nor_the_end(served):
    process, client = served()
    body = {"model": "vllm/" + "\u2028" * 200, "messages": HELLO}
    assert {client.send("/v1/chat/completions", body).status for _ in range(100)} == {200}
    process.send_signal(signal.SIGHUP)
    assert client.chat("vllm/m").status == 200
    process.terminate()
    assert process.wait(30) == 0
    assert 0 < len(process.stderr.readlines()) < 100


def test_dropped_lines_are_counted():
    reading, writing = os.pipe()
    writer = LogWriter(writing, as_json)
    for _ in range(3 * BACKLOG):
        writer.put(Entry(0, "info", "x", {}))
    with os.fdopen(reading) as pipe, ThreadPoolExecutor() as pool:
        lines = pool.submit(pipe.readlines)
        writer.close()
        writer._thread.join()
        os.close(writing)
    assert len(lines.result()) < 3 * BACKLOG
    assert sum(json.loads(line).get("dropped", 1) for line in lines.result()) == 3 * BACKLOG


def test_a_background_gateway_prints_nothing(through, capfd):
    with logging_to_stderr(LogSettings()):
        assert through().chat("vllm/m").status == 200
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("word", [as_json, as_text])
def test_no_text_forges_a_line_or_drives_a_terminal(word):
    line = word(Entry(0.5, "info", HOSTILE + "\ud800", {"model": HOSTILE}))
    assert line.isprintable()
    assert "1970-01-01T00:00:00.500Z" in line
    assert json.dumps(HOSTILE) in line


@pytest.mark.parametrize("level", ["info", "debug"])
def test_what_an_exception_says_is_logged_only_for_debugging(capfd, level):
    with logging_to_stderr(LogSettings(level=level)):
        logging.getLogger("thinkwire").error("Failed", exc_info=KeyError("private"))
    line = json.loads(capfd.readouterr().err)
    assert (line["exception"], "private" in str(line)) == ("KeyError", level == "debug")
