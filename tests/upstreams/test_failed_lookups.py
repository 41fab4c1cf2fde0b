"""A side route that fails says nothing about a model, and never lifts a limit."""

import pytest
from aiohttp import web

from tests.support.fake_vllm import Tokens
from tests.support.gateway import gateway
from tests.support.scripted import DONE, HANG_UP, chunk, error, says
from thinkwire.upstreams.memo import Memo

FAILURES = {
    "500": lambda: error(500, "Broken"),
    "429": lambda: error(429, "Slow down"),
    "a proxy's page": lambda: web.Response(status=502, text="<html>Bad gateway</html>"),
    "no reply": lambda: HANG_UP,
}
ROUTES = ["/version", "/tokenize", "/detokenize"]


@pytest.fixture
def engine(upstream):
    """A vLLM with no parser, whose prompt opens the block. Nothing else shows that the model thinks."""

    def generate(body):
        is_answer = "prompt" in body or body["messages"][-1]["role"] == "assistant"
        texts = ["Four"] if is_answer else [*[" x"] * 30, "</think>", "Four"]
        if not body.get("stream"):
            return says([{"content": text} for text in texts])(body)
        return [*(chunk({"content": text}) for text in texts), chunk(finish="stop"), DONE]

    def tokenize(body):
        if "messages" not in body:
            return {"tokens": tokens.ids([body["prompt"]])}
        last = body["messages"][-1]
        turn = last["content"] if last["role"] == "assistant" else "<think>\n"
        return {"tokens": tokens.ids(["<|assistant|>", turn])}

    tokens = Tokens()
    tokens.serve_routes(upstream, "")
    upstream.routes["/tokenize"] = tokenize
    upstream.sent.clear()
    upstream.chat(generate)
    return upstream


def fail(upstream, path, failure, times):
    """Returns the failures that are still to come."""
    working, left = upstream.routes[path], [failure] * times
    upstream.routes[path] = lambda body: (
        left.pop()() if left else working(body) if callable(working) else working
    )
    return left


def is_capped(reply):
    return reply.answer == "Four" and reply.thinking.count(" x") == 5


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("path", ROUTES)
def test_one_failure_changes_no_reply(engine, path, failure):
    fail(engine, path, FAILURES[failure], 1)
    with gateway({"gpu": engine.url}, max_budget=5) as client:
        assert is_capped(client.chat("gpu/custom"))


@pytest.mark.parametrize("failure", FAILURES)
@pytest.mark.parametrize("path", ROUTES)
def test_a_ceiling_that_cannot_be_kept_refuses_only_while_the_failure_lasts(engine, path, failure):
    left = fail(engine, path, FAILURES[failure], 1000)
    with gateway({"gpu": engine.url}, max_budget=5) as client:
        refused = client.chat("gpu/custom")
        assert (refused.status, refused.body["error"]["code"]) == (503, "upstream_lookup_failed")
        assert not engine.sent
        left.clear()
        assert is_capped(client.chat("gpu/custom"))


def test_without_a_ceiling_the_reply_still_comes(engine):
    fail(engine, "/version", FAILURES["500"], 1000)
    with gateway({"gpu": engine.url}) as client:
        assert client.chat("gpu/custom").answer.endswith("Four")


def test_a_ceiling_holds_when_only_this_requests_prompt_cannot_be_rendered(engine):
    with gateway({"gpu": engine.url}, max_budget=5) as client:
        assert is_capped(client.chat("gpu/custom"))
        fail(engine, "/tokenize", FAILURES["500"], 1000)
        messages = [{"role": "system", "content": "Be kind."}, {"role": "user", "content": "Hi"}]
        assert is_capped(client.chat("gpu/custom", messages))


@pytest.mark.parametrize(
    "absent",
    [
        lambda body: web.Response(text="<html>Welcome</html>"),
        lambda body: web.Response(status=302, headers={"Location": "/login"}),
        lambda body: error(501, "Not implemented"),
        lambda body: error(401, "No"),
    ],
)
def test_a_route_that_does_not_exist_is_an_answer_and_is_remembered(upstream, absent):
    upstream.routes["/version"] = absent
    upstream.paths.clear()
    upstream.chat(says([{"content": "Hi"}]))
    with gateway({"gpu": upstream.url}, max_budget=5) as client:
        assert [client.chat("gpu/custom").answer for _ in range(2)] == ["Hi", "Hi"]
    assert upstream.paths.count("/version") == 1


async def test_what_was_last_known_stands_in_for_a_failed_lookup():
    memo, answers = Memo(0, is_known=lambda one: one != "failed"), iter(["failed", "old", "failed", "new"])

    async def ask():
        return next(answers)

    assert [await memo.get("key", ask) for _ in range(4)] == ["failed", "old", "old", "new"]
