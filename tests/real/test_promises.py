"""With THINKWIRE_TEST_RECORD=1, the first test renews what test_recorded.py plays."""

import json
import os
from contextlib import nullcontext

import anthropic
import pytest

from tests.support.cuts import ASKED, BRIEF, BUDGET, CUT, JAPAN, MARKUP, assert_cut_well, assert_good
from tests.support.engines import in_front_of
from tests.support.recording import recording

pytestmark = pytest.mark.real


@pytest.fixture
def client(engine):
    with in_front_of(engine) as running:
        yield running


@pytest.fixture
def ask(client, engine):
    return lambda messages=ASKED, **fields: client.chat(
        f"e/{engine.model}", messages, temperature=0, **fields
    )


def test_a_budget_beside_a_system_prompt_gives_thinking_and_a_good_answer(engine, engine_name):
    with (
        recording(engine, engine_name)
        if os.environ.get("THINKWIRE_TEST_RECORD")
        else nullcontext(engine) as seen,
        in_front_of(seen) as client,
    ):
        assert_cut_well(client.chat(f"e/{engine.model}", ASKED, stream=True, **CUT))


def test_a_budget_holds_on_messages(client, engine):
    with anthropic.Anthropic(base_url=client.url, api_key="unused", _strict_response_validation=True) as sdk:
        thinking, answer = sdk.messages.create(
            model=f"e/{engine.model}",
            system=BRIEF,
            messages=ASKED[1:],
            max_tokens=48,
            thinking={"type": "enabled", "budget_tokens": BUDGET},
            extra_body={"temperature": 0},
        ).content
    assert thinking.thinking.strip() and not MARKUP.search(thinking.thinking)
    assert_good(answer.text)


def test_a_budget_holds_on_responses(client, engine):
    with client.sdk() as sdk:
        response = sdk.responses.create(
            model=f"e/{engine.model}",
            instructions=BRIEF,
            input=JAPAN,
            temperature=0,
            max_output_tokens=48,
            extra_body={"reasoning": {"max_tokens": BUDGET}},
        )
    assert 0 < response.usage.output_tokens_details.reasoning_tokens <= BUDGET
    assert_good(response.output_text)


def test_a_reserve_gives_a_good_answer(ask):
    reply = ask(max_tokens=40, reasoning={"answer_reserve": 32})
    assert (reply.ended, reply.usage["completion_tokens"] <= 40) == ("reserve", True)
    assert_good(reply.answer)


def test_a_deadline_gives_a_good_answer(ask):
    reply = ask(max_tokens=64, reasoning={"max_seconds": 1})
    assert reply.ended == "time"
    assert_good(reply.answer)


def test_answer_now_gives_a_good_answer(client, engine):
    answer, chunks = "", 0
    with client.sdk() as sdk:
        for chunk in sdk.chat.completions.create(
            model=f"e/{engine.model}",
            messages=ASKED,
            temperature=0,
            max_tokens=64,
            reasoning_effort="high",
            stream=True,
        ):
            answer += chunk.choices[0].delta.content or ""
            if (chunks := chunks + 1) == 4:
                assert client.send(f"/v1/thinking/{chunk.id}/stop", {}, {"x-api-key": sdk.api_key}).body[
                    "stopped"
                ]
    assert_good(answer)


def test_off_gives_no_thinking(ask):
    reply = ask(max_tokens=16, reasoning={"enabled": False})
    assert (reply.thinking, reply.headers["thinkwire-ignored"]) == ("", None)
    assert_good(reply.answer)


def test_a_schema_is_followed_after_the_thinking(ask):
    schema = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    wanted = {"name": "city", "schema": schema | {"additionalProperties": False}}
    reply = ask(
        max_tokens=64,
        reasoning={"max_tokens": BUDGET},
        response_format={"type": "json_schema", "json_schema": wanted},
    )
    assert (reply.count[0] > 0, json.loads(reply.answer)) == (True, {"city": "Tokyo"})


@pytest.mark.slow
def test_thinking_that_ends_by_itself_is_separated_and_counted(ask):
    reply = ask(stream=True, max_tokens=600, reasoning={"enabled": True})
    assert (reply.ended, reply.count[1], reply.finishes) == ("model", "stream", ["stop"])
    assert 0 < reply.count[0] < reply.usage["completion_tokens"]
    assert not MARKUP.search(reply.thinking + reply.answer)
    assert "Tokyo" in reply.answer
