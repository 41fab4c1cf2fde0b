"""The Responses API over a WebSocket."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from openai.types.responses import ResponsesServerEvent
from pydantic import TypeAdapter
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from tests.support.gateway import gateway
from tests.support.keys import keys, new_key
from tests.support.records import ledger
from tests.support.responses import gist, respond
from tests.support.scripted import DONE, HANG, RESET, chunk, error, says
from tests.support.waiting import eventually

ENDINGS = ("response.completed", "response.incomplete", "response.failed", "error")
_EVENT = TypeAdapter(ResponsesServerEvent)


@pytest.fixture(autouse=True)
def answering(upstream):
    upstream.chat(says([{"reasoning": "Hm."}, {"content": "Yes."}]))


def socket_to(client, headers=None, path="/v1/responses", **options):
    return connect(client.url.replace("http", "ws") + path, additional_headers=headers, proxy=None, **options)


def create(socket, input="Hello", **fields):
    event = {"type": "response.create", "model": "vllm/m", "input": input, "store": False}
    socket.send(json.dumps(event | fields))


def until(socket, *kinds):
    """The next event of one of these kinds, or else the next that ends a response."""
    while True:
        _EVENT.validate_python(event := json.loads(socket.recv(30)), strict=True)
        if event["type"] in (kinds or ENDINGS):
            return event


def ask(socket, input="Hello", **fields):
    create(socket, input, **fields)
    event = until(socket)
    return event.get("response", event)


def refusal(event):
    return event["status"], event["error"]["code"]


def close_code(socket):
    with pytest.raises(ConnectionClosed) as closed:
        socket.recv(30)
    return closed.value.rcvd.code


def contents(body):
    return [message["content"] for message in body["messages"]]


def held_reply(upstream):
    rest = threading.Event()
    upstream.chat([chunk({"content": "a"}), rest, chunk({"content": "b"}, finish="stop"), DONE])
    return rest


def test_the_sdk_gets_the_events_of_http_and_continues_without_storage(through, upstream):
    client = through(responses={"store": False})
    over_http = [event["type"] for event in respond(client, stream=True).chunks]
    with client.sdk() as sdk, sdk.responses.connect() as connection:
        previous = None
        for question in ("One", "Two", "Three"):
            connection.response.create(model="vllm/m", input=question, previous_response_id=previous)
            events = [connection.recv() for _ in over_http]
            assert [event.type for event in events] == over_http
            previous = events[-1].response.id

    assert contents(upstream.sent[-1]) == ["One", "Yes.", "Two", "Yes.", "Three"]
    eventually(lambda: ledger("api, outcome, stream") == [("responses", "ok", 1)] * 4)


def test_an_unstored_response_is_known_only_to_its_connection(through):
    client = through()
    with socket_to(client) as first, socket_to(client) as second:
        previous = {"previous_response_id": ask(first)["id"]}
        assert refusal(ask(second, **previous)) == (400, "previous_response_not_found")
        assert respond(client, **previous).status == 400
        assert ask(second)["status"] == ask(first, **previous)["status"] == "completed"


def test_a_chain_is_stored_only_up_to_its_first_unstored_response(through, upstream):
    client = through()
    with socket_to(client) as socket:
        previous = ask(socket, "One", store=True)["id"]
        previous = ask(socket, "Two", previous_response_id=previous)["id"]
        last = ask(socket, "Three", previous_response_id=previous, store=True)
        ask(socket, "Four", previous_response_id=last["id"])

    assert contents(upstream.sent[-1])[::2] == ["One", "Two", "Three", "Four"]
    assert (last["store"], last["thinkwire"]["headers"]) == (False, {"thinkwire-ignored": "store"})
    assert client.send(f"/v1/responses/{last['id']}").status == 404


@pytest.mark.parametrize("cause", ["lost call", "refusal", "broken stream"])
def test_a_failed_continuation_has_one_ending_and_forgets_its_response(through, upstream, cause):
    with socket_to(through()) as socket:
        previous = {"previous_response_id": ask(socket)["id"]}
        upstream.chat(error(400, "No.") if cause == "refusal" else [chunk({"content": "a"}), 0.05, RESET])
        lost = [{"type": "function_call_output", "call_id": "c", "output": "14"}]
        failed = ask(socket, lost if cause == "lost call" else "Again", **previous)

        assert failed["status"] == ("failed" if cause == "broken stream" else 400)
        assert failed["error"]["code"]
        assert refusal(ask(socket, **previous)) == (400, "previous_response_not_found")


@pytest.mark.parametrize("input", [[], "Rules"])
def test_a_warm_up_calls_no_model_and_can_be_continued(through, upstream, input):
    with socket_to(through()) as socket:
        warm = ask(socket, input, generate=False)
        assert (warm["status"], warm["output"], upstream.sent) == ("completed", [], [])
        ask(socket, previous_response_id=warm["id"])

    assert contents(upstream.sent[0]) == ["Rules\n\nHello" if input else "Hello"]


def test_what_headers_would_report_is_in_the_response(through):
    with socket_to(through()) as socket:
        report = ask(socket, max_tool_calls=1)["thinkwire"]["headers"]
    assert report == {"thinkwire-ignored": "max_tool_calls"}


def test_a_lane_is_served_in_order_and_beside_other_lanes(through, upstream):
    rest = held_reply(upstream)
    with socket_to(through()) as socket:
        create(socket, "One", stream_id="slow")
        until(socket, "response.output_text.delta")
        upstream.chat(says([{"content": "Yes."}]))
        create(socket, "Two", stream_id="slow")
        create(socket, "Three", stream_id='"quick"')
        endings = [until(socket)]
        rest.set()
        endings += [until(socket), until(socket)]

    assert [event["stream_id"] for event in endings] == ['"quick"', "slow", "slow"]
    assert [contents(body) for body in upstream.sent] == [["One"], ["Three"], ["Two"]]


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("{", "invalid_json"),
        ("[]", "invalid_json"),
        (b"\xff", "invalid_json"),
        ('{"type": "response.create", "x": ' + "[" * 100_000, "invalid_json"),
        ('{"type": "response.steer"}', "invalid_value"),
        ('{"type": "response.create", "input": "Hello"}', "invalid_value"),
    ],
    ids=["cut", "list", "binary", "deep", "type", "model"],
)
def test_a_bad_message_gets_an_error_and_the_connection_goes_on(through, message, code):
    with socket_to(through()) as socket:
        socket.send(message)
        assert refusal(until(socket)) == (400, code)
        assert gist(ask(socket)) == [("reasoning", "Hm."), ("message", "Yes.")]


def test_the_size_limit_holds_for_a_message_and_for_what_is_remembered(through):
    with socket_to(through(limits={"body_bytes": 4000})) as socket:
        previous = ask(socket, "x" * 2500)["id"]
        previous = ask(socket, "x" * 2500, previous_response_id=previous)["id"]
        assert refusal(ask(socket, previous_response_id=previous)) == (400, "previous_response_not_found")
        create(socket, "x" * 4000)
        assert close_code(socket) == 1009


def test_a_client_that_leaves_cancels_its_call_and_those_that_wait(through, upstream, monkeypatch):
    monkeypatch.setattr("thinkwire.server.websocket.MAX_OPEN", 2)
    upstream.chat([chunk({"content": "a"}), HANG])
    with socket_to(through()) as socket:
        create(socket)
        until(socket, "response.output_text.delta")
        create(socket)
        assert refusal(ask(socket)) == (429, "rate_limit_exceeded")

    assert upstream.left.wait(30)
    eventually(lambda: ledger("outcome") == [("cancelled",)])
    assert len(upstream.sent) == 1


def test_a_slow_reader_pauses_its_upstream_and_loses_nothing(through, upstream):
    written = []

    def flood(body):
        while True:
            written.append(f"{len(written):x<131072}")
            yield chunk({"content": written[-1]})

    def is_paused():
        before = len(written)
        return before and not upstream.left.wait(0.2) and len(written) == before

    upstream.chat(flood)
    with socket_to(through(), max_queue=1, max_size=None, close_timeout=0) as socket:
        create(socket)
        eventually(is_paused)
        text, paused_at = "", len(written)
        while len(text) <= paused_at * 131072:
            text += until(socket, "response.output_text.delta")["delta"]

    assert "".join(written).startswith(text)


def test_a_silent_model_is_covered_by_pings_and_by_no_http_deadline(through, upstream, monkeypatch):
    monkeypatch.setattr("thinkwire.server.stream.PING_SECONDS", 0.1)
    rest = held_reply(upstream)
    with socket_to(through(limits={"idle_seconds": 0.1, "header_seconds": 1})) as socket:
        create(socket)
        deltas = [until(socket, "response.output_text.delta")["delta"] for _ in range(5)]
        rest.set()
        assert deltas == ["a", "", "", "", ""]
        assert until(socket)["type"] == "response.completed"


def test_an_old_connection_is_told_to_reconnect(through, monkeypatch):
    monkeypatch.setattr("thinkwire.server.websocket.MAX_SECONDS", 0)
    with socket_to(through()) as socket:
        assert refusal(until(socket)) == (400, "websocket_connection_limit_reached")
        assert close_code(socket) == 1000


@pytest.mark.parametrize("ends", [True, False], ids=["in time", "too late"])
def test_a_shutdown_closes_an_idle_connection_and_drains_a_busy_one(upstream, ends):
    rest = held_reply(upstream)
    with ExitStack() as running, ThreadPoolExecutor(1) as thread:
        limits = {"drain_seconds": 30 if ends else 0.1}
        client = running.enter_context(gateway({"vllm": upstream.url}, limits=limits))
        with socket_to(client) as idle, socket_to(client) as busy:
            create(busy)
            until(busy, "response.output_text.delta")
            stopped = thread.submit(running.close)
            assert close_code(idle) == 1012
            if ends:
                assert refusal(ask(busy)) == (503, "shutting_down")
                rest.set()
            assert until(busy)["type"] == ("response.completed" if ends else "response.failed")
            assert close_code(busy) == 1012
        stopped.result(30)

    assert ledger("outcome, error") == [("ok", "") if ends else ("error", "shutting_down")]


def handshake_refusal(client, headers=None, **options):
    with pytest.raises(InvalidStatus) as refused, socket_to(client, headers, **options):
        pass
    response = refused.value.response
    return response.status_code, json.loads(response.body)["error"]["code"]


def test_without_keys_other_pages_hosts_and_proxies_are_refused_at_the_handshake(through):
    client = through(allowed_origins=["https://ours.example"])
    assert handshake_refusal(client, origin="https://theirs.example") == (403, "origin_not_allowed")
    assert handshake_refusal(client, {"X-Forwarded-For": "192.0.2.1"}) == (403, "not_local")
    assert handshake_refusal(client, path="/v1/nothing") == (404, "unknown_route")
    upgrade = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13"}
    rebound = upgrade | {"Sec-WebSocket-Key": "A" * 22 + "==", "Host": "theirs.example"}
    assert client.send("/v1/responses", headers=rebound).error["code"] == "host_not_allowed"
    with socket_to(client, origin="https://ours.example") as socket:
        assert ask(socket)["status"] == "completed"


def test_a_key_is_checked_at_the_handshake_and_with_its_limits_at_each_response(through):
    alice = new_key("alice", "--rpm", 2, "--model", "vllm/m")
    client = through()
    assert handshake_refusal(client) == (401, "invalid_api_key")
    with socket_to(client, alice) as socket:
        assert ask(socket)["status"] == "completed"
        assert refusal(ask(socket, model="vllm/other", generate=False)) == (403, "model_not_allowed")
        limited = ask(socket)
        assert refusal(limited) == (429, "rate_limit_exceeded")
        assert int(limited["headers"]["retry-after"]) > 0
        keys("revoke", "alice")
        eventually(lambda: refusal(ask(socket)) == (401, "key_revoked"))

    eventually(lambda: ledger("key, status")[:3] == [("alice", 200), ("alice", 403), ("alice", 429)])
