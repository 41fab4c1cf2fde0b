"""Ollama's own API as an upstream, scripted for sizes and faults that the real one is too slow to show."""

import json

import pytest
from aiohttp import web

from tests.support.scripted import says
from thinkwire.core.errors import ApiError
from thinkwire.upstreams.http.ndjson import LineDecoder

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

DONE = {"done": True, "done_reason": "stop", "prompt_eval_count": 7, "eval_count": 3}
TOOLS = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,QUJD"}}


class Ollama:
    """Each `x` of a prompt is a token. `loads` has the size of each load, and `calls` the replies' bodies."""

    def __init__(self, upstream):
        self.trained, self.parameters, self.memory = 131072, "", 2**20
        self.loaded, self.loads, self.calls = None, [], []
        self.lines = [{"message": {"content": "Hi"}} | DONE]
        upstream.lists("m:latest")
        upstream.routes |= {
            "/api/version": {"version": "0.24.0"},
            "/api/show": self.show,
            "/api/ps": self.ps,
            "/api/chat": self.chat,
        }

    def show(self, _):
        info = {"general.architecture": "a", "a.context_length": self.trained}
        return {
            "template": "",
            "capabilities": ["thinking"],
            "model_info": info,
            "parameters": self.parameters,
        }

    def ps(self, _):
        return {"models": [{"name": "m:latest", "context_length": self.loaded}] if self.loaded else []}

    def chat(self, body):
        assert body["truncate"] is body["shift"] is False
        if (size := body["options"]["num_ctx"]) > self.memory:
            self.loaded = None
            problem = "model requires more system memory (9.1 GiB) than is available (7.0 GiB)"
            return web.json_response({"error": problem}, status=500)
        self.loads += [size] * (size != self.loaded)
        self.loaded = size
        if body.get("_debug_render_only"):
            return {"_debug_info": {"rendered_template": json.dumps(body)}}
        if sum(one["content"].count("x") for one in body["messages"]) > size:
            return web.json_response({"error": "the input length exceeds the context length"}, status=400)
        self.calls.append(body)
        lines = [json.dumps(line).encode() + b"\n" for line in self.lines]
        return web.Response(body=b"".join(lines), content_type="application/x-ndjson")


@pytest.fixture
def ollama(upstream):
    return Ollama(upstream)


def ask(client, tokens=1, **fields):
    return client.chat("ollama/m", "x  " * tokens, **fields)


def window(client):
    info = client.send("/api/show", {"model": "ollama/m"}).body["model_info"]
    return next(value for key, value in info.items() if key.endswith(".context_length"))


def test_the_context_doubles_as_a_session_grows_and_does_not_shrink(ollama, through):
    client = through("ollama")
    assert {ask(client, tokens).answer for tokens in (1, 5000, 10000, 1, 20000, 30000, 64000, 1)} == {"Hi"}
    assert (ollama.loads, window(client)) == ([16384, 32768, 65536], 65536)


def test_lookups_load_the_model_with_the_context_that_the_call_needs(ollama, upstream, through):
    assert ask(through("ollama"), 20000, tools=TOOLS, max_tokens=32000).answer == "Hi"
    assert (ollama.loads, upstream.paths.count("/api/chat") > 1) == ([65536], True)


def test_counting_a_prompt_never_reloads(ollama, through):
    ollama.loaded, messages = 4096, [{"role": "user", "content": "x  " * 9000}]
    reply = through("ollama").send("/v1/messages/count_tokens", {"model": "ollama/m", "messages": messages})
    assert (reply.body["input_tokens"] > 4096, ollama.loads) == (True, [])


def test_a_larger_context_that_is_loaded_is_used(ollama, through):
    ollama.loaded = 100000
    assert (ask(through("ollama"), 80000).answer, ollama.loads) == ("Hi", [])


def test_a_prompt_that_was_estimated_too_low_gets_a_larger_context(ollama, through, stream):
    reply = through("ollama").chat("ollama/m", "x" * 20000, stream=stream)
    assert (reply.answer, ollama.loads) == ("Hi", [16384, 32768])


@pytest.mark.parametrize(
    ("trained", "parameters", "first", "most"),
    [
        (40960, "", 16384, 40960),
        (2048, "", 2048, 2048),
        (262144, "top_k    20\nnum_ctx    4096", 4096, 65536),
        (262144, "num_ctx    100000", 100000, 100000),
    ],
)
def test_a_full_window_is_an_overflow(ollama, through, trained, parameters, first, most):
    ollama.trained, ollama.parameters, client = trained, parameters, through("ollama")
    assert (ask(client).status, ask(client, most).status, window(client)) == (200, 200, most)
    assert ask(client, most + 1).error["code"] == "context_length_exceeded"
    assert ollama.loads == sorted({first, most})


@pytest.mark.parametrize("fields", [{"num_ctx": 2048}, {"options": {"num_ctx": 2048}}])
def test_a_clients_size_is_kept_to(ollama, through, fields):
    client = through("ollama")
    assert ask(client, tools=TOOLS, **fields).answer == "Hi"
    assert (ask(client, 3000, **fields).error["code"], ollama.loads) == ("context_length_exceeded", [2048])
    assert ask(client, num_ctx="big").error["param"] == "num_ctx"


def test_the_context_window_option_overrules_a_client(ollama, through):
    body = {"model": "ollama/m", "prompt": "x", "options": {"num_ctx": 2048}}
    reply = through("ollama", context_window=100000).send("/api/generate", body | {"stream": False})
    assert (reply.headers["thinkwire-adapted"], ollama.loads) == ("options.num_ctx", [100000])


def test_a_context_that_memory_cannot_hold_is_halved_and_then_counts_as_full(ollama, through):
    ollama.memory, client = 20000, through("ollama")
    assert ask(client, 10000, max_tokens=32000).answer == "Hi"
    assert (ask(client, 17000).error["code"], ollama.loads) == ("context_length_exceeded", [16384])


@pytest.mark.parametrize(("memory", "fields"), [(0, {}), (20000, {"num_ctx": 32768})])
def test_a_lack_of_memory_that_no_size_cures_is_reported_and_harms_no_later_request(
    ollama, through, memory, fields
):
    ollama.memory, client = memory, through("ollama")
    assert "more system memory" in ask(client, **fields).error["message"]
    ollama.memory = 20000
    assert (ask(client).answer, ollama.loads) == ("Hi", [16384])


def test_only_the_sampling_that_the_client_set_is_sent(ollama, through):
    client, options = through("ollama"), {"top_k": 5, "temperature": 0, "seed": 4, "num_ctx": 512}
    ask(client)
    client.send("/api/generate", {"model": "ollama/m", "prompt": "x", "options": options, "stream": False})
    assert [body["options"] for body in ollama.calls] == [{"num_ctx": 16384}, options]


def test_a_history_is_translated(ollama, through):
    call = {"id": "c1", "type": "function", "function": {"name": "look", "arguments": '{"at": 1}'}}
    texts = [{"type": "text", "text": text} for text in "AB"]
    messages = [
        {"role": "user", "content": [texts[0], IMAGE, texts[1]]},
        {"role": "assistant", "content": None, "reasoning": "Hm", "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": texts},
    ]
    through("ollama", repair=False).chat("ollama/m", messages, tools=TOOLS, reasoning_effort="none")
    called = {"id": "c1", "function": {"name": "look", "arguments": {"at": 1}}}
    assert ollama.calls[-1]["think"] is False
    assert ollama.calls[-1]["messages"] == [
        {"role": "user", "content": "A"},
        {"role": "user", "content": "B", "images": ["QUJD"]},
        {"role": "assistant", "content": "", "thinking": "Hm", "tool_calls": [called]},
        {"role": "tool", "content": "A\n\nB", "tool_call_id": "c1", "tool_name": "look"},
    ]


@pytest.mark.parametrize(
    "part",
    [{"type": "file", "file": {"file_data": "QUJD"}}, IMAGE | {"image_url": {"url": "https://a.test/b"}}],
)
def test_what_ollama_cannot_take_becomes_a_note_or_else_a_clear_error(ollama, through, part):
    client, messages = through("ollama"), [{"role": "user", "content": [{"type": "text", "text": "A"}, part]}]
    assert client.chat("ollama/m", messages).answer == "Hi"
    assert (
        "does not support"
        in client.chat("ollama/m", messages, headers={"thinkwire-repair": "off"}).error["message"]
    )


def test_thinking_and_calls_in_one_line_are_read(ollama, through, stream):
    calls = [
        {"id": f"c{at}", "function": {"index": 0, "name": "look", "arguments": {"at": at}}} for at in (1, 2)
    ]
    ollama.lines = [{"message": {"thinking": "Hm", "tool_calls": calls}}, {"message": {}} | DONE]
    reply = ask(through("ollama"), tools=TOOLS, stream=stream, stream_options={"include_usage": True})
    made = [call["function"] for one in reply.messages() for call in one.get("tool_calls") or ()]
    assert "".join(one.get("arguments", "") for one in made) == '{"at":1}{"at":2}'
    assert (reply.thinking, reply.finishes, reply.usage["prompt_tokens"]) == ("Hm", ["tool_calls"], 7)


@pytest.mark.parametrize(
    ("last", "words"), [([{"error": "runner died"}], "runner died"), ([], "ended its reply")]
)
def test_a_reply_that_breaks_off_is_an_error(ollama, through, last, words):
    ollama.lines = [{"message": {"content": "Half"}}, *last]
    assert words in ask(through("ollama", limits={"retries": 0})).error["message"]


@pytest.mark.parametrize("name", ["m", "m:cloud"])
def test_a_proxy_without_the_api_and_a_cloud_model_get_the_openai_route(ollama, upstream, through, name):
    upstream.chat(says([{"content": "Yes"}]))
    if name == "m":
        del upstream.routes["/api/ps"]
    assert (through("ollama").chat(f"ollama/{name}").answer, ollama.loads) == ("Yes", [])


def test_lines_are_whole_wherever_the_reads_part_them():
    data = b'{"a":1}\n\n{"b":2}\r\n{"c"'
    for at in range(len(data)):
        decoder = LineDecoder(10)
        assert list(map(json.loads, decoder.feed(data[:at]) + decoder.feed(data[at:]))) == [
            {"a": 1},
            {"b": 2},
        ]
    with pytest.raises(ApiError, match="event_bytes"):
        decoder.feed(b":1234567")
