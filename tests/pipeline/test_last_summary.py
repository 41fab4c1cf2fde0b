"""Claude Code's last try at a summary is made to fit. Any other overflow reaches the client."""

import json

import pytest

from tests.support.gateway import gateway
from tests.support.scripted import error, says, usage

DROPPED = "[earlier conversation truncated for compaction retry]"
WINDOW = 4000


def history(first, result):
    calls = [{"type": "tool_use", "id": name, "name": "Read", "input": {}} for name in ("a", "b")]
    results = [
        {"type": "tool_result", "tool_use_id": "a", "content": result},
        {"type": "tool_result", "tool_use_id": "b", "content": "A short one."},
    ]
    return [
        {"role": "user", "content": first},
        {"role": "assistant", "content": calls},
        {"role": "user", "content": [*results, {"type": "text", "text": "Write a summary."}]},
    ]


@pytest.fixture(params=["{} tokens > 4000 maximum", "no sizes"])
def ask(upstream, request):
    def engine(body):
        if (size := len(json.dumps(body["messages"])) // 4) > WINDOW:
            return error(400, f"prompt is too long: {request.param.format(size)}")
        return says([{"content": "A summary."}], counts=usage(size, 3))(body)

    upstream.chat(engine)
    with gateway({"up": upstream.url}) as client:
        yield lambda messages, **headers: client.send(
            "/v1/messages", {"model": "up/m", "max_tokens": 99, "messages": messages}, headers
        )


def results(body):
    return [one["content"] for one in body["messages"] if one["role"] == "tool"]


def test_long_results_are_cut_until_it_fits(ask, upstream):
    reply = ask(history(DROPPED, "word " * 10_000))
    long, short = results(upstream.sent[-1])

    assert reply.status == 200
    assert "tool_results=shortened" in reply.headers["thinkwire-adapted"]
    assert long.startswith("word " * 1000) and long.count("did not fit in the context") == 1
    assert short == "A short one."


def test_results_that_fit_are_whole(ask, upstream):
    assert ask(history(DROPPED, "word " * 1000)).status == 200
    assert results(upstream.sent[0])[0] == "word " * 1000


@pytest.mark.parametrize(
    ("first", "result", "headers"),
    [
        ("Read both.", f"{DROPPED} " * 1000, {}),
        (f"What does {DROPPED} mean?", "word " * 10_000, {}),
        (DROPPED + " word" * 10_000, "Little to cut.", {}),
        (DROPPED, "word " * 10_000, {"thinkwire-repair": "off"}),
    ],
    ids=["in a result", "quoted", "nothing to cut", "repairs off"],
)
def test_otherwise_the_client_is_told(ask, upstream, first, result, headers):
    assert "prompt is too long" in ask(history(first, result), **headers).error["message"]
    assert len(upstream.sent) == 1
