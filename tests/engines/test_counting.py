"""The count on real engines, against each engine's own token ids."""

from itertools import accumulate

import pytest

from tests.support import engines
from tests.support.engines import call, in_front_of, on
from tests.support.think_model import think_model

CLOSER = 16
# The same prompt must give the same tokens twice, so llama.cpp may not reuse its cache.
GREEDY = {"temperature": 0, "max_tokens": 300, "cache_prompt": False}
NO_RESERVE = {"reasoning": {"answer_reserve": 0}}


def thinking_tokens(engine, question, **fields):
    """Asked directly: the tokens before the closer, by the engine's ids, or by Ollama's logprobs."""
    body = {"model": engine.model, "messages": [{"role": "user", "content": question}]} | GREEDY | fields
    (choice,) = call(engine, "/v1/chat/completions", body | {"logprobs": True, "return_token_ids": True})[
        "choices"
    ]
    entries = choice["logprobs"]["content"]
    if engine.dialect == "ollama":
        thinking = choice["message"]["reasoning"]
        spelled = accumulate(entry["token"] for entry in entries)
        return next(number for number, text in enumerate(spelled, 1) if text.endswith(thinking))
    ids = choice.get("token_ids") or [entry["id"] for entry in entries]
    return ids.index(CLOSER) if CLOSER in ids else len(ids)


@pytest.mark.parametrize("limit", [300, 6], ids=["closed", "cut short"])
def test_the_count_equals_the_engines_own_tokens(engine, limit):
    thinking_tokens(engine, engine.question, max_tokens=1)  # Ollama's cache cannot be turned off, so fill it.
    expected = thinking_tokens(engine, engine.question, max_tokens=limit)
    with in_front_of(engine) as client:
        for stream in (False, True):
            reply = client.chat(
                f"e/{engine.model}",
                engine.question,
                stream=stream,
                **GREEDY | NO_RESERVE | {"max_tokens": limit},
            )
            assert reply.count == (expected, "token_ids" if engine.dialect == "vllm" else "stream")
            assert reply.thinking.strip()
            assert "think>" not in reply.thinking
            assert (bool(reply.answer), reply.ended) == (
                (True, "model") if limit == 300 else (False, "length")
            )


def test_two_choices_are_both_counted(engine, stream):
    with in_front_of(engine) as client:
        # vLLM refuses two choices at temperature 0. A very low one is as good.
        reply = client.chat(
            f"e/{engine.model}",
            engine.question,
            stream=stream,
            n=2,
            temperature=0.02,
            max_tokens=4,
            **NO_RESERVE,
        )
    assert (reply.count[0], reply.usage["completion_tokens"]) == (8, 8)
    assert reply.text("reasoning", 1)


@on("xllamacpp", "llama-server", "vllm", "vllm-no-parser")
def test_the_answer_after_an_empty_block_is_the_answer(engine, stream):
    with in_front_of(engine) as client:
        reply = client.chat(
            f"e/{engine.model}", "What is 25 * 4?", stream=stream, **GREEDY | {"max_tokens": 8}
        )
    assert (reply.thinking, reply.usage["completion_tokens_details"]["reasoning_tokens"]) == ("", 0)
    assert "25" in reply.answer


@on("xllamacpp", "llama-server")
@pytest.mark.parametrize("engine_splits", [True, False])
def test_split_characters_and_false_starts_of_the_closer_are_counted(engine, engine_splits, stream):
    # "🧮" takes three tokens, and token 2067 is " <".
    grammar = 'root ::= "🧮" <[2067]> <[278]> <[2067]> <[16]> <[1116]> "Yes"'
    fields = {"grammar": grammar} | ({} if engine_splits else {"reasoning_format": "none"})
    with in_front_of(engine) as client:
        reply = client.chat(f"e/{engine.model}", stream=stream, **GREEDY | fields)
    assert (reply.thinking.strip(), reply.answer.strip(), reply.count) == ("🧮 < b <", "Yes", (6, "stream"))


@pytest.mark.engines
def test_a_block_that_the_model_opens_counts_the_newline_that_the_engine_swallows(stream):
    grammar = 'root ::= <[15]> <[198]> <[81]> <[278]> <[198]> <[16]> <[1116]> "Yes"'
    template = think_model().model_opens
    with engines.llama_server("--chat-template-file", template) as engine, in_front_of(engine) as client:
        reply = client.chat(f"e/{engine.model}", stream=stream, grammar=grammar, **GREEDY)
    assert (reply.thinking, reply.answer, reply.count) == ("a b\n", "Yes", (4, "stream"))


def test_logprobs_pass_through(engine):
    with in_front_of(engine) as client:
        reply = client.chat(
            f"e/{engine.model}", engine.question, logprobs=True, **GREEDY | NO_RESERVE | {"max_tokens": 5}
        )
    assert len(reply.choices()[0]["logprobs"]["content"]) == reply.count[0] == 5
    assert reply.count[1] != "estimate"
