"""The ways to go on from a response, and who may."""

import os
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest

from tests.support import schemas
from tests.support.providers import ANSWER, STEPS
from tests.support.providers.deepseek import DeepSeek
from tests.support.responses import gist, respond
from tests.support.scripted import says

TOOLS = [{"type": "function", "name": "stock"}]
ALICE, BOB = ({"Authorization": f"Bearer {name}"} for name in ("alice", "bob"))


@pytest.fixture
def client(through, upstream):
    upstream.chat(says([{"reasoning": "Secret."}, {"content": "Yes."}]))
    return through()


def chain(client, length):
    ids = [None]
    for step in range(length):
        reply = respond(client, input=f"Q{step}", instructions=f"I{step}", previous_response_id=ids[-1])
        ids.append(reply.body["id"])
    return ids[1:]


def only_sealed(item):
    return item | {"content": []} if item["type"] == "reasoning" else item


@pytest.mark.parametrize("way", ["previous", "sealed", "text", "reference"])
def test_thinking_goes_back_through_a_tool_loop(through, upstream, stream, way):
    upstream.chat(provider := DeepSeek())
    client = through("deepseek", carry={"store": False})
    items, fields = [{"role": "user", "content": "How many?"}], {"store": way != "sealed"}
    for _ in range(STEPS + 1):
        response = respond(
            client, "deepseek/deepseek-v4-pro", items, stream=stream, tools=TOOLS, **fields
        ).body
        output = response["output"]
        if way == "previous":
            items, fields = [], {"previous_response_id": response["id"]}
        elif way == "reference":
            items += [{"type": "item_reference", "id": item["id"]} for item in output]
        else:
            items += map(only_sealed, output) if way == "sealed" else output
        items.append({"type": "function_call_output", "call_id": output[-1].get("call_id"), "output": "14"})

    assert gist(response)[-1] == ("message", ANSWER)
    assert [turn["thinking"] for turn in provider.got[-1]] == ["real"] * STEPS


def test_a_chain_has_every_turn_but_only_the_last_instructions(client, upstream):
    chain(client, 3)
    texts = [message["content"] for message in upstream.sent[-1]["messages"]]
    assert texts == ["I2", "Q0", "Yes.", "Q1", "Yes.", "Q2"]


def test_a_record_holds_only_its_own_turn(client):
    chain(client, 8)
    with closing(sqlite3.connect(Path(os.environ["THINKWIRE_HOME"], "responses.sqlite3"))) as db:
        sizes = [size for (size,) in db.execute("SELECT length(value) FROM cache_entries ORDER BY rowid")]
    # Every other turn names only the one before it, so those records are alike in size.
    assert max(sizes[1::2]) - min(sizes[1::2]) < 20


def test_one_keys_responses_do_not_evict_anothers(through, upstream):
    upstream.chat(says([{"content": "Yes."}]))
    client = through(responses={"max_megabytes": 1})
    small = respond(client, headers=ALICE).body["id"]
    large = [respond(client, headers=BOB, input="x" * 300_000).body["id"] for _ in range(4)]
    assert client.send(f"/v1/responses/{small}", headers=ALICE).status == 200
    assert [client.send(f"/v1/responses/{one}", headers=BOB).status for one in large] == [404, 200, 200, 200]


@pytest.mark.parametrize("size", [1_045_000, 1_200_000])
def test_a_response_that_does_not_fit_says_so_and_evicts_nothing(through, upstream, stream, size, caplog):
    upstream.chat(says([{"content": "Yes."}]))
    client = through(responses={"max_megabytes": 1})
    earlier = [(key, respond(client, headers=key, input="x" * 5000).body["id"]) for key in (ALICE, BOB)]
    response = respond(client, headers=BOB, input="x" * size, stream=stream).body
    assert (response["status"], response["store"]) == ("completed", False)
    assert "max_megabytes" in caplog.text
    assert [client.send(f"/v1/responses/{one}", headers=key).status for key, one in earlier] == [200, 200]


def test_a_response_that_cannot_be_written_says_so(client, stream):
    Path(os.environ["THINKWIRE_HOME"], "responses.sqlite3").mkdir(parents=True)
    assert respond(client, stream=stream).body["store"] is False


def test_a_response_is_retrieved_until_it_is_deleted(client, stream):
    response = respond(client, stream=stream).body
    path = f"/v1/responses/{response['id']}"

    assert client.send(path).body == response
    assert client.send(path, method="DELETE").body["deleted"] is True
    assert client.send(path).status == 404


def test_input_items_are_listed_page_by_page(client):
    last = chain(client, 2)[-1]
    with client.sdk(key="unused") as sdk:
        first = sdk.responses.create(model="vllm/m", input="Q0")
        second = sdk.responses.create(model="vllm/m", input="Q1", previous_response_id=first.id)
        items = list(sdk.responses.input_items.list(second.id, limit=1, order="asc"))
    assert [item.content[0].text for item in items] == ["Q0", "Secret.", "Yes.", "Q1"]

    listed = client.send(f"/v1/responses/{last}/input_items").body
    schemas.validate_published(listed, "ResponseItemList", "THINKWIRE_TEST_OPENAPI")
    assert listed["data"][0]["content"] == [{"type": "input_text", "text": "Q1"}]
    for name in ("limit", "order", "after"):
        assert client.send(f"/v1/responses/{last}/input_items?{name}=0").error["param"] == name


def test_a_chain_with_a_deleted_link_is_refused(client):
    first, _, last = chain(client, 3)
    client.send(f"/v1/responses/{first}", method="DELETE")
    reply = respond(client, previous_response_id=last)
    assert (reply.status, reply.error["code"]) == (400, "previous_response_not_found")
    assert first in reply.error["message"]


def test_an_item_is_referred_to_only_once(client):
    reference = {"type": "item_reference", "id": respond(client).body["output"][0]["id"]}
    assert respond(client, input=[reference, reference]).error["param"] == "input[1].id"


def test_a_response_expires(through, upstream):
    upstream.chat(says([{"content": "Yes."}]))
    client = through(responses={"max_days": 1e-7})
    (stored,) = chain(client, 1)
    time.sleep(0.02)
    assert respond(client, previous_response_id=stored).error["code"] == "previous_response_not_found"


@pytest.mark.parametrize(("asked", "allowed"), [(False, True), (True, False)])
def test_what_is_not_stored_says_so_and_is_sealed_instead(through, upstream, asked, allowed):
    upstream.chat(says([{"reasoning": "Hm."}, {"content": "Yes."}]))
    client = through(responses={"store": allowed})
    response = respond(client, store=asked).body

    assert response["store"] is False
    assert response["output"][0]["encrypted_content"]
    assert client.send(f"/v1/responses/{response['id']}").status == 404


def test_one_key_reaches_nothing_of_anothers(client, upstream):
    response = respond(client, headers=ALICE, include=["reasoning.encrypted_content"]).body
    path, output = f"/v1/responses/{response['id']}", response["output"]

    for other in (BOB, None):
        assert client.send(path, headers=other).status == 404
        assert client.send(f"{path}/input_items", headers=other).status == 404
        assert client.send(path, headers=other, method="DELETE").status == 404
        assert respond(client, headers=other, previous_response_id=response["id"]).status == 400
        assert respond(client, headers=other, input=[{"id": output[0]["id"]}]).status == 400
        reply = respond(client, headers=other, input=[*output, {"role": "user", "content": "And?"}])
        assert (reply.status, reply.headers["thinkwire-adapted"]) == (200, "input.encrypted_content")
        assert "Secret." not in str(upstream.sent[-1])
    assert client.send(path, headers=ALICE).body == response
