"""Limits on real engines. THINKWIRE_TEST_PROMPTS=20 runs the budgets on every prompt."""

import json
import os
import re
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.engines import in_front_of, on

THINGS = ["apples", "pens", "books", "coins", "cats"]
PROMPTS = [
    *(
        f"I have {3 + at} {thing} and buy {2 + at} more. How many do I have?"
        for at, thing in enumerate(THINGS)
    ),
    *(
        f"Explain step by step why {topic}."
        for topic in ("the sky is blue", "ice floats", "leaves fall", "iron rusts", "we sleep")
    ),
    *(f"What is {sum}?" for sum in ("7 * 8", "25 * 4", "12 + 30", "100 - 37", "half of 90")),
    *(
        "What is the capital of France?",
        "Write a haiku about rain.",
        "Name three fruits.",
        "Hi!",
        "Is 91 prime?",
    ),
][: int(os.environ.get("THINKWIRE_TEST_PROMPTS", "1"))]
LONG = "Explain step by step why the sky is blue."
# Without these, vLLM and llama.cpp keep the budget themselves.
WATCHED = {name: {"budget_field": ""} for name in ("vllm", "llamacpp")}
SCHEMA = {
    "type": "object",
    "properties": {"total": {"enum": [5, 7]}},
    "required": ["total"],
    "additionalProperties": False,
}


def ask(client, engine, question, **fields):
    return client.chat(f"e/{engine.model}", question, **{"temperature": 0} | fields)


@pytest.mark.parametrize("budget", [0, 8, 32, 128])
@pytest.mark.parametrize("dialects", [{}, WATCHED], ids=["own budget", "watched"])
def test_the_thinking_keeps_to_the_budget_and_an_answer_comes(engine, dialects, budget):
    def capped(number):
        stream = bool(number % 2) != bool(dialects)
        return ask(
            client,
            engine,
            PROMPTS[number],
            stream=stream,
            max_tokens=budget + 12,
            thinking_token_budget=budget,
        )

    with in_front_of(engine, dialects=dialects) as client, ThreadPoolExecutor(10) as pool:
        replies = list(pool.map(capped, range(len(PROMPTS))))
    for reply in replies:
        assert reply.usage["completion_tokens_details"]["reasoning_tokens"] <= budget
        assert reply.usage["completion_tokens"] <= budget + 12
        assert reply.answer.strip()


def generated_tokens(engine):
    request = urllib.request.Request(engine.url.removesuffix("/v1") + "/metrics")
    request.add_header("Authorization", f"Bearer {engine.api_key}")
    with urllib.request.urlopen(request) as response:
        counter = r"^(?:llamacpp:n_decode_total|vllm:generation_tokens_total)\S* (\S+)"
        return float(re.search(counter, response.read().decode(), re.MULTILINE)[1])


def cpu_seconds(engine):
    return sum(sum(one.cpu_times()[:2]) for one in psutil.Process(engine.pid).children(recursive=True))


def test_the_cancelled_generation_stops_and_the_prompt_counts_once(engine):
    work = cpu_seconds if engine.dialect == "ollama" else generated_tokens
    with in_front_of(engine, dialects=WATCHED) as client:
        ask(client, engine, LONG, max_tokens=1)
        start = work(engine)
        free = ask(client, engine, LONG, max_tokens=80, reasoning={"answer_reserve": 0})
        middle = work(engine)
        cut = ask(client, engine, LONG, thinking_token_budget=4, stop=[" "], max_tokens=80)
        time.sleep(2)  # Long enough for a generation that went on to show.
    assert (free.count[0], cut.count[0], cut.ended) == (80, 4, "budget")
    assert work(engine) - middle < (middle - start) / 2
    assert cut.usage["prompt_tokens"] == free.usage["prompt_tokens"]


def test_a_stop_string_does_not_end_the_thinking(engine, stream):
    with in_front_of(engine) as client:
        reply = ask(client, engine, engine.question, stream=stream, stop=[" have", " break"], max_tokens=300)
    assert " break" in reply.thinking
    assert (bool(reply.answer), " have" in reply.answer, reply.finishes) == (True, False, ["stop"])
    assert reply.count[1] in ("stream", "token_ids")


@pytest.mark.parametrize("first", [None, True], ids=["as the engine needs", "always apart"])
def test_it_thinks_and_then_follows_the_schema(engine, first):
    wanted = {"type": "json_schema", "json_schema": {"name": "sum", "schema": SCHEMA}}
    with in_front_of(engine, think_before_schema=first) as client:
        reply = ask(client, engine, engine.question, response_format=wanted, max_tokens=300)
    assert reply.count[0] > 10
    assert reply.count[0] < reply.usage["completion_tokens"]
    assert json.loads(reply.answer)["total"] in (5, 7)


@on("xllamacpp", "llama-server", "vllm", "vllm-no-parser")
def test_the_raw_route_continues_as_the_chat_route_does(engine):
    raw = {name: row | {"continuations": [{"form": "raw"}]} for name, row in WATCHED.items()}
    replies = []
    for dialects in (WATCHED, raw):
        with in_front_of(engine, dialects=dialects) as client:
            replies.append(
                ask(
                    client,
                    engine,
                    engine.question,
                    thinking_token_budget=8,
                    max_tokens=12,
                    cache_prompt=False,
                )
            )
    assert replies[0].answer == replies[1].answer != ""
    assert replies[0].usage["completion_tokens"] == replies[1].usage["completion_tokens"] == 12
