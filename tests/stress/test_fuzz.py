"""Fuzzes the parsers through a gateway, so that whatever they let past is also put to use."""

import json
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.stress import wires
from benchmarks.stress.client import PATHS, Ask
from benchmarks.stress.faults import OUR_FAILURE
from benchmarks.stress.script import APIS, MODEL
from benchmarks.stress.upstream import places
from tests.stress.samples import REQUESTS, SCRIPT, streamed_reply, whole_reply
from tests.support.gateway import gateway
from tests.support.scripted import DONE, chunk, event
from thinkwire.upstreams.http.sse import SseDecoder

_SAMPLES = [REQUESTS, [whole_reply(wire) for wire in APIS], [streamed_reply(wire) for wire in APIS]]
# The protocols' own words reach branches that random text never does.
_WORDS = {word for holder, key in places(_SAMPLES) for word in (key, holder[key]) if type(word) is str}
texts = st.sampled_from(sorted(_WORDS)) | st.text(max_size=5)
leaves = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | texts
values = st.recursive(
    leaves,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)


@st.composite
def changed(draw, sample):
    """The sample with up to three of its values replaced or removed."""
    copy = json.loads(json.dumps(sample))
    for _ in range(draw(st.integers(1, 3))):
        spots = list(places(copy))
        if spots:
            holder, key = spots[draw(st.integers(0, len(spots) - 1))]
            if draw(st.integers(0, 3)):
                holder[key] = draw(values)
            else:
                del holder[key]
    return copy


def as_sent(wire, reply):
    return reply if isinstance(reply, dict) else [*map(event, reply), wires.CLOSING[wire]]


@pytest.fixture
def client(upstream):
    dialects = {"chat": "vllm", "messages": "messages", "responses": "responses"}
    with gateway({wire: {"url": upstream.url, "dialect": dialects[wire]} for wire in APIS}) as client:
        yield client


def post(client, api, body):
    connection = client.connect()
    try:
        connection.request("POST", PATHS[api], json.dumps(body), {"Content-Type": "application/json"})
        response = connection.getresponse()
        text = response.read().decode()
    finally:
        connection.close()
    assert OUR_FAILURE not in text
    return response.status, text


@pytest.mark.parametrize("api", APIS)
def test_a_changed_request_is_served_or_refused_as_the_clients_fault(client, upstream, api):
    for wire in APIS:
        upstream.routes[PATHS[wire]] = lambda body, wire=wire: as_sent(
            wire, streamed_reply(wire) if body.get("stream") else whole_reply(wire)
        )
    assert post(client, api, REQUESTS[api] | {"model": f"chat/{MODEL}"})[0] == 200

    @given(changed(REQUESTS[api]), st.sampled_from(APIS), st.booleans())
    def check(body, wire, stream):
        status, text = post(client, api, body | {"model": f"{wire}/{MODEL}", "stream": stream})
        # The scripted reply is the same whatever tool or schema the request asks for.
        assert status in (200, 400) or "could not be corrected" in text

    check()


@pytest.mark.parametrize("wire", APIS)
def test_a_changed_reply_is_passed_on_or_reported_as_the_upstreams_fault(client, upstream, wire):
    @given(changed(whole_reply(wire)) | changed(streamed_reply(wire)), st.sampled_from(APIS))
    def check(reply, api):
        upstream.routes[PATHS[wire]] = as_sent(wire, reply)
        assert post(client, api, Ask(SCRIPT, api, wire, isinstance(reply, list)).body())[0] in (200, 502)

    check()


@pytest.mark.parametrize("wire", APIS)
def test_invalid_utf8_in_the_name_of_a_texts_field_is_an_error(client, upstream, wire):
    field = {"chat": b'"content"', "messages": b'"text"', "responses": b'"delta"'}[wire]
    writes = as_sent(wire, streamed_reply(wire))
    at = next(at for at, write in enumerate(writes) if b"answer1" in write)
    writes[at] = writes[at].replace(field, field[:-1] + b'\xff"')
    upstream.routes[PATHS[wire]] = writes
    assert "upstream_invalid_reply" in post(client, "chat", Ask(SCRIPT, "chat", wire).body())[1]


@pytest.mark.parametrize("wire", ["messages", "responses"])
def test_a_part_whose_type_is_no_string_is_an_error(client, upstream, wire):
    for at in range(len(list(places(whole_reply(wire))))):
        reply = json.loads(json.dumps(whole_reply(wire)))
        holder, key = list(places(reply))[at]
        if key == "type" and holder is not reply:
            holder[key] = 7
            upstream.routes[PATHS[wire]] = reply
            assert post(client, "chat", Ask(SCRIPT, "chat", wire, stream=False).body())[0] == 502


def test_text_after_a_finish_reason_is_an_error_and_leaks_no_thinking(client, upstream):
    upstream.chat(
        [chunk({"content": "<think>Hm"}, finish="stop"), chunk({"content": "m.</think>Four."}), DONE]
    )
    reply = client.chat(f"chat/{MODEL}", stream=True)
    assert (reply.thinking, reply.answer, reply.error["code"]) == ("Hm", "", "upstream_invalid_reply")


lines = st.text(st.characters(codec="utf-8", exclude_characters="\r\n"), min_size=1, max_size=8)


@given(st.lists(st.lists(lines, min_size=1, max_size=3)), st.sampled_from(["\n", "\r", "\r\n"]), st.data())
def test_sse_gives_back_the_events_that_were_written_however_they_are_cut(events, end, data):
    written = "".join(f": hi{end}" + "".join(f"data: {line}{end}" for line in one) + end for one in events)
    stream, decoder = written.encode(), SseDecoder(2**20)
    cuts = [0, *sorted(data.draw(st.lists(st.integers(0, len(stream))))), len(stream)]
    read = [one for start, stop in pairwise(cuts) for one in decoder.feed(stream[start:stop])]
    assert [bytes(one).decode() for one in read] == ["\n".join(one) for one in events]
