"""The ledger has every token of every call that a request took."""

import pytest

from tests.support.fake_vllm import Tokens
from tests.support.gateway import HELLO
from tests.support.scripted import DONE, HANG, RESET, chunk, error, says, usage, usage_chunk
from tests.support.thinker import PROMPT, is_second_call, thinker

QWEN = "vllm/Qwen3-8B"
MILLION = 1_000_000


def hangs_up(times):
    """Each of so many tries breaks after 200 tokens. The next has 13."""
    tokens, tries = Tokens(), []

    def script(body):
        tries.append(body)
        breaks = len(tries) <= times
        yield chunk({"role": "assistant"}, top={"prompt_token_ids": [7] * PROMPT})
        for number in range(200 if breaks else 12):
            yield chunk({"reasoning": f" {number}"}, token_ids=tokens.ids([f" {number}"]))
        if breaks:
            yield from (0.05, RESET)
        yield chunk({"content": "4"}, "stop", token_ids=tokens.ids(["4"]))
        yield from (usage_chunk(usage(PROMPT, 13)), DONE)

    return script


@pytest.mark.parametrize(("breaks", "status", "tokens"), [(2, 200, 413), (3, 502, 600)])
def test_tries_that_broke_are_billed(upstream, through, breaks, status, tokens):
    upstream.chat(hangs_up(breaks))
    gateway = through(limits={"retries": 2}, price={"input": MILLION, "output": MILLION})
    reply = gateway.chat(QWEN, max_tokens=4000)
    assert reply.status == status
    row = gateway.record_of(reply)
    assert (row["billed_prompt_tokens"], row["billed_completion_tokens"]) == (3 * PROMPT, tokens)
    assert row["cost"] == 3 * PROMPT + tokens


def test_a_try_before_a_fallback_is_billed_at_its_own_price(upstream, through):
    upstream.chat(hangs_up(1))
    first = {"fallbacks": ["vllm/Qwen3-4B"], "price": {"output": 10 * MILLION}}
    gateway = through(models={"Qwen3-8B": first, "Qwen3-4B": {"price": {"output": MILLION}}})
    reply = gateway.chat(QWEN, max_tokens=4000)
    assert gateway.record_of(reply)["cost"] == 10 * 200 + 13


def test_cut_thinking_keeps_the_cached_tokens_of_its_answer(upstream, through, stream):
    thinks = thinker()
    cached = usage(50, 1) | {"prompt_tokens_details": {"cached_tokens": 48}}
    answer = [chunk({"content": "4"}, "stop"), usage_chunk(cached), DONE]
    upstream.chat(lambda body: answer if is_second_call(body) else thinks(body))
    gateway = through(price={"input": MILLION, "cached_input": 0})

    reply = gateway.chat(QWEN, stream=stream, reasoning={"max_tokens": 3})

    assert reply.usage["prompt_tokens_details"]["cached_tokens"] == reply.usage["prompt_tokens"] == PROMPT
    row = gateway.record_of(reply)
    assert (row["cached_tokens"], row["cost"]) == (48, PROMPT + 50 - 48)


def test_a_client_whose_api_needs_usage_gets_an_estimate_where_the_upstream_gives_none(upstream, through):
    upstream.chat(says([{"content": "Yes, it is."}]))
    gateway, messages = through("generic"), [{"role": "user", "content": "word " * 400}]
    counts = gateway.send("/v1/messages", {"model": "generic/m", "max_tokens": 9, "messages": messages}).body
    assert 400 < counts["usage"]["input_tokens"] < 600
    assert counts["usage"]["output_tokens"] == 3
    assert gateway.chat("generic/m").usage is None


def thinks_for(count, *then):
    """In one write, so that the gateway has read it all once the client has had any."""
    first = chunk({"role": "assistant"}, top={"prompt_token_ids": [7] * PROMPT})
    thinking = (chunk({"reasoning": f" {number}"}, token_ids=[9]) for number in range(count))
    return [b"".join([first, *thinking]), *then]


def test_thinking_that_the_reserve_holds_is_billed_when_the_client_leaves(upstream, through):
    upstream.chat(thinks_for(90, HANG))
    gateway = through()
    with gateway.streaming(model=QWEN, messages=HELLO, max_tokens=100) as response:
        response.readline()
    assert gateway.record_of(response)["billed_completion_tokens"] == 90


def test_discarded_thinking_is_billed_when_the_call_for_the_answer_fails(upstream, through):
    runs_out = thinks_for(100, chunk({}, "length"), usage_chunk(usage(PROMPT, 100)), DONE)
    upstream.chat(lambda body: error(403, "No") if is_second_call(body) else runs_out)
    gateway = through()
    row = gateway.record_of(gateway.chat(QWEN, max_tokens=100))
    assert (row["outcome"], row["billed_completion_tokens"]) == ("error", 100)


def test_the_prompt_of_a_call_that_was_given_up_is_billed(upstream, through):
    """The continuation thinks again and is closed before its usage comes. Asking again gives the answer."""
    thinks = thinker()
    first = chunk({"role": "assistant"}, top={"prompt_token_ids": [7] * 30})
    thinks_again = [first, chunk({"content": "<think>" + "Hm. " * 99}, token_ids=[9]), HANG]
    upstream.chat(lambda body: thinks_again if body["messages"][-1]["role"] == "assistant" else thinks(body))
    gateway = through()
    reply = gateway.chat(QWEN, reasoning={"max_tokens": 3})
    assert (reply.answer, gateway.record_of(reply)["billed_prompt_tokens"]) == ("It is 4", PROMPT + 30 + 50)
