import json
import re
import signal
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

DONE = b"data: [DONE]\n\n"
COUNTS = "Tokens: prompt 5, completion 9, of which thinking 4 (count: token_ids, ended by: model)"
WAIT = object()


def event(value):
    return b"data: " + json.dumps(value).encode() + b"\n\n"


def delta(finish_reason=None, **fields):
    return event({"choices": [{"index": 0, "delta": fields, "finish_reason": finish_reason}]})


def reply(thinking=("\n25 * 4", " is 100.\n"), answer=("\n\nIt is", " 100."), finish_reason="stop"):
    usage = {"prompt_tokens": 5, "completion_tokens": 9, "completion_tokens_details": {"reasoning_tokens": 4}}
    return [
        *(delta(reasoning=text, reasoning_content=text) for text in thinking),
        *(delta(content=text) for text in answer),
        delta(finish_reason),
        event(
            {"choices": [], "usage": usage, "thinkwire": {"count": "token_ids", "thinking_ended": "model"}}
        ),
        DONE,
    ]


class Scripted(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        server.seen = (self.path, self.headers["Authorization"])
        self.send_response(server.status)
        self.send_header("Content-Type", server.content_type)
        self.end_headers()
        for piece in server.replies.pop(0) if server.replies else reply():
            if piece is WAIT:
                self.rfile.read(1)  # until the client leaves
                server.left.set()
            else:
                self.wfile.write(piece)

    def log_message(self, *_):
        pass


@pytest.fixture
def gateway():
    with ThreadingHTTPServer(("127.0.0.1", 0), Scripted) as server:
        server.status, server.content_type = 200, "text/event-stream"
        server.replies, server.bodies, server.left = [], [], threading.Event()
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_only_the_answer_goes_to_a_pipe(cli, gateway):
    result = cli("chat", "25 * 4?", "--url", gateway.url)
    assert (result.status, result.out) == (0, "It is 100.\n")
    assert result.err == f"25 * 4 is 100.\n\n\n{COUNTS}\n"
    assert gateway.seen == ("/v1/chat/completions", None)
    assert gateway.bodies == [
        {
            "model": "default",
            "messages": [{"role": "user", "content": "25 * 4?"}],
            "stream": True,
            "stream_options": {"include_usage": True},
        }
    ]


@pytest.mark.parametrize("flag", ["--json", "--format=json"])
def test_as_json_stdout_gets_the_whole_reply_and_nothing_else(cli, gateway, flag):
    said = json.loads(cli("chat", "25 * 4?", "--url", gateway.url, flag).out)
    assert (said["reasoning"], said["content"]) == ("\n25 * 4 is 100.\n", "\n\nIt is 100.")
    assert (said["finish_reason"], said["usage"]["completion_tokens"]) == ("stop", 9)
    assert said["thinkwire"]["count"] == "token_ids"


def test_flags_variables_and_stdin_make_the_request(cli, gateway, monkeypatch):
    monkeypatch.setenv("THINKWIRE_URL", gateway.url + "/behind/v1/")
    monkeypatch.setenv("THINKWIRE_API_KEY", "key")
    assert cli("chat", "--model", "vllm/m", "--budget", 0, stdin="\ufeffone\ntwö\n").status == 0
    assert gateway.seen == ("/behind/v1/chat/completions", "Bearer key")
    [body] = gateway.bodies
    assert (body["model"], body["reasoning"]) == ("vllm/m", {"max_tokens": 0})
    assert body["messages"] == [{"role": "user", "content": "one\ntwö"}]


def test_a_gateway_at_the_default_address_is_used(cli, gateway, monkeypatch):
    monkeypatch.setattr("thinkwire.cli.connection.DEFAULT_ADDRESS", gateway.server_address)
    assert cli("chat", "hi").out == "It is 100.\n"


def test_blank_lines_inside_an_answer_stay(cli, gateway):
    gateway.replies = [reply(answer=["\n", "  a\n", "\n", "b\n\n"])]
    assert cli("chat", "hi", "--url", gateway.url).out == "  a\n\nb\n"


def test_a_reply_that_ran_out_of_tokens_says_so(cli, gateway):
    gateway.replies = [reply(answer=[], finish_reason="length")]
    result = cli("chat", "hi", "--url", gateway.url)
    assert result.out == ""
    assert "cut off at the token limit" in result.err


@pytest.mark.parametrize(
    ("status", "content_type", "pieces", "message"),
    [
        (404, "application/json", [b'{"error": {"message": "No model\\nm."}}'], "answered 404: No model m."),
        (401, "application/json", [b'{"error": "Bad key."}'], "THINKWIRE_API_KEY"),
        (401, "application/json", [b'{"error": {"message": "No.", "upstream": "x"}}'], "upstream 'x')"),
        (502, "text/html", [b"<html>"], "answered 502: Bad Gateway."),
        (200, "text/html", [b"<html>"], "text/html, not a stream"),
        (200, "text/event-stream", [event({"error": {"message": "Cut."}}), DONE], "The reply failed: Cut."),
        (200, "text/event-stream", [delta(reasoning="hm")], "before the reply was complete"),
        (200, "text/event-stream", [b"data: {\n\n"], "not a JSON object"),
        (200, "text/event-stream", [event({"choices": 3})], "not a chat completion's"),
    ],
)
def test_a_failure_is_a_message_and_a_status(cli, gateway, status, content_type, pieces, message):
    gateway.status, gateway.content_type, gateway.replies = status, content_type, [pieces]
    result = cli("chat", "hi", "--url", gateway.url)
    assert (result.status, result.out) == (1, "")
    assert result.err.splitlines()[-1].startswith("thinkwire: ")
    assert message in result.err.splitlines()[-1]


def test_a_named_gateway_that_is_down_is_an_error_without_its_password(cli, closed_port):
    result = cli("chat", "hi", "--url", f"http://me:secret@127.0.0.1:{closed_port}")
    assert result.status == 1
    assert f"Cannot reach a gateway at http://127.0.0.1:{closed_port}: Connection refused" in result.err
    assert "secret" not in result.err


@pytest.mark.parametrize(
    ("argv", "message"),
    [([], "prompt is empty"), (["hi", "--budget=-1"], "0 or more"), (["hi", "--url", "host"], "http://HOST")],
)
def test_wrong_input_sends_nothing(cli, gateway, argv, message):
    result = cli("chat", "--url", gateway.url, *argv)
    assert (result.status, gateway.bodies) == (1, [])
    assert message in result.err


@pytest.mark.parametrize("env", [{}, {"NO_COLOR": "1"}])
def test_a_terminal_shows_the_thinking_dimmed_and_the_answer_plain(program, terminal, gateway, env):
    process = program("chat", "hi", "--url", gateway.url, env=env, **terminal.streams)
    screen = terminal.read_until("model)")
    dim, normal = ("", "") if env else ("\x1b[2m", "\x1b[0m")
    assert screen == f"{dim}25 * 4{normal}{dim} is 100.{normal}\n\nIt is 100.\n\n{dim}{COUNTS}"
    assert process.wait(30) == 0


def test_a_models_escape_sequences_never_reach_the_terminal(program, terminal, gateway):
    text = "a\x1b]0;title\x07\x1b[2J\x9b31m\r\x08[bold]b"
    gateway.replies = [reply(thinking=text, answer=text)]
    program("chat", "hi", "--url", gateway.url, **terminal.streams)
    screen = re.sub("\x1b\\[[02]m", "", terminal.read_until("Tokens"))
    assert screen == "a␛]0;title␇␛[2J�31m␈[bold]b\n\n" * 2 + "Tokens"


def test_a_file_gets_the_answer_unchanged_and_a_pipe_gets_no_escape_sequences(program, gateway, tmp_path):
    text = "a,b\r\n1,\x1b[1m2\x0c\r\n"
    gateway.replies = [reply(thinking="\x1b[2J", answer=text) for _ in range(2)]
    with (tmp_path / "answer.csv").open("wb") as file:
        _, aside = program("chat", "hi", "--url", gateway.url, stdout=file).communicate(timeout=30)
    assert (tmp_path / "answer.csv").read_bytes() == text.encode()
    piped, _ = program("chat", "hi", "--url", gateway.url).communicate(timeout=30)
    assert b"\x1b" not in aside + piped and piped.startswith(b"a,b")


def test_a_conversation_sends_the_thinking_back_and_forgets_failed_turns(program, terminal, gateway):
    gateway.replies = [reply(), [event({"error": {"message": "Busy."}})], [delta(reasoning="Hmm"), WAIT]]
    process = program("chat", "--url", gateway.url, **terminal.streams)
    for prompt, sign in [("one", "It is 100."), ("fails", "Busy."), ("slow", "Hmm"), ("two", "It is 100.")]:
        terminal.read_until("> ")
        terminal.type(prompt + "\n")
        terminal.read_until(sign)
        if prompt == "slow":
            process.send_signal(signal.SIGINT)
    terminal.read_until("> ")
    terminal.type("\x04")
    assert process.wait(30) == 0
    assert gateway.bodies[-1]["messages"] == [
        {"role": "user", "content": "one"},
        {"role": "assistant", "content": "\n\nIt is 100.", "reasoning": "\n25 * 4 is 100.\n"},
        {"role": "user", "content": "two"},
    ]


def test_ctrl_c_leaves_the_gateway_without_a_traceback(program, gateway):
    gateway.replies = [[delta(reasoning="Hmm"), WAIT]]
    process = program("chat", "hi", "--url", gateway.url)
    assert process.stderr.read(3) == b"Hmm"
    process.send_signal(signal.SIGINT)
    assert (process.wait(30), process.stderr.read()) == (130, b"\n")
    assert gateway.left.wait(30)


def test_a_closed_pipe_ends_it_quietly(program, gateway):
    process = program("chat", "hi", "--url", gateway.url, stdin=subprocess.DEVNULL)
    process.stdout.close()
    assert (process.wait(30), process.stderr.read()) == (141, b"25 * 4 is 100.\n\n")


@pytest.mark.model
def test_with_no_gateway_up_it_starts_the_embedded_engine(cli, monkeypatch, closed_port):
    monkeypatch.setattr("thinkwire.cli.connection.DEFAULT_ADDRESS", ("127.0.0.1", closed_port))
    result = cli("chat", "What is 25 * 4?", "--model", "HuggingFaceTB/SmolLM2-135M-Instruct")
    assert result.status == 0, result.err
    assert "the embedded engine is starting" in result.err
    assert result.out.strip()
    completion, thinking = re.search(r"completion (\d+), of which thinking (\d+)", result.err).groups()
    assert 0 < int(thinking) < int(completion)
