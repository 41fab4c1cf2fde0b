"""Repairs reach a client of any API, are told everywhere, and can be switched off."""

import pytest

from tests.support.gateway import HELLO, gateway
from tests.support.metrics import total
from tests.support.records import ledger
from tests.support.scripted import chunk, error, says, usage
from tests.support.thinker import thinker

QWEN = "vllm/Qwen3-8B"
ROUTES = {
    "/v1/chat/completions": {"messages": HELLO, "stream_options": {"include_usage": True}},
    "/v1/messages": {"messages": HELLO, "max_tokens": 9000, "thinking": {"type": "adaptive"}},
    "/v1/responses": {"input": "Hello"},
}
STOPS_EARLY = thinker(["Hm."], then=[chunk(finish="stop")], answer=["Four"])
TOO_HIGH = "This model's maximum context length is 4000 tokens and your request has 1000 input tokens"


@pytest.mark.parametrize("route", ROUTES)
def test_a_repair_is_named_in_the_reply(upstream, through, stream, route):
    upstream.chat(STOPS_EARLY)
    raw = through().send(route, {"model": QWEN, "stream": stream} | ROUTES[route]).raw
    assert b'"Four"' in raw
    assert b'"repaired":["unfinished_thinking"]' in raw


@pytest.mark.parametrize(("header", "settings"), [("OFF", {}), ("on", {"repair": False})])
def test_it_can_be_switched_off(upstream, through, stream, header, settings):
    upstream.chat(STOPS_EARLY)
    reply = through(**settings).chat(QWEN, stream=stream, headers={"thinkwire-repair": header})
    assert (reply.thinking, reply.answer, len(upstream.sent)) == ("Hm.", "", 1)


def test_the_header_takes_no_other_value(through):
    assert through().chat(QWEN, headers={"thinkwire-repair": "0"}).error["param"] == "thinkwire-repair"


def test_a_good_reply_takes_one_call_and_names_no_repair(upstream, through, stream):
    upstream.chat(says([{"reasoning": "Hm."}, {"content": "Four"}], counts=usage(5, 3)))
    reply = through().chat(QWEN, stream=stream, max_tokens=100)
    assert (reply.answer, len(upstream.sent), "repaired" in reply.body["thinkwire"]) == ("Four", 1, False)


def test_a_limit_that_does_not_fit_is_lowered_and_the_books_have_both_sides(upstream, stream):
    upstream.chat(lambda body: error(400, TOO_HIGH) if body["max_tokens"] > 3000 else STOPS_EARLY(body))
    with gateway({"vllm": upstream.url}) as client:
        reply = client.chat(QWEN, stream=stream, max_tokens=32000)
        assert (reply.answer, reply.headers["thinkwire-adapted"]) == ("Four", "max_tokens=2936")
        assert total(client, "repairs_total", side="request", repair="max_tokens") == 1
        assert total(client, "repairs_total", side="reply", repair="unfinished_thinking") == 1
        assert client.chat(QWEN, max_tokens=32000, headers={"thinkwire-repair": "off"}).status == 400
    assert ledger("adapted, repaired") == [("max_tokens=2936", "unfinished_thinking"), ("", "")]
