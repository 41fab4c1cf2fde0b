import json
from concurrent.futures import ThreadPoolExecutor
from itertools import permutations

import pytest

from tests.support.gateway import HELLO, Reply, serving
from tests.support.scripted import DONE, HANG, chunk
from tests.support.thinker import thinker
from tests.support.waiting import eventually
from tests.support.workers import each_worker

R1 = "vllm/DeepSeek-R1"
MINE = {"Authorization": "Bearer mine"}


def stop(client, reply_id, headers=MINE):
    return client.send(f"/v1/thinking/{reply_id}/stop", method="POST", headers=headers)


def stream_and(client, act, **fields):
    """Calls `act` with the reply's id once the stream has given some text."""
    with client.connected() as connection:
        body = {
            "model": R1,
            "messages": HELLO,
            "stream": True,
            "stream_options": {"include_usage": True},
        } | fields
        connection.request("POST", "/v1/chat/completions", json.dumps(body), MINE)
        response = connection.getresponse()
        lines = [response.readline() for _ in range(6)]
        act(json.loads(lines[0][6:])["id"])
        return Reply(response.status, response.headers, b"".join(lines) + response.read())


@pytest.mark.parametrize("choices", [1, 2])
def test_only_the_owner_can_end_the_thinking(upstream, through, choices):
    upstream.chat(thinker())
    client = through()

    def act(reply_id):
        assert stop(client, reply_id, {"Authorization": "Bearer other"}).status == 404
        assert stop(client, reply_id, {}).status == 404
        assert stop(client, reply_id).body == {"id": reply_id, "object": "thinking.stop", "stopped": True}

    reply = stream_and(client, act, n=choices)
    assert [reply.text("content", index) for index in range(choices)] == ["It is 4"] * choices
    assert (reply.ended, upstream.left.wait(10)) == ("request", True)
    assert stop(client, reply.body["id"]).status == 404


def test_an_answer_that_has_begun_goes_on(upstream, through):
    upstream.chat([chunk({"reasoning": "a"}), *[chunk({"content": "b"})] * 2, 1, chunk({}, "stop"), DONE])
    client, told = through(), []
    reply = stream_and(client, lambda reply_id: told.append(stop(client, reply_id).body["stopped"]))
    assert (told, reply.answer, reply.ended) == ([False], "bb", "model")


def test_an_unstreamed_reply_is_named_by_its_request_id(upstream, through):
    upstream.chat(thinker())
    client = through()
    with ThreadPoolExecutor() as pool:
        reply = pool.submit(client.chat, R1, headers=MINE | {"x-request-id": "job-7"})
        eventually(lambda: upstream.sent)
        assert stop(client, "job-7").body["stopped"]
    assert (reply.result().answer, reply.result().ended) == ("It is 4", "request")


def test_any_worker_can_take_the_request(upstream):
    upstream.chat(thinker())
    with (
        serving("--workers=3", f"--upstream=vllm={upstream.url}") as (process, client),
        each_worker(process, client, 3) as workers,
    ):
        for serves, asked in permutations(workers, 2):

            def act(reply_id, asked=asked):
                assert stop(asked, reply_id, {"Authorization": "Bearer other"}).status == 404
                assert stop(asked, reply_id).status == 200

            assert stream_and(serves, act).ended == "request"


@pytest.mark.parametrize("fixed", ["chatcmpl-fixed", "chatcmpl-0123456789abcdef0123456789abcdef"])
def test_replies_that_the_engine_gives_one_id_are_told_apart(upstream, through, fixed):
    upstream.chat([chunk({"reasoning": "Hm"}, top={"id": fixed}), HANG])
    client = through()
    with (
        client.streaming(headers=MINE, model=R1, messages=[{"role": "user", "content": "A"}]) as first,
        client.streaming(headers=MINE, model=R1, messages=[{"role": "user", "content": "B"}]) as second,
    ):
        ids = [json.loads(one.readline()[6:])["id"] for one in (first, second)]
        upstream.chat([chunk({"content": "4"}, "stop"), DONE])
        assert ids[0] != ids[1]
        assert stop(client, ids[0]).body["stopped"]
        assert b'"content":"4"' in first.read()
        assert [body["messages"][0]["content"] for body in upstream.sent] == ["A", "B", "A"]
