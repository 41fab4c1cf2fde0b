"""A busy worker batches thinking, and nothing but the time at which that thinking arrives is changed."""

import itertools
import json
import threading
import time
from contextlib import ExitStack

import pytest

from tests.support.every_api import APIS, ask
from tests.support.gateway import HELLO, Reply
from tests.support.scripted import DONE, HANG, RESET, chunk, usage, usage_chunk
from tests.support.settler import settler
from tests.support.thinker import PROMPT, is_second_call, thinker
from tests.support.waiting import eventually
from thinkwire.pipeline import tick
from thinkwire.pipeline.tick import BUSY_STREAMS, Tick
from thinkwire.upstreams.http.transfer import Transfer

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

R1 = "vllm/DeepSeek-R1"
OPENING = chunk({"role": "assistant"}, top={"prompt_token_ids": [7] * PROMPT})
WORDS = ["So", *(f" {number}" for number in range(59))]


def thinks(words, field="reasoning"):
    return b"".join(chunk({field: word}, token_ids=[9]) for word in words)


def answers(*words):
    return thinks(words, "content")


def ends(tokens):
    return chunk({}, "stop", token_ids=[2]) + usage_chunk(usage(PROMPT, tokens + 1)) + DONE


@pytest.fixture
def pauses(monkeypatch):
    """The transfers that have been paused for a tick, once for each time."""
    paused, pause = [], Transfer.pause

    def spy(transfer):
        if done := pause(transfer):
            paused.append(transfer)
        return done

    monkeypatch.setattr(Transfer, "pause", spy)
    return paused


@pytest.fixture
def busy(monkeypatch):
    monkeypatch.setattr(tick, "BUSY_STREAMS", 1)


@pytest.fixture
def next_tick(monkeypatch):
    """The tick comes only when the test calls this."""
    due, on_tick = [], Tick._on_tick
    monkeypatch.setattr(Tick, "_on_tick", lambda self: due.append(self))

    def fire():
        eventually(lambda: due)
        (one := due.pop())._loop.call_soon_threadsafe(on_tick, one)

    return fire


def once_paused(pauses, words, *then, field="reasoning", pace=0.005, written=None):
    """Thinks word by word until it is paused. The other words and the first of `then` follow in one write."""

    def script(body):
        if is_second_call(body):
            yield from thinker()(body)
            return
        yield OPENING
        rest = list(words)
        while rest and not pauses:
            yield from (thinks([rest.pop(0)], field), pace)
        yield thinks(rest, field) + then[0]
        if written:
            written.set()
        yield from then[1:]

    return script


def read_until(response, text):
    lines = []
    while text.encode() not in (line := response.readline()):
        assert line
        lines.append(line)
    return b"".join([*lines, line])


@pytest.mark.parametrize("interval", [0.1, 0])
def test_only_a_worker_with_many_streams_batches(upstream, through, pauses, interval):
    upstream.chat(thinker(pause=0.01))
    gateway = through(stream_interval=interval)
    with ExitStack() as stack:
        for _ in range(BUSY_STREAMS - 1):
            response = stack.enter_context(gateway.streaming(model=R1, messages=HELLO))
        read_until(response, " 10")
        assert not pauses
        response = stack.enter_context(gateway.streaming(model=R1, messages=HELLO))
        read_until(response, " 30")
        if interval:
            eventually(lambda: len(set(pauses)) == BUSY_STREAMS)
    assert bool(pauses) == bool(interval)


def test_streams_that_have_ended_do_not_make_a_worker_busy(upstream, through, pauses, monkeypatch):
    monkeypatch.setattr(tick, "BUSY_STREAMS", 2)
    gateway = through()
    for ending in (RESET, ends(5), ends(5)):
        upstream.chat(thinker(WORDS[:5], then=[ending], pause=0.005))
        gateway.chat(R1, stream=True)
    assert not pauses


def test_a_stream_too_slow_to_gain_from_a_tick_is_not_paused(upstream, through, pauses, busy):
    upstream.chat(thinker(WORDS[:5], then=[answers("4"), ends(6)], pause=0.05))
    assert through(stream_interval=0.001).chat(R1, stream=True).answer == "4"
    assert not pauses


@pytest.mark.parametrize("field", ["reasoning", "content"])
@pytest.mark.parametrize("api", APIS)
def test_a_reply_that_ends_while_paused_arrives_whole(upstream, through, pauses, busy, api, field):
    closer = ["</think>"] if field == "content" else []
    upstream.chat(once_paused(pauses, WORDS, answers(*closer, "It", " is") + ends(63), field=field))
    assert ask(through(opened=True), api, R1, stream=True) == ("".join(WORDS), "It is", [])
    assert pauses


def test_the_count_is_exact_and_each_token_keeps_its_chunk(upstream, through, pauses, busy):
    upstream.chat(once_paused(pauses, WORDS, answers("4") + ends(61)))
    reply = through().chat(R1, stream=True)
    assert [one["reasoning"] for one in reply.messages() if "reasoning" in one] == WORDS
    assert (reply.count, reply.usage["completion_tokens"], bool(pauses)) == ((60, "token_ids"), 62, True)


def test_the_answer_waits_for_one_tick_and_then_for_none(upstream, through, pauses, busy, next_tick):
    written, gates = threading.Event(), [threading.Event() for _ in range(3)]
    later = gates[0], answers("two"), gates[1], thinks([" more"]), gates[2], answers("three") + ends(64)
    upstream.chat(once_paused(pauses, WORDS, answers("one"), *later, written=written))
    with through().streaming(model=R1, messages=HELLO) as response:
        assert written.wait(30)
        next_tick()
        read_until(response, "one")
        for gate, text in zip(gates, ["two", " more", "three"], strict=True):
            gate.set()
            read_until(response, text)
    assert len(pauses) == 1


@pytest.mark.parametrize(
    ("reasoning", "ended", "words"),
    [
        ({"max_tokens": 50}, "budget", [f" w{at}" + "." * (at % 20 == 19) for at in range(60)]),
        ({"break_loops": True}, "loop", [" Wait, let me", " check that", " once more."] * 20),
    ],
)
def test_a_cut_within_a_batch_keeps_its_place_and_the_rest_is_billed(
    upstream, through, pauses, monkeypatch, reasoning, ended, words
):
    upstream.chat(thinker(words, then=[HANG], pause=0.005))
    plain = through().chat(R1, stream=True, reasoning=reasoning)
    monkeypatch.setattr(tick, "BUSY_STREAMS", 1)
    upstream.chat(once_paused(pauses, words, b"", HANG, pace=0.03))
    gateway = through(stream_interval=0.15)

    reply = gateway.chat(R1, stream=True, reasoning=reasoning)

    assert (reply.thinking, reply.usage, reply.ended) == (plain.thinking, plain.usage, ended)
    assert reply.count[0] < 50
    assert gateway.record_of(reply)["billed_completion_tokens"] == 60 + 4


def test_a_stream_is_not_paused_when_a_tick_would_take_it_past_its_budget(upstream, through, pauses, busy):
    upstream.chat(thinker())
    reply = through(stream_interval=10).chat(R1, stream=True, reasoning={"max_tokens": 20})
    assert (reply.count[0], reply.ended, pauses) == (20, "budget", [])


def test_a_stream_is_not_paused_just_before_its_deadline(upstream, through, pauses, busy):
    upstream.chat(thinker())
    reply = through(stream_interval=1).chat(R1, stream=True, reasoning={"max_seconds": 0.2})
    assert (reply.answer, reply.ended, pauses) == ("It is 4", "time", [])


def test_thinking_that_is_probed_is_not_paused(upstream, through, pauses, busy):
    upstream.chat(settler(lambda words: ("7", 1)))
    reply = through().chat(R1, stream=True, reasoning={"early_stop": True})
    assert (reply.ended, pauses) == ("settled", [])


def test_answer_now_waits_for_no_tick_and_bills_what_had_gathered(
    upstream, through, pauses, busy, next_tick, monkeypatch
):
    monkeypatch.setattr("thinkwire.pipeline.exchange._LAST_READ_SECONDS", 30)
    written = threading.Event()
    upstream.chat(once_paused(pauses, WORDS, b"", HANG, written=written))
    gateway, counted = through(closing_phrase=""), {"stream_options": {"include_usage": True}}
    with gateway.streaming(model=R1, messages=HELLO, **counted) as response:
        first = response.readline()
        assert written.wait(30)
        gateway.send(f"/v1/thinking/{json.loads(first[6:])['id']}/stop", method="POST")
        reply = Reply(response.status, response.headers, first + response.read())
    assert (reply.answer, reply.ended) == ("It is 4", "request")
    assert reply.thinking == "".join(WORDS[: reply.count[0]]) != "".join(WORDS)
    assert gateway.record_of(reply)["billed_completion_tokens"] == 60 + 4


def test_answer_now_ends_a_paused_call_that_has_gone_silent(upstream, through, pauses, busy, next_tick):
    def script(body):
        words = itertools.takewhile(lambda _: not pauses, itertools.repeat(" so"))
        return thinker(words, then=[HANG], pause=0.03)(body)

    upstream.chat(script)
    gateway = through()
    with gateway.streaming(headers={"x-request-id": "job"}, model=R1, messages=HELLO) as response:
        eventually(lambda: pauses)
        gateway.send("/v1/thinking/job/stop", method="POST")
        assert Reply(response.status, response.headers, response.read()).answer == "It is 4"


def test_a_client_that_leaves_a_paused_stream_cancels_it_and_pays_for_the_pause(
    upstream, through, pauses, busy, next_tick
):
    upstream.chat(thinker(pause=0.005))
    gateway = through()
    with gateway.streaming(model=R1, messages=HELLO) as response:
        eventually(lambda: pauses and time.monotonic() > pauses[0].paused_at + 0.1)
    assert upstream.left.wait(30)
    row = gateway.record_of(response)
    assert row["billed_completion_tokens"] >= row["completion_tokens"] + 5


@pytest.mark.parametrize(("ending", "code"), [(RESET, "upstream_cut"), (HANG, "upstream_timeout")])
def test_a_failure_during_a_pause_follows_the_thinking_before_it(
    upstream, through, pauses, busy, ending, code
):
    upstream.chat(once_paused(pauses, WORDS, b"", ending))
    reply = through(limits={"silence_seconds": 1}).chat(R1, stream=True)
    assert (reply.thinking, reply.error["code"], bool(pauses)) == ("".join(WORDS), code, True)
