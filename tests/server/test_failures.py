"""Why a request failed: what its caller is told, and what the ledger keeps."""

import json
from urllib.request import Request, urlopen

import pytest
from aiohttp import web

from tests.support.gateway import HELLO, gateway
from tests.support.keys import new_key, printed
from tests.support.records import ledger
from tests.support.scripted import chunk, error, event, says
from thinkwire.cli.main import main

NOTE = "This comes from the upstream 'vllm', and is not about your key for this gateway."
APIS = {
    "/v1/chat/completions": {"messages": HELLO},
    "/v1/responses": {"input": "Hello"},
    "/v1/messages": {"messages": HELLO, "max_tokens": 99},
    "/api/chat": {"messages": HELLO, "stream": False},
}


def error_of(reply):
    """Ollama's error is a string, with any other fields beside it."""
    return reply.body | {"message": said} if isinstance(said := reply.body["error"], str) else said


@pytest.mark.parametrize("status", [401, 429])
def test_every_api_says_whose_key_or_limit_it_is(upstream, through, status):
    body = {"error": {"message": "No.", "code": "invalid_api_key"}}
    upstream.chat(lambda _: web.json_response(body, status=status, headers={"Retry-After": "70"}))
    key, client = new_key("ann", f"--rpm={len(APIS)}"), through()
    for path, fields in APIS.items():
        reply = client.send(path, {"model": "vllm/m"} | fields, key)
        assert (reply.status, reply.headers["Retry-After"]) == (status, "70")
        assert error_of(reply).items() >= {"message": "No.", "upstream": "vllm", "note": NOTE}.items()
    for path, fields in APIS.items():
        own = client.send(path, {"model": "vllm/m"} | fields, key if status == 429 else None)
        assert own.status == status
        assert b"upstream" not in own.raw


def test_an_error_inside_a_stream_says_so_too(upstream, through):
    upstream.chat([chunk({"content": "Yes"}), 0.05, event({"error": {"message": "No.", "code": 429}})])
    client = through()
    for path, fields in APIS.items():
        body = json.dumps({"model": "vllm/m"} | fields | {"stream": True}).encode()
        with urlopen(Request(client.url + path, body, {"Content-Type": "application/json"})) as reply:
            assert NOTE.encode() in reply.read()


def test_the_message_is_kept_bounded_without_secrets_and_for_its_own_key(upstream):
    ann, boss = new_key("ann"), new_key("boss", "--admin")
    secrets = ["hunter2hunter2", next(iter(ann.values())).split()[-1], "sk-proj-0123456789abcdef", "me:pw"]
    said = "Bad: {} {} {} https://{}@db/ in task-management-system. ".format(*secrets)
    upstream.chat(lambda body: error(400, said + "x" * 100_000))
    with gateway({"vllm": {"url": upstream.url, "api_key": secrets[0]}}) as client:
        path = "/v1/requests/" + client.chat("vllm/m", headers=ann).headers["x-request-id"]
        own, admins = (client.send(path, None, key).body for key in (ann, boss))
        assert b"Bad" not in client.send("/v1/requests", None, ann).raw
    cleaned = "Bad: [secret] [secret] [secret] https://[secret]@db/ in task-management-system. xxx"
    assert (own["message"][: len(cleaned)], len(own["message"]), own["withheld"]) == (cleaned, 2000, None)
    assert (admins["status"], admins["message"], admins["withheld"]) == (400, None, "not_yours")
    assert json.loads(printed("explain", "last", "--json"))["message"] == own["message"]


def test_the_message_tells_a_key_no_more_than_its_error_did(upstream, through):
    upstream.lists("small", "hidden")
    key, client = new_key("ann", "--model=vllm/small"), through()
    reply = client.chat("other", headers=key)
    found = client.send(f"/v1/requests/{reply.headers['x-request-id']}", None, key).body
    assert (found["message"], found["failure"]) == (reply.error["message"], "")
    assert "hidden" not in found["message"]


def test_no_message_is_kept_where_no_responses_are(upstream):
    upstream.chat(lambda body: error(400, "Private"))
    with gateway({"vllm": upstream.url}, responses={"store": False}) as client:
        client.chat("vllm/m")
    assert ledger("failure, message") == [("fatal", None)]


def test_the_commands_filter_and_explain_the_last(upstream, capsys):
    too_long = "This model's maximum context length is 8 tokens.\n\x1b[31m"
    with gateway({"vllm": upstream.url}) as client:
        for script in (lambda body: error(400, too_long), says([{"content": "Ye"}], "length")):
            upstream.chat(script)
            client.chat("vllm/m")
    head, cut, failed = printed("requests").splitlines()
    assert " length " in cut and "(upstream: context_overflow)" in failed
    assert printed("requests", "--outcome=length", "--since=1h").split() == f"{head} {cut}".split()
    assert printed("requests", "--until=1h") == "The ledger has no such requests.\n"
    assert main(["requests", "--limit=1", "--json"]) == 0
    out, err = capsys.readouterr()
    assert f"--after {json.loads(out)[0]['id']}" in err

    assert cut.split()[1] in printed("explain", "last")
    assert "maximum context length is 8 tokens.\\n\\u001b" in printed("explain", "last", "--outcome=error")
    for words, problem in [(["last", "--key=bo"], "no such request"), (["req_1", "--key=bo"], "Filters go")]:
        assert main(["explain", *words]) == 1
        assert problem in capsys.readouterr().err
