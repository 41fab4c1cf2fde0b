import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, nullcontext
from urllib.parse import quote

import pytest
from aiohttp import web

from tests.support.gateway import HELLO, gateway, serving
from tests.support.keys import bearer, keys, new_key
from tests.support.records import ledger
from tests.support.scripted import DONE, chunk, completion, error, event, says, scripted, usage, usage_chunk
from tests.support.thinker import thinker
from tests.support.waiting import eventually
from thinkwire.core.errors import ThinkwireError
from thinkwire.embedded.progress import Progress
from thinkwire.embedded.state import EngineHandle, State
from thinkwire.server import app
from thinkwire.server import run as server
from thinkwire.server.auth import keyring
from thinkwire.server.routes.table import RouteTable
from thinkwire.server.services import Route

M = "vllm/DeepSeek-R1"
ANYTHING = {"model": M, "messages": HELLO, "input": "Hello", "prompt": "Hello", "max_tokens": 100}
PRIVATE = "Ann's private thought"


@pytest.fixture(autouse=True)
def answers(upstream, monkeypatch):
    monkeypatch.setattr(keyring, "_REFRESH_SECONDS", 0.05)
    upstream.lists("DeepSeek-R1", "other")
    upstream.chat(says([{"reasoning": PRIVATE}, {"content": "Hi"}], counts=usage(30, 10)))


@pytest.fixture
def table(monkeypatch):
    """Every route of the gateway, once one has started."""
    routes = []

    def noted(services):
        routes[:] = (made := RouteTable(services)).all
        return made

    monkeypatch.setattr(app, "RouteTable", noted)
    return routes


def call(client, route, headers, name="x"):
    method = "POST" if route.method == "*" else route.method
    with closing(client.connect()) as connection:
        fields = {"model": M, "input": "Hello"} if route.api == "responses" else ANYTHING
        body = json.dumps(fields) if method == "POST" else None
        connection.request(method, re.sub(r"\{.*?\}", name, route.path), body, headers)
        response = connection.getresponse()
        return response.status, response.read()


def statuses(client, key, count):
    return [client.chat(M, headers=key).status for _ in range(count)]


def test_the_first_key_works_at_once_and_revoking_it_does_not_reopen_the_gateway(through):
    client = through()
    assert statuses(client, {}, 1) == [200]
    key = new_key("ann", "--rpm=1")
    assert statuses(client, key, 2) + statuses(client, {}, 1) == [200, 429, 401]
    keys("revoke", "ann")
    eventually(lambda: statuses(client, key, 1) == [401])
    assert statuses(client, {}, 1) + statuses(through(), {}, 1) == [401, 401]


def test_every_route_needs_a_key_unless_it_is_public(upstream, through, table):
    ann, boss, client = new_key("ann"), new_key("boss", "--admin"), through()
    for route in table:
        if route.access == "anyone":
            assert route.method in ("GET", "OPTIONS")
            assert route.path in ("/v1/health", "/v1/ready") or not route.path.startswith(("/v1", "/metrics"))
            continue
        for wrong in ({}, bearer("tw-wrong"), bearer("é"), {"x-api-key": "wrong"} | ann):
            assert call(client, route, wrong)[0] == 401, route.path
        if route.access == "admin":
            assert call(client, route, ann)[0] == 403
            assert call(client, route, boss)[0] in ((200, 400, 404) if "keys" in route.path else (200,))
    assert upstream.sent == []


def test_a_refusal_does_not_wait_for_the_body(through):
    new_key("ann")
    with closing(through().connect()) as connection:
        connection.request("POST", "/v1/messages", None, {"Content-Length": "1000000"})
        response = connection.getresponse()
        assert (response.status, json.load(response)["error"]["type"]) == (401, "authentication_error")


def test_a_key_that_is_revoked_before_the_body_comes_is_refused(upstream, through):
    ann, client, body = new_key("ann"), through(), json.dumps(ANYTHING).encode()
    with client.connected() as connection:
        connection.request("POST", "/v1/chat/completions", None, ann | {"Content-Length": str(len(body))})
        assert client.send("/v1/models", headers=ann).status == 200
        keys("revoke", "ann")
        eventually(lambda: client.send("/v1/models", headers=ann).status == 401)
        connection.send(body)
        assert (connection.getresponse().status, upstream.sent) == (401, [])


def test_no_route_shows_or_changes_what_is_another_keys(upstream, through, table):
    ann, bob, client = new_key("ann-the-owner"), new_key("bob"), through()
    stored = client.send("/v1/responses", {"model": M, "input": "Hello"}, ann).body
    assert PRIVATE in json.dumps(stored)
    upstream.chat(thinker())
    with ThreadPoolExecutor() as pool:
        running = pool.submit(
            client.chat, M, headers=ann | {"x-request-id": "job"}, thinking_token_budget=20000
        )
        eventually(lambda: len(upstream.sent) == 2)
        upstream.chat(says([{"content": "Hi"}]))
        # The key that admits a request is its owner, whatever else it carries.
        both = {"x-api-key": bob["Authorization"].split()[1]} | ann
        try:
            for route in table:
                for name in (stored["id"], "job"):
                    for headers in (bob, both):
                        status, body = call(client, route, headers, name)
                        assert not re.search(b"private thought|ann-the-owner", body), route.path
                        assert "{id}" not in route.path or status == 404, route.path
        finally:
            stopped = client.send("/v1/thinking/job/stop", {}, ann)
    assert (stopped.body["stopped"], running.result().ended) == (True, "request")
    as_anthropic = {"x-api-key": ann["Authorization"].split()[1]}
    assert client.send(f"/v1/responses/{stored['id']}", headers=as_anthropic).body == stored


@pytest.mark.parametrize("way", ["previous", "reference", "encrypted", "signature", "store"])
def test_only_its_owner_can_put_thinking_back_in_a_prompt(upstream, through, way):
    ann, bob, client = new_key("ann"), new_key("bob"), through(keep_thinking=True)
    path, ask = "/v1/responses", {"model": M, "input": HELLO, "include": ["reasoning.encrypted_content"]}
    if way == "signature":
        path = "/v1/messages"
        ask = {"model": M, "messages": HELLO, "max_tokens": 99}
        ask["thinking"] = {"type": "adaptive", "display": "omitted"}
        said = {"role": "assistant", "content": client.send(path, ask, ann).body["content"]}
        again = {"messages": [*HELLO, said, *HELLO]}
    elif way == "store":
        path, ask = "/v1/chat/completions", {"model": M, "messages": HELLO}
        client.send(path, ask, ann)
        again = {"messages": [*HELLO, {"role": "assistant", "content": "Hi"}, *HELLO]}
    else:
        first = client.send(path, ask, ann).body
        thought, answer = first["output"]
        sealed = {"type": "reasoning", "summary": [], "encrypted_content": thought["encrypted_content"]}
        again = {
            "previous": {"previous_response_id": first["id"]},
            "reference": {"input": [*HELLO, {"id": thought["id"]}, answer, *HELLO]},
            "encrypted": {"input": [*HELLO, sealed, answer, *HELLO]},
        }[way]
    assert PRIVATE not in json.dumps(again)
    client.send(path, ask | again, bob)
    assert PRIVATE not in json.dumps(upstream.sent)
    client.send(path, ask | again, ann)
    assert PRIVATE in json.dumps(upstream.sent)


def test_a_key_sees_and_uses_only_its_models(upstream, through, table):
    key = new_key("ann", "--model=vllm/oth*")
    client = through(aliases={"fast": "vllm/other", "smart": M})
    for route in table:
        if route.api or route.path.endswith("count_tokens"):
            assert call(client, route, key)[0] == 403, route.path
    names = ("smart", "DeepSeek-R1", "fast", "other")
    assert [client.chat(name, headers=key).status for name in names] == [403, 403, 200, 200]
    assert [client.send(f"/v1/models/{name}", headers=key).status for name in names] == [403, 403, 200, 200]
    assert [entry["id"] for entry in client.send("/v1/models", headers=key).body["data"]] == [
        "vllm/other",
        "fast",
    ]
    assert {body["model"] for body in upstream.sent} == {"other"}


def test_a_key_with_some_models_cannot_reach_or_learn_of_others_by_a_side_door(through):
    headers, client = new_key("ann", "--model", M), through()
    assert client.chat(M, models=["other"], headers=headers).error["param"] == "models"
    assert "other" not in client.chat("unknown", headers=headers).error["message"]


def test_a_key_has_its_own_ceiling_and_shape(upstream, through):
    upstream.chat(thinker())
    key = new_key("ann", "--max-budget=5", "--thinking-as=reasoning_content")
    client = through(closing_phrase="So:")
    assert client.send("/v1/completions", ANYTHING, key).error["code"] == "route_not_allowed"
    reply = client.chat(M, headers=key, thinking_token_budget=500)
    assert (reply.ended, reply.count[0], reply.thinking) == ("budget", 5, "")
    assert reply.text("reasoning_content").startswith(" 0 1 2 3 4")


@pytest.mark.parametrize(
    ("ceiling", "effort", "told"),
    [
        (64, "high", "reasoning_effort=64"),
        (64, "max", "reasoning_effort=64"),
        (2000, "low", "reasoning_effort=1024"),
        (0, "high", "thinking=off"),
    ],
)
def test_an_effort_is_reported_as_the_budget_that_was_applied(upstream, through, ceiling, effort, told):
    upstream.chat(thinker())
    key = new_key("ann", f"--max-budget={ceiling}")
    assert through().chat(M, headers=key, reasoning_effort=effort).headers["thinkwire-adapted"] == told


def test_requests_a_minute_are_limited_for_each_key_alone(through):
    ann, bob, client = new_key("ann", "--rpm=2"), new_key("bob", "--rpm=2"), through()
    assert statuses(client, ann, 3) + statuses(client, bob, 1) == [200, 200, 429, 200]
    refused = client.send("/v1/messages", ANYTHING, ann)
    assert (refused.error["type"], 20 < int(refused.headers["Retry-After"]) <= 30) == (
        "rate_limit_error",
        True,
    )
    assert client.send("/v1/models", headers=ann).status == 200


def test_tokens_over_the_limit_are_a_debt(through, stream):
    key, client = new_key("ann", "--tpm=60"), through()
    replies = [client.chat(M, headers=key, stream=stream) for _ in range(3)]
    assert [reply.status for reply in replies] == [200, 200, 429]
    assert 10 < int(replies[2].headers["Retry-After"]) <= 21
    assert "60 tokens a minute" in replies[2].error["message"]


def test_a_spending_limit_stops_a_key_at_once_and_on_a_new_gateway(through):
    key, priced = new_key("ann", "--max-spend=1"), {"models": {M: {"price": {"output": 50_000}}}}
    client = through(**priced)
    assert [client.chat("vllm/other", headers=key).status for _ in range(3)] == [200] * 3
    assert statuses(client, key, 3) == [200, 200, 402]
    eventually(lambda: json.loads(keys("list", "--json"))[0]["spent"] == 1)
    assert statuses(through(**priced), key, 1) == [402]


def test_a_limit_and_a_revocation_hold_across_workers(upstream):
    key = new_key("ann", "--rpm=3")
    with (
        serving("--workers=2", f"--upstream=vllm={upstream.url}") as (_, client),
        ThreadPoolExecutor(8) as pool,
    ):

        def burst():
            return list(pool.map(lambda _: client.chat(M, headers=key).status, range(40)))

        assert sorted(burst() + burst()) == [200] * 3 + [429] * 77
        keys("revoke", "ann")
        eventually(lambda: set(burst()) == {401})


def test_while_the_database_is_away_known_keys_work_and_nothing_opens(through, monkeypatch, caplog):
    async def unavailable(database):
        raise ThinkwireError("It is away.")

    ann, client = new_key("ann"), through()
    with monkeypatch.context() as patch:
        patch.setattr(keyring, "list_keys", unavailable)
        eventually(lambda: "keys cannot be read" in caplog.text)
        bob = new_key("bob")
        assert [statuses(client, key, 1) for key in (ann, bob, {})] == [[200], [503], [401]]
        assert caplog.text.count("keys cannot be read") == 1
        late = through()
        assert [statuses(late, key, 1) for key in (ann, {})] == [[503], [503]]
    eventually(lambda: statuses(client, bob, 1) == statuses(late, ann, 1) == [200])


def test_neither_side_sees_the_others_key(upstream, through, table, caplog):
    secret, key = "sk-upstream-0123456789", new_key("ann", "--admin")
    client = through(table={"api_key": secret})
    for route in table:
        upstream.routes[route.path] = lambda body: error(401, f"Wrong key {secret}", detail=secret)
    headers = key | {"x-api-key": key["Authorization"].split()[1], "Cookie": "tw-cookie"}
    for route in table:
        assert secret.encode() not in call(client, route, headers)[1], route.path
    assert {sent["Authorization"] for sent in upstream.headers} == {f"Bearer {secret}"}
    assert "tw-" not in str([upstream.headers, upstream.sent, upstream.paths])
    assert secret not in caplog.text and headers["x-api-key"] not in caplog.text


SECRET = "sk-upstream/01234+56789"
ESCAPED = [
    SECRET.replace("/", r"\/"),
    SECRET.replace("+", r"\u002B"),
    SECRET.replace("/", r"\\\/"),
    quote(SECRET, ""),
]


def as_written(text, kind="application/json"):
    return lambda body: web.Response(text=text, content_type=kind)


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
@pytest.mark.parametrize(
    "reply",
    [
        lambda body: error(401, "No", code=SECRET, param=SECRET, type=SECRET),
        lambda body: {"error": {"message": SECRET}},
        lambda body: [event({"error": {"message": SECRET, "code": SECRET}})],
        lambda body: web.Response(text=SECRET),
        lambda body: web.Response(text="x" * 285 + SECRET, status=502),
        *(as_written(f'{{"error": {{"message": "No", "code": "{one}"}}}}') for one in ESCAPED),
        as_written(f'{{"detail": "{ESCAPED[0]}"}}'),
        as_written(f'data: {{"error": {{"code": "{ESCAPED[0]}"}}}}\n\n', "text/event-stream"),
        as_written(f"data: Wrong key {SECRET}\n\n", "text/event-stream"),
    ],
)
def test_an_upstreams_key_is_hidden_in_any_kind_of_error(upstream, path, reply):
    upstream.routes[path] = reply
    with (
        gateway({"vllm": {"url": upstream.url, "api_key": SECRET}}) as client,
        client.connected() as connection,
    ):
        connection.request("POST", path, json.dumps(ANYTHING))
        assert b"sk-upstream" not in connection.getresponse().read()
    assert "sk-upstream" not in str(ledger("*"))


def test_a_forwarded_stream_counts_although_its_client_asks_for_no_usage(upstream, through):
    def script(body):
        counted = body.get("stream_options", {}).get("include_usage")
        return [chunk(finish="stop"), *([usage_chunk(usage(30, 10))] if counted else []), DONE]

    upstream.routes["/v1/completions"] = script
    key, client = new_key("ann", "--tpm=5"), through()
    replies = [client.send("/v1/completions", ANYTHING | {"stream": True}, key) for _ in range(2)]
    assert ([reply.status for reply in replies], len(replies[0].chunks)) == ([200, 429], 1)


def test_no_request_chooses_where_the_gateway_connects(upstream, through, tmp_path):
    client = through(without_keys=True)
    upstream.chat(completion({"content": "Hi"}))
    with scripted() as elsewhere:
        url = elsewhere.url
        picture = [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": f"{url}/a.png"}}]}]
        fields = dict.fromkeys(("base_url", "api_base", "url", "tokenizer", "upstream"), url)
        headers = {"X-Forwarded-Host": url.split("/")[2], "Host": url.split("/")[2]}
        for name in (
            url,
            f"vllm/{url}",
            "vllm/../../admin",
            f"vllm/@{url[7:]}",
            f"vllm/{tmp_path}",
            "org/repo",
        ):
            served = 200 if name.startswith("vllm/") else 404
            assert client.chat(name, picture, headers=headers, **fields).status == served
            assert client.send(f"/v1/models/{name}").status == 404
        assert client.send(f"{url}/chat/completions", {"model": M, "messages": HELLO}).status == 200
        assert elsewhere.paths == []
    assert [path for path in upstream.paths if "admin" in path or "127.0.0.1" in path] == []


@pytest.mark.parametrize(
    ("kind", "field"), [("image_url", "url"), ("input_audio", "data"), ("input_video", "url")]
)
def test_the_embedded_engine_is_given_data_but_no_link(upstream, monkeypatch, tmp_path, kind, field):
    def status(source):
        content = [{"type": kind, kind: {field: source}}]
        return client.chat("default", [{"role": "user", "content": content}]).status

    engine = EngineHandle(str(tmp_path / "state.json"), ("other",))
    engine.write(State(Progress("ready"), "its-own-key", "other", url=upstream.url))
    monkeypatch.setattr(server, "embedded_engine", lambda settings: nullcontext(engine))
    with gateway() as client:
        assert [status(link) for link in (f"{upstream.url}/a", "file://a", "httpd.example/a")] == [400] * 3
        assert upstream.sent == []
        assert [status(data) for data in ("data:image/png;base64,aGk=", "aGk=")] == [200] * 2


@pytest.mark.parametrize("name", ["vllm", "other"])
def test_a_ceiling_holds_on_a_server_that_ignores_off(upstream, through, name):
    upstream.chat(lambda body: thinker()(body if len(upstream.sent) > 1 else {"messages": HELLO}))
    key = new_key("ann", "--max-budget=3")
    reply = through(name, closing_phrase="").chat(f"{name}/Qwen3-8B", headers=key, reasoning_effort="none")
    assert (reply.thinking, reply.answer) == (" 0 1 2", "It is 4")


@pytest.mark.parametrize("path", ["/v1/chat/completions", "/v1/completions"])
def test_a_prompt_is_charged_although_no_usage_came(upstream, through, path):
    upstream.routes[path] = [chunk({"reasoning": "hm"}), chunk({"content": "Hi"}, "stop"), DONE]
    key, client, text = new_key("ann", "--tpm=1000"), through("other"), "word " * 5000
    body = {
        "model": "other/m",
        "stream": True,
        "messages": [{"role": "user", "content": text}],
        "prompt": text,
    }
    assert [client.send(path, body, key).status for _ in range(2)] == [200, 429]


@pytest.mark.parametrize(
    ("path", "result", "written"),
    [
        ("/v1/completions", {"choices": [{"text": "four" * 30}, {"text": "four" * 20}]}, 50),
        ("/v1/embeddings", {"data": [{"embedding": [0.5] * 100}]}, 0),
    ],
)
def test_a_whole_forwarded_reply_is_charged_although_no_usage_came(upstream, through, path, result, written):
    upstream.routes[path] = result
    key, client = new_key("ann", "--tpm=1000"), through("other")
    body = {"model": "other/m", "prompt" if written else "input": "word " * 5000}
    assert [client.send(path, body, key).status for _ in range(2)] == [200, 429]
    eventually(lambda: ledger("completion_tokens, count")[:1] == [(written, "estimate")])


def test_strangers_are_counted_and_leave_no_rows(through):
    ann, gone = new_key("ann", "--admin", "--rpm=1"), new_key("gone", "--expires=0s")
    client = through()
    assert [statuses(client, key, 2) for key in ({}, gone, ann)] == [[401, 401], [401, 401], [200, 429]]
    eventually(lambda: ledger("status")[-1:] == [(429,)])
    assert ledger("key, status") == [("ann", 200), ("ann", 429)]
    assert b'status="401"} 4.0' in call(client, Route("GET", "/metrics", None), ann)[1]
