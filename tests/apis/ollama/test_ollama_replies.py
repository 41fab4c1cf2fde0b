"""Ollama's API as its own Python package sees it."""

import json
from contextlib import ExitStack
from pathlib import Path

import ollama
import pytest

from tests.support.gateway import HELLO, gateway
from tests.support.keys import new_key
from tests.support.ollama import joined, sdk
from tests.support.records import ledger
from tests.support.scripted import DONE, RESET, chunk, error, says, usage
from tests.support.thinker import thinker

M = "vllm/Qwen3-8B"
TOOLS = [{"type": "function", "function": {"name": "tide", "parameters": {"type": "object"}}}]
THINKS = [
    {"content": "<think>\nFour"},
    {"content": " quarters.\n</think>\n"},
    {"content": "\nIt is\u2028 100."},
]


@pytest.fixture(autouse=True)
def answers(upstream):
    upstream.routes["/v1/models"] = {"data": [{"id": "Qwen3-8B", "max_model_len": 4096}, {"id": "plain"}]}
    upstream.chat(says(THINKS, counts=usage(30, 10)))


@pytest.fixture
def client(through):
    with sdk(through(aliases={"quick": M})) as client:
        yield client


def parts(reply):
    return [reply] if hasattr(reply, "done") else list(reply)


def lines(running, headers=None, **fields):
    with running.streaming("/api/chat", headers, **{"model": M, "messages": HELLO} | fields) as response:
        return response.headers, [json.loads(line) for line in response]


def calling(*arguments):
    function = {"name": "tide", "arguments": ""}
    pieces = ({"index": at, "id": f"c{at}", "type": "function", "function": function} for at in range(2))
    texts = ({"index": at, "function": {"arguments": text}} for at, text in arguments)
    return [chunk({"tool_calls": [one]}) for one in (*pieces, *texts)]


def test_chat_has_the_thinking_the_answer_and_the_counts(client, stream):
    *_, last = every = parts(client.chat(M, HELLO, think=True, stream=stream))
    said = joined(every)
    assert (said.thinking, said.content) == ("Four quarters.\n", "It is\u2028 100.")
    assert [one.done for one in every] == [False] * (len(every) - 1) + [True]
    assert (last.model, last.done_reason, last.prompt_eval_count, last.eval_count) == (M, "stop", 30, 10)
    assert last.total_duration == pytest.approx(last.prompt_eval_duration + last.eval_duration, abs=1)
    assert last.eval_duration > 0


def test_generate_has_them_in_its_own_fields(client, upstream, stream):
    every = parts(client.generate(M, "25 * 4?", system="Be brief.", stream=stream))
    assert "".join(one.thinking or "" for one in every) == "Four quarters.\n"
    assert "".join(one.response for one in every) == "It is\u2028 100."
    assert [one["content"] for one in upstream.sent[0]["messages"]] == ["Be brief.", "25 * 4?"]


def test_a_model_that_does_not_think_is_unchanged(client, upstream, stream):
    upstream.chat(says([{"content": "  indented"}], "length"))
    *_, last = every = parts(client.chat("plain", HELLO, stream=stream))
    assert (joined(every).content, last.done_reason) == ("  indented", "length")
    assert {one.message.thinking for one in every} == {None}


def test_a_stream_is_lines_of_json_and_says_how_the_thinking_went(through, upstream):
    upstream.chat(thinker())
    headers, (*_, last) = lines(through(), reasoning={"max_tokens": 3}, options={"num_ctx": 9})
    assert (headers["content-type"], headers["thinkwire-adapted"]) == (
        "application/x-ndjson",
        "options.num_ctx",
    )
    assert last["thinkwire"] == {"count": "token_ids", "thinking_ended": "budget", "reasoning_tokens": 3}


def test_thinking_can_come_in_tags(through):
    _, every = lines(through(), {"thinkwire-thinking-as": "inline"})
    assert "".join(one["message"]["content"] for one in every).startswith("<think>\nFour quarters.\n</think>")


def test_while_thinking_is_hidden_a_ping_is_an_empty_line_of_the_reply(through, upstream, monkeypatch):
    monkeypatch.setattr("thinkwire.server.stream.PING_SECONDS", 0.02)
    upstream.chat([chunk({"content": "Hi"}), 0.2, chunk({}, "stop"), DONE])
    _, (_, ping, *_) = lines(through(), reasoning={"exclude": True})
    assert (ping["message"]["content"], ping["done"]) == ("", False)


def test_calls_come_whole_and_before_the_last_line(through, upstream):
    upstream.chat([*calling((0, '{"days"'), (1, "{}"), (0, ": 2}")), chunk({}, "tool_calls"), DONE])
    _, (said, last) = lines(through(), tools=TOOLS)
    assert said["message"]["tool_calls"] == [
        {"id": "c0", "function": {"index": 0, "name": "tide", "arguments": {"days": 2}}},
        {"id": "c1", "function": {"index": 1, "name": "tide", "arguments": {}}},
    ]
    assert (said["done"], last["done_reason"]) == (False, "stop")


def test_a_call_that_was_left_as_text_is_a_call(client, upstream, stream):
    upstream.chat(says([{"content": '<tool_call>{"name": "tide", "arguments": {"days": 2}}</tool_call>'}]))
    said = joined(parts(client.chat(M, HELLO, tools=TOOLS, stream=stream)))
    assert ([dict(call.function) for call in said.tool_calls], said.content) == (
        [{"name": "tide", "arguments": {"days": 2}}],
        "",
    )


def test_a_call_that_the_limit_cut_is_not_given(client, upstream):
    upstream.chat([*calling((0, '{"days": 1}'), (1, '{"days": 2')), chunk({}, "length"), DONE])
    *_, last = every = parts(client.chat("plain", HELLO, tools=TOOLS, stream=True))
    assert [call.function.arguments for call in joined(every).tool_calls] == [{"days": 1}]
    assert last.done_reason == "length"


def test_logprobs_come_with_their_text(client, upstream, stream):
    entry = {"token": "Hi", "logprob": -0.5, "top_logprobs": [{"token": "Hi", "logprob": -0.5}]}
    upstream.chat([chunk({"content": "Hi"}, "stop", logprobs={"content": [entry]}), DONE])
    first, *_ = parts(client.chat("plain", HELLO, logprobs=True, top_logprobs=1, stream=stream))
    assert [one.model_dump() for one in first.logprobs] == [entry]
    assert (upstream.sent[0]["logprobs"], upstream.sent[0]["top_logprobs"]) == (True, 1)


def test_an_error_keeps_its_status_and_message(client, upstream, stream):
    upstream.chat(error(400, "Too long"))
    with pytest.raises(ollama.ResponseError) as raised:
        parts(client.chat(M, HELLO, stream=stream))
    assert (raised.value.status_code, raised.value.error) == (400, "Too long")


def test_a_stream_that_breaks_ends_in_an_error(client, upstream):
    upstream.chat([chunk({"content": "It is"}), 0.05, RESET])
    reply = client.chat("plain", HELLO, stream=True)
    assert next(reply).message.content == "It is"
    with pytest.raises(ollama.ResponseError, match="vllm"):
        next(reply)


def test_loading_a_model_calls_none(client, upstream):
    reasons = client.chat(M).done_reason, client.generate(M, keep_alive=0).done_reason
    assert (reasons, upstream.sent) == (("load", "unload"), [])


def test_models_are_listed_and_shown(client):
    listed = client.list().models
    assert [one.model for one in listed] == [M, "vllm/plain", "quick"]
    assert len({one.digest[:12] for one in listed}) == 3
    shown = client.show("quick")
    assert shown.capabilities == ["completion", "tools", "thinking"]
    assert shown.modelinfo[shown.modelinfo["general.architecture"] + ".context_length"] == 4096
    assert "thinking" not in client.show("plain").capabilities


def test_the_manuals_example_runs(through, upstream, capsys):
    upstream.lists("Qwen3-8B")
    page = (Path(__file__).parents[3] / "docs/reference/ollama.md").read_text("utf-8")
    example, names = page.split("```")[1].removeprefix("python"), {}
    exec(example.replace("http://127.0.0.1:8321", through().url), names)
    names["client"].close()
    assert capsys.readouterr().out.split() == ["Four", "quarters.", "It", "is", "100."]


def test_the_default_tag_may_be_added_to_any_name(client, upstream):
    upstream.lists("Qwen3-8B", "own:latest")
    for name in (f"{M}:latest", "quick:latest", "own:latest"):
        assert client.chat(name, HELLO).model == name
    assert [body["model"] for body in upstream.sent] == ["Qwen3-8B", "Qwen3-8B", "own:latest"]


def test_what_is_not_there_is_a_404_in_ollamas_shape(client):
    asks = client.show, client.generate, client.pull, lambda name: client.chat("none", HELLO)
    for ask in asks:
        with pytest.raises(ollama.ResponseError) as raised:
            ask("vllm/none")
        assert (raised.value.status_code, type(raised.value.error)) == (404, str)


def test_ollamas_command_line_finds_the_server(through):
    with through().connected() as connection:
        for path in ("/", "/api/version"):
            connection.request("HEAD", path)
            response = connection.getresponse()
            assert (response.status, response.read()) == (200, b"")


def test_one_gateway_does_not_take_another_for_ollama(through):
    behind = through()
    assert behind.send("/api/version").body["version"].count(".") == 2
    with gateway({"behind": f"{behind.url}/v1"}) as front:
        assert front.chat(f"behind/{M}").status == 200
    assert ledger("dialect")[0] == ("generic",)


def test_a_keys_rules_hold_and_its_requests_are_recorded(upstream):
    upstream.chat(thinker())
    key = new_key("ann", "--model=vllm/Q*", "--rpm=3", "--max-budget=2")
    with ExitStack() as stack:
        running = stack.enter_context(gateway({"vllm": upstream.url}, closing_phrase=""))
        ann, stranger = (stack.enter_context(sdk(running, headers)) for headers in (key, None))

        def status(ask, *given):
            with pytest.raises(ollama.ResponseError) as raised:
                ask(*given)
            return raised.value.status_code

        assert (status(stranger.list), status(stranger.chat, M, HELLO)) == (401, 401)
        assert [one.model for one in ann.list().models] == [M]
        assert (status(ann.show, "plain"), status(ann.generate, "plain")) == (403, 403)
        assert ann.chat(M, HELLO, think="high").message.thinking == "0 1"
        assert ann.generate(M, "Hi").response == "It is 4"
        assert status(ann.chat, M, HELLO) == 429
    assert ledger("api, key, status, reasoning_tokens") == [
        ("ollama", "ann", status, tokens) for status, tokens in ((403, 0), (200, 2), (200, 2), (429, 0))
    ]
