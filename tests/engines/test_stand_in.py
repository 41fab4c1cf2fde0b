"""The embedded engine with the model that is led through a block."""

import pytest

from tests.support.gateway import gateway_in
from tests.support.think_model import CACHE

QUESTION = "What is 25 * 4?"


@pytest.fixture(scope="module")
def client():
    embedded = {"model": "HuggingFaceTB/SmolLM2-135M-Instruct", "context": 2048}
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


def test_its_name_is_listed_and_no_other_is_served(client):
    (listed,) = client.send("/v1/models").body["data"]
    assert client.chat(listed["id"], max_tokens=2).status == 200
    assert client.chat("embedded/other").status == 404
