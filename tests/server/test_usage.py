import json
from contextlib import closing
from datetime import UTC, datetime

import pytest

from tests.support.gateway import HELLO, gateway
from tests.support.records import ledger
from tests.support.scripted import HANG, chunk, error, says, usage
from thinkwire.cli.main import main
from thinkwire.core.home import home

THINKS = says([{"reasoning": "Hm."}, {"content": "Yes"}], counts=usage(10, 700, 400))


def test_the_route_sums_what_clients_were_told(upstream, through, stream):
    upstream.chat(THINKS)
    with gateway({"x": upstream.url}, price={"input": 1e6, "output": 2e6}) as client:
        client.chat("x/m", stream=stream)
    ((started,),) = ledger("time")
    who = {"model": "x/m", "key": "", "requests": 1}
    tokens = {"prompt_tokens": 10, "reasoning_tokens": 400, "answer_tokens": 300}
    day = datetime.fromtimestamp(started, UTC).date().isoformat()
    body = through().send("/v1/usage?days=2").body
    total, (group,) = body.pop("total"), body.pop("groups")
    assert group == total | {"model": "x/m"}
    assert total.items() >= (tokens | {"requests": 1, "replies": 1, "repairs": [], "cost": 1410}).items()
    assert body.pop("since") <= day
    assert body == {
        "days": 2,
        "filters": {"models": ["x/m"], "keys": [""]},
        "advice": [],
        "rows": [who | tokens | {"day": day, "errors": 0, "cost": 1410, "thinking_cost": 800}],
        "key": None,
        "all_keys": True,
        "blocked": [],
        "outcomes": [who | {"outcome": "ok", "status": 200, "error": "", "unpriced": 0}],
        "endings": [who | {"ended": "model"}],
        "lengths": [who | {"up_to": 512}],
        "early_stops": [],
    }


def test_a_key_sees_only_its_own_usage_and_an_admin_sees_all(upstream, through, capsys):
    upstream.chat(THINKS)
    headers = {}
    for name, flags in {"ann": [], "bo": [], "boss": ["--admin"]}.items():
        assert main(["keys", "create", name, *flags]) == 0
        headers[name] = {"Authorization": f"Bearer {capsys.readouterr().out.strip()}"}
    with gateway({"x": upstream.url}) as client:
        for name in ("ann", "bo"):
            client.chat("x/m", headers=headers[name])
    client, parts = through(), ("rows", "outcomes", "endings", "lengths")
    for name, seen in {"ann": ["ann"], "boss": ["ann", "bo"]}.items():
        body = client.send("/v1/usage", headers=headers[name]).body
        assert [[row["key"] for row in body[part]] for part in parts] == [seen] * 4
        assert (body["key"], body["all_keys"]) == (name, name == "boss")
        assert (body["filters"]["keys"], body["total"]["requests"]) == (seen, len(seen))
    queries = [("boss", "key=bo"), ("boss", "model=x/m"), ("boss", "model=%00"), ("ann", "key=ann")]
    totals = [
        client.send(f"/v1/usage?{query}", headers=headers[name]).body["total"] for name, query in queries
    ]
    assert [total["requests"] for total in totals] == [1, 2, 0, 1]
    assert client.send("/v1/usage?key=bo", headers=headers["ann"]).status == 403
    assert client.send("/v1/usage").status == 401


def test_each_repair_is_charged_with_the_calls_that_it_made(upstream, through, stream):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    cached = usage(100, 4) | {"prompt_tokens_details": {"cached_tokens": 80}}
    scripts = [
        says([{"content": '{"m": 1}'}], counts=usage(90, 5)),
        says([{"content": '{"n": 1}'}], counts=cached),
        says([{"content": '```json\n{"n": 1}\n```'}], counts=usage(10, 9)),
        says([{"reasoning": "Hm."}], counts=usage(10, 2, 2)),
        says([{"content": "Four"}], "length", counts=usage(20, 1)),
    ]
    upstream.chat(lambda body: scripts.pop(0)(body))
    price = {"input": 1e6, "output": 2e6, "cached_input": 0}
    with gateway({"vllm": upstream.url}, price=price, reasoning_parser="qwen3") as client:
        wanted = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema, "strict": True}}
        for fields in ({"response_format": wanted}, {"response_format": wanted}, {}):
            assert client.chat("vllm/m", stream=stream, **fields).status == 200
    total = through().send("/v1/usage").body["total"]
    assert sorted(tuple(one.values()) for one in total["repairs"]) == [
        ("code_fence", 1, 0, None),
        ("schema", 1, 104, 20 + 8),
        ("unfinished_thinking", 1, 21, 20 + 2),
    ]
    figures = [
        total[name] for name in ("repaired", "truncated", "repair_tokens", "repair_cost", "cached_share")
    ]
    assert figures == [3, 1, 125, 50, 80 / 230]


def test_failed_and_cancelled_requests_have_records(upstream):
    with gateway({"x": upstream.url}) as client:
        upstream.chat(lambda body: error(429, "Later."))
        client.chat("x/m\0")
        upstream.chat([chunk({"reasoning": "Hm."}), HANG])
        with closing(client.connect()) as connection:
            body = json.dumps({"model": "x/m", "messages": HELLO, "stream": True})
            connection.request("POST", "/v1/chat/completions", body, {"Content-Type": "application/json"})
            connection.getresponse().close()
        assert upstream.left.wait(30)
    assert ledger("model, outcome, status") == [("x/m\ufffd", "error", 429), ("x/m", "cancelled", 499)]


@pytest.mark.parametrize("keep", [False, True])
def test_text_is_kept_only_when_asked_for(upstream, keep, capsys):
    upstream.chat(THINKS)
    with gateway({"x": upstream.url}, keep_text=keep) as client:
        client.chat("x/m", "A private question")
    assert b"A private question" not in (home() / "thinkwire.sqlite3").read_bytes()
    assert main(["explain", "last"]) == 0
    assert ("A private question" in capsys.readouterr().out) == keep


@pytest.mark.parametrize("days", ["0", "-1", "x", "", "3661", "1.5"])
def test_a_wrong_number_of_days_is_refused(through, days):
    reply = through().send(f"/v1/usage?days={days}")
    assert (reply.status, reply.error["param"]) == (400, "days")
