"""The embedded engine with the model that is led through a block."""

import json

import pytest

from tests.support.gateway import Reply, gateway_in
from tests.support.programs import CACHE

pytestmark = pytest.mark.model

QUESTION = "What is 25 * 4?"
LONG = "Explain step by step why the sky is blue."


@pytest.fixture(scope="module")
def client():
    embedded = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "context": 2048, "threads": 1}
    with gateway_in(CACHE / "home", embedded=embedded) as running:
        yield running


def test_it_thinks_answers_and_counts_only_what_it_generated(client, stream):
    reply = client.chat("default", QUESTION, stream=stream, logprobs=True)

    assert reply.thinking.startswith("Let me think step by step.")
    assert reply.answer.startswith("In short,")
    assert "100" in reply.answer
    tokens = [
        entry["token"]
        for choice in reply.choices()
        for entry in (choice.get("logprobs") or {}).get("content", [])
    ]
    count, source = reply.count
    assert source == "stream"
    assert "".join(tokens[:count]) == reply.thinking.removeprefix("Let me think step by step.")
    assert 0 < count < reply.usage["completion_tokens"]


def test_with_thinking_off_it_only_answers(client):
    reply = client.chat("default", QUESTION, temperature=0, chat_template_kwargs={"enable_thinking": False})
    assert (reply.thinking, "100" in reply.answer) == ("", True)


def test_each_choice_thinks_and_answers(client, stream):
    reply = client.chat("default", QUESTION, stream=stream, n=2)
    assert all(reply.text("reasoning", index) and reply.text("content", index) for index in range(2))
    assert reply.count[0] == sum(one["reasoning_tokens"] for one in reply.body["thinkwire"]["choices"])


def test_half_of_a_small_max_tokens_is_kept_for_the_answer(client):
    reply = client.chat("default", QUESTION, max_tokens=35)
    assert reply.usage["completion_tokens"] <= 35
    assert (12 <= reply.count[0] <= 18, reply.ended) == (True, "reserve")
    assert reply.answer


def test_a_greeting_gets_no_thinking_and_no_phrase(client):
    reply = client.chat("default", "Hi!")
    assert (reply.thinking, reply.answer.startswith("Hello")) == ("", True)


def test_a_budget_ends_the_thinking(client):
    reply = client.chat("default", LONG, reasoning={"max_tokens": 8}, max_tokens=24)
    assert (0 < reply.count[0] <= 8, reply.ended) == (True, "budget")
    assert reply.answer.startswith("In short,")


def test_it_answers_now_when_asked(client):
    messages = [{"role": "user", "content": LONG}]
    fields = {"messages": messages, "reasoning": {"max_tokens": 512}, "max_tokens": 600}
    with client.streaming(model="default", stream_options={"include_usage": True}, **fields) as response:
        first = json.loads(next(line for line in response if b'"reasoning"' in line).removeprefix(b"data: "))
        assert client.send(f"/v1/thinking/{first['id']}/stop", {}).status == 200
        rest = Reply(response.status, response.headers, response.read())
    assert (rest.ended, rest.answer.startswith("In short,")) == ("request", True)


def test_a_schema_binds_only_the_answer(client):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    wanted = {"type": "json_schema", "json_schema": {"name": "result", "schema": schema}}
    reply = client.chat("default", QUESTION, response_format=wanted)
    assert "100" in reply.thinking
    assert type(json.loads(reply.answer)["n"]) is int


def test_a_grammar_binds_only_the_answer(client):
    reply = client.chat("default", QUESTION, grammar="root ::= [0-9]{1,4}")
    assert ("25 * 4" in reply.thinking, reply.answer.isdigit()) == (True, True)


def test_its_name_is_listed_and_no_other_is_served(client):
    (listed,) = client.send("/v1/models").body["data"]
    assert client.chat(listed["id"], max_tokens=2).status == 200
    assert client.chat("embedded/other").status == 404
