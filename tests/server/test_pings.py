"""A quiet stream stays alive on every API, and its pings change nothing that a client reads."""

import asyncio
import json
import subprocess
import sys
from pathlib import Path

import anthropic
import ollama
import openai
import pytest

from tests.support import schemas
from tests.support.every_api import APIS, Said, ask
from tests.support.gateway import HELLO
from tests.support.scripted import DONE, HANG, chunk, error, says

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

ROOT = Path(__file__).parents[2]
QUIET = 0.2
THINKS, ANSWERS, ENDS = chunk({"reasoning": "Hm"}), chunk({"content": "4"}), [chunk(finish="stop"), DONE]
HALTING = [QUIET, THINKS, QUIET, ANSWERS, QUIET, chunk({"content": "2"}), *ENDS]
BODIES = {
    "/v1/chat/completions": {"messages": HELLO},
    "/v1/messages": {"messages": HELLO, "max_tokens": 2000},
    "/v1/responses": {"input": HELLO},
    "/api/chat": {"messages": HELLO},
    "/v1/completions": {"prompt": "Hello"},
}
PINGS = {
    "/v1/chat/completions": b'"delta":{}',
    "/v1/messages": b"event: ping",
    "/v1/responses": b"event: response.in_progress",
    "/api/chat": b'"content":""',
    "/v1/completions": b": thinking",
}


@pytest.fixture
def quickly(monkeypatch):
    monkeypatch.setattr("thinkwire.server.stream.PING_SECONDS", 0.02)


def late(reply):
    async def script(body):
        await asyncio.sleep(QUIET)
        return reply(body)

    return script


def events_in(raw):
    return [json.loads(line) for line in raw.replace(b"data: ", b"").splitlines() if line.startswith(b"{")]


def read_pings(response, ping):
    """It returns only if they keep coming."""
    seen = 0
    while seen < 3:
        line = response.readline()
        assert line
        seen += ping in line


@pytest.mark.parametrize("path", PINGS)
def test_pings_come_before_the_first_token(upstream, through, quickly, path):
    upstream.chat([HANG])
    upstream.routes["/v1/completions"] = [HANG]
    with through().streaming(path, **BODIES[path]) as response:
        read_pings(response, PINGS[path])


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/messages", "/v1/responses", "/api/chat"])
def test_pings_come_while_the_model_is_looked_up_and_a_failure_ends_the_stream(
    upstream, through, quickly, path
):
    upstream.routes["/v1/models"] = late(lambda body: {"data": [{"id": "other"}]})
    with through().streaming(path, model="missing", **BODIES[path]) as response:
        assert response.status == 200
        assert "No upstream has the model" in json.dumps(events_in(response.read())[-1]["error"])


@pytest.mark.parametrize("api", APIS)
def test_the_reply_is_the_same(upstream, through, quickly, api):
    upstream.chat(HALTING)
    assert ask(through(), api, "vllm/m", stream=True) == Said("Hm", "42", [])


@pytest.mark.parametrize("path", BODIES)
def test_a_quick_failure_keeps_its_status(upstream, through, path):
    upstream.routes["/v1/completions"] = lambda body: error(429, "Later")
    upstream.chat(lambda body: error(429, "Later"))
    with through().streaming(path, **BODIES[path]) as response:
        assert response.status == 429


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("settings", [{"limits": {"retries": 1}}, {"fallbacks": ["vllm/spare"]}], ids=str)
def test_a_retry_or_a_fallback_follows_pings(upstream, through, quickly, api, settings):
    replies = iter([late(lambda body: error(503, "Busy")), says([{"content": "4"}])])
    upstream.chat(lambda body: next(replies)(body))
    assert ask(through(**settings), api, "vllm/m", stream=True).answer == "4"


def test_a_fallback_that_missed_the_headers_is_named_in_the_reply(upstream, through, quickly):
    replies = iter([late(lambda body: error(503, "Busy")), says([{"content": "4"}])])
    upstream.chat(lambda body: next(replies)(body))
    with through(fallbacks=["vllm/spare"]).sdk().responses.stream(model="vllm/m", input="Hi") as events:
        assert events.get_final_response().thinkwire["headers"] == {"thinkwire-fallback": "vllm/spare"}


def test_an_unstreamed_reply_gets_none(upstream, through, quickly):
    upstream.chat(late(lambda body: error(429, "Later")))
    assert through().chat("vllm/m").status == 429


def test_chat_pings_are_valid_chunks_of_the_one_reply(upstream, through, quickly):
    upstream.chat(HALTING)
    client = through()
    reply = client.chat("vllm/m", stream=True)
    assert [one["role"] for one in reply.messages() if "role" in one] == ["assistant"]
    with client.sdk().chat.completions.stream(model="vllm/m", messages=HELLO) as events:
        message = events.get_final_completion().choices[0].message
    assert (message.role, message.reasoning, message.content) == ("assistant", "Hm", "42")


def test_no_chunk_follows_a_choices_finish(upstream, through, quickly):
    upstream.chat([ANSWERS, chunk(finish="stop"), QUIET, DONE])
    assert through().chat("vllm/m", stream=True).choices()[-1]["finish_reason"] == "stop"


def test_a_held_custom_call_gets_events_that_codex_counts(upstream, through, quickly):
    def call(**function):
        return chunk({"tool_calls": [{"index": 0, "id": "call_1", "function": function}]})

    start = "a" * 100
    first, rest = call(name="patch", arguments=f'{{"input": "{start}'), call(arguments='b"}')
    upstream.chat([QUIET, first, QUIET, rest, chunk(finish="tool_calls"), DONE])
    tools = [{"type": "custom", "name": "patch"}]
    with through().sdk().responses.stream(model="vllm/m", input="Hi", tools=tools) as stream:
        events = list(stream)
    deltas = [one.delta for one in events if one.type == "response.custom_tool_call_input.delta"]
    assert (deltas[0], "".join(deltas)) == ("", f"{start}b")
    assert [one.sequence_number for one in events] == list(range(len(events)))
    assert events[-1].response.output[0].input == f"{start}b"


def test_the_sdks_read_through_pings(upstream, through, quickly):
    upstream.chat(HALTING)
    client = through()
    with client.sdk().responses.stream(model="vllm/m", input="Hi") as events:
        assert [one.snapshot for one in events if one.type == "response.output_text.delta"][-1] == "42"
    with (
        anthropic.Anthropic(base_url=client.url, api_key="unused") as sdk,
        sdk.messages.stream(model="vllm/m", messages=HELLO, max_tokens=2000) as events,
    ):
        assert events.get_final_text() == "42"
    parts = ollama.Client(client.url).chat("vllm/m", HELLO, stream=True)
    assert "".join(part.message.content for part in parts) == "42"


def test_the_sdks_raise_a_late_failure(upstream, through, quickly):
    upstream.chat(late(lambda body: error(400, "No such adapter")))
    client = through()
    with pytest.raises(openai.APIError, match="No such adapter") as raised:
        list(client.sdk().chat.completions.create(model="vllm/m", messages=HELLO, stream=True))
    schemas.validate(raised.value.body, "Error")
    with pytest.raises(openai.APIError, match="No such adapter"):
        list(client.sdk().responses.create(model="vllm/m", input="Hi", stream=True))
    with (
        anthropic.Anthropic(base_url=client.url, api_key="unused") as sdk,
        pytest.raises(anthropic.APIStatusError, match="No such adapter"),
    ):
        list(sdk.messages.create(model="vllm/m", messages=HELLO, max_tokens=2000, stream=True))
    with pytest.raises(ollama.ResponseError, match="No such adapter"):
        list(ollama.Client(client.url).chat("vllm/m", HELLO, stream=True))


def test_a_late_whole_completion_ends_the_stream_that_pings_began(upstream, through, quickly):
    whole = {"choices": [{"text": "4", "finish_reason": "stop"}]}
    upstream.routes["/v1/completions"] = late(lambda body: whole)
    with through().streaming("/v1/completions", prompt="Hello") as response:
        assert events_in(raw := response.read()) == [whole]
    assert raw.endswith(DONE)


@pytest.mark.shared
def test_the_reported_silences_are_survived(tmp_path):
    """The cases wait for 45 s with a patience of 35. These are the same with less of both."""
    shared, shorter = ROOT.parent / "shared", tmp_path / "pings.jsonl"
    cases = map(json.loads, (shared / "cases/pings.jsonl").read_text().splitlines())
    lines = [json.dumps(case | {"seconds": 10, "patience": 8}) for case in cases]
    shorter.write_text("\n".join(lines))
    command = [sys.executable, shared / "tools/run_pings.py", shorter]
    verdict = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    assert verdict.split()[-1] == f"{len(lines)}/{len(lines)}", verdict
