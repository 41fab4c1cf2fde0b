"""Run a release, and keep what it stored and what it reported to its users.

Install the release with its `postgres` extra in an environment of its own, and name the new folder:

    python -m tests.compatibility.make_fixtures format2 ENVIRONMENT/bin/thinkwire

It needs PostgreSQL and `faketime`. The release runs with its clock two years back, so that a test which
depends on the fixtures' age fails now and not later.
"""

import json
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing, contextmanager, nullcontext
from pathlib import Path

from tests.compatibility.installation import FIXTURES, KINDS, PLAIN, SIGNING, SWEEP_PORT, TOOLS, Installation
from tests.support.gateway import HELLO
from tests.support.keys import bearer
from tests.support.scripted import error, says, scripted, usage
from tests.support.services import postgres
from tests.support.settler import settler
from tests.support.waiting import eventually

RULES = {
    "ann": "",
    "boss": "--admin",
    "narrow": "--model deepseek/* --model vllm/* --max-budget 50 --thinking-as inline",
    "paced": "--rpm 1",
    "indebted": "--tpm 1",
    "spent": "--max-spend 0.00001",
    "gone": "",
    "viewer": "--admin --read-only",
    "dated": "--max-daily-spend 5 --max-monthly-spend 50 --budget 70 --no-early-stop --expires 2200-01-01",
}
PROMPTS = "prompt,expected\nWhat is 25 * 4?,100\nWhat is 6 * 7?,42\n"


def thinks(text, then=None, *, signed=False, prompt_tokens=10):
    detail = {"type": "reasoning.text", "text": text, "format": "anthropic-claude-v1", "index": 0}
    thinking = (
        {"reasoning": text, "reasoning_details": [detail | {"signature": f"Signed: {text}"}]}
        if signed
        else {"reasoning_content": text}
    )
    finish = "tool_calls" if then and "tool_calls" in then else "stop"
    return says([thinking, then or {"content": "Yes"}], finish, usage(prompt_tokens, 7, 4))


def post(client, headers, path, **body):
    reply = client.send(path, body, headers)
    assert reply.status == 200, reply.body
    return reply.body


def calls(call_id):
    function = {"name": "stock", "arguments": '{"item": "tea"}'}
    return {"tool_calls": [{"id": call_id, "type": "function", "function": function}]}


def tool_loops(client, headers, upstream):
    """The histories of a client that keeps no thinking, with each way in which a turn is found again."""
    turns = {
        PLAIN: [
            ("A random id.", calls("call_7Hq2LmX9cR4tB8vN")),
            ("Ein Zähler, 计数器.", calls("call_0")),
            ("No call.", {"content": "There are 14."}),
        ],
        SIGNING: [("A signed turn.", calls("toolu_01Ab3Cd5Ef7Gh9Jk"))],
    }
    histories = {}
    for model, steps in turns.items():
        messages = histories[model] = list(HELLO)
        for text, then in steps:
            upstream.chat(thinks(text, then, signed=model == SIGNING))
            post(client, headers, "/v1/chat/completions", model=model, messages=messages, tools=TOOLS)
            results = [
                {"role": "tool", "tool_call_id": call["id"], "content": "14"}
                for call in then.get("tool_calls", [])
            ]
            messages += [{"role": "assistant"} | then, *(results or HELLO)]
    return histories


def ollama_loop(client, headers, upstream):
    """Ollama's clients send a tool call back without its id."""
    upstream.chat(thinks("No id.", calls("call_9Zx8Cv7Bn6Mk5Lj4")))
    post(client, headers, "/api/chat", model=PLAIN, messages=HELLO, tools=TOOLS, stream=False)
    call = {"function": {"name": "stock", "arguments": {"item": "tea"}}}
    return [*HELLO, {"role": "assistant", "tool_calls": [call]}, {"role": "tool", "content": "14"}]


def chain(client, headers, upstream):
    responses = []
    for turn in (1, 2, 3):
        upstream.chat(thinks(f"Thought {turn}.", {"content": f"Answer {turn}."}))
        previous = {"previous_response_id": responses[-1]["id"]} if responses else {}
        responses.append(
            post(client, headers, "/v1/responses", model=PLAIN, input=f"Question {turn}.", **previous)
        )
    items = client.send(f"/v1/responses/{responses[-1]['id']}/input_items", headers=headers).body
    return {"responses": responses, "input_items": items}


def sealed(client, headers, upstream):
    upstream.chat(thinks("Sealed.", signed=True))
    response = post(client, headers, "/v1/responses", model=SIGNING, input="Hello", store=False)
    tokens = {"encrypted_content": response["output"][0]["encrypted_content"]}
    for display in ("summarized", "omitted"):
        thinking = {"type": "enabled", "budget_tokens": 1024, "display": display}
        message = post(
            client, headers, "/v1/messages", model=SIGNING, messages=HELLO, max_tokens=2048, thinking=thinking
        )
        tokens[display] = message["content"][0]
    return tokens


def other_records(client, headers, upstream):
    traceparent = {"traceparent": f"00-{'1' * 32}-{'2' * 16}-01"}
    upstream.chat(thinks("Hm."))
    assert client.chat(PLAIN, stream=True, headers=headers | traceparent).answer == "Yes"
    assert client.chat("nowhere/model", headers=headers).status == 404
    upstream.chat(settler(lambda words: ("7", 1)))
    named = headers | {"x-request-id": "mine"}
    early = client.chat("vllm/DeepSeek-R1", reasoning={"early_stop": True}, user="eve", headers=named)
    assert early.ended == "settled"
    upstream.chat(lambda body: error(400, "Refused.", code="refused"))
    assert client.chat(PLAIN, headers=headers).status == 400


def use_up_limits(client, keys, upstream):
    upstream.chat(thinks("Hm."))
    for name in ("spent", "gone"):
        assert client.chat(PLAIN, headers=bearer(keys[name])).answer == "Yes"
    # At a token a minute, this is a debt of 190 years.
    upstream.chat(thinks("Hm.", prompt_tokens=10**8))
    assert client.chat(PLAIN, headers=bearer(keys["indebted"])).answer == "Yes"


@contextmanager
def database_away(installation, server):
    if server:
        server.kill()
        yield
        server.start()
    else:
        with closing(sqlite3.connect(installation.home / "thinkwire.sqlite3")) as database:
            database.execute("BEGIN IMMEDIATE")
            yield


def leave_a_backlog(installation, server, headers, upstream):
    upstream.chat(thinks("In the backlog.", signed=True))
    with ExitStack() as outage, installation.serving() as client:
        time.sleep(5)  # Health does not show that every worker has connected.
        outage.enter_context(database_away(installation, server))
        for model in (PLAIN, SIGNING):
            assert client.chat(model, headers=headers).answer == "Yes"
    assert installation.backlog()


def dump(url):
    """Without the lines that depend on the version of PostgreSQL."""
    text = subprocess.check_output(["pg_dump", "--no-owner", "--no-privileges", url], text=True)
    noise = ("--", "\\restrict", "\\unrestrict", "SET transaction_timeout")
    return "".join(f"{line}\n" for line in text.splitlines() if line and not line.startswith(noise))


def make(installation, server, upstream, target):
    keys = {}
    if installation.kind != "keyless":
        for name, rules in RULES.items():
            keys[name] = installation.manage("keys", "create", name, *rules.split()).strip()
    headers = bearer(keys["ann"]) if keys else {}
    with installation.serving() as client:
        told = {"keys": keys} | {
            step.__name__: step(client, headers, upstream)
            for step in (tool_loops, ollama_loop, chain, sealed)
        }
        other_records(client, headers, upstream)
        if keys:
            use_up_limits(client, keys, upstream)
    if keys:
        installation.manage("keys", "revoke", "gone")
        installation.manage("keys", "edit", "dated", "--rpm=600")
        keys["ann before"] = keys["ann"]
        keys["ann"] = installation.manage("keys", "rotate", "ann", "--grace=2200-01-01").strip()
    else:
        (installation.folder / "prompts.csv").write_text(PROMPTS)
        upstream.chat(thinks("Hm.", {"content": "It is 100."}))
        with installation.serving(SWEEP_PORT):
            told["sweep"] = installation.sweep()
        target.mkdir(parents=True)
        for name in ("prompts.csv", "results.jsonl"):
            shutil.copy(installation.folder / name, target)
    leave_a_backlog(installation, server, headers, upstream)

    shutil.copytree(installation.home, target / "home")
    if server:
        (target / "database.sql").write_text(dump(server.url), "utf-8")
    with installation.serving() as client:
        eventually(lambda: not installation.backlog())
        told["reports"] = installation.reports(client, bearer(keys["boss"]) if keys else {})
        told["explained"] = client.send("/v1/requests/mine", None, headers).body
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in told.items())
    (target / "told.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def main(name, program):
    library = subprocess.check_output(["faketime", "-f", "+0", "printenv", "LD_PRELOAD"], text=True).strip()
    command = ["env", f"LD_PRELOAD={library}", "FAKETIME=-2y", Path(program).absolute()]
    shutil.rmtree(FIXTURES / name, ignore_errors=True)
    for kind in KINDS:
        with (
            tempfile.TemporaryDirectory() as folder,
            scripted() as upstream,
            postgres() if kind == "postgres" else nullcontext() as server,
        ):
            make(
                Installation(kind, command, Path(folder), upstream.url, server and server.url),
                server,
                upstream,
                FIXTURES / name / kind,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
