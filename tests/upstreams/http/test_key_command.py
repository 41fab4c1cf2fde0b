"""`api_key_command`, with a real command and a server that takes only its newest token."""

import asyncio
import base64
import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.support.scripted import error, says
from thinkwire.core.errors import ApiError, ConfigError
from thinkwire.upstreams.http import key_command
from thinkwire.upstreams.http.key_command import KeyCommand

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="The commands are for sh.")


@pytest.fixture
def issuer(tmp_path):
    """`command` prints what was last given to `issue`."""
    token, runs = tmp_path / "token", tmp_path / "runs"
    token.write_text("first-token\n")
    return SimpleNamespace(
        command=f"echo >> {runs}; cat {token}",
        issue=token.write_text,
        current=lambda: token.read_text().strip(),
        runs=lambda: len(runs.read_text()),
    )


@pytest.fixture
def client(upstream, through, issuer):
    def guarded(script):
        def check(body):
            sent = upstream.headers[-1]["Authorization"]
            return (
                script(body) if sent == f"Bearer {issuer.current()}" else error(401, f"{sent} has expired.")
            )

        return check

    upstream.chat(guarded(says([{"content": "Yes"}])))
    upstream.routes["/v1/embeddings"] = guarded(lambda body: {"data": []})
    return through("azure", {"api_key_command": issuer.command})


def test_requests_share_one_run_and_a_401_brings_one_more(client, upstream, issuer, stream):
    def ask(_):
        return client.chat("azure/gpt-4o", stream=stream).answer

    with ThreadPoolExecutor(4) as pool:
        assert (set(pool.map(ask, range(4))), issuer.runs()) == ({"Yes"}, 1)
        issuer.issue("second-token")
        assert (set(pool.map(ask, range(4))), issuer.runs()) == ({"Yes"}, 2)
    issuer.issue("third-token")
    assert client.send("/v1/embeddings", {"model": "azure/e", "input": "Hi"}).status == 200
    assert not any("api-key" in headers for headers in upstream.headers)


def test_a_token_that_stays_refused_is_hidden_and_not_fetched_for_every_request(client, upstream, issuer):
    upstream.chat(lambda body: error(401, f"Bad token {issuer.current()}."))
    replies = [client.chat("azure/gpt-4o") for _ in range(3)]
    assert {(one.status, one.error["message"]) for one in replies} == {(401, "Bad token [secret].")}
    assert (issuer.runs(), len(upstream.sent)) == (2, 3)


def test_a_key_goes_in_the_dialects_own_header(upstream, through):
    upstream.routes["/v1/messages"] = error(400, "No.")
    through("anthropic", {"api_key_command": ["echo", "the-key"]}).chat("anthropic/claude-opus-5")
    assert (upstream.headers[0]["x-api-key"], "Authorization" in upstream.headers[0]) == ("the-key", False)


def test_a_key_beside_a_command_is_refused(through):
    with pytest.raises(ConfigError, match="both `api_key` and `api_key_command`"):
        through("azure", {"api_key": "a", "api_key_command": "true"})


@pytest.mark.parametrize(
    ("command", "problem", "logged"),
    [
        ("echo Please log in. >&2; exit 3", "ended with status 3", "Please log in."),
        ("echo Your token:; echo a-secret", "must print the key", ""),
        ("true", "must print the key", ""),
        (("no-such-program",), "cannot be run", "no-such-program"),
        (("sleep", "5"), "did not end", ""),
    ],
)
async def test_a_command_that_fails_says_how(monkeypatch, caplog, command, problem, logged):
    monkeypatch.setattr(key_command, "_TIMEOUT_SECONDS", 0.05 if "sleep" in command else 30)
    monkeypatch.setattr(key_command.log, "handlers", [caplog.handler])
    with pytest.raises(ApiError, match=problem) as raised:
        await KeyCommand("cloud", command, print).key()
    assert (raised.value.status, logged in caplog.text) == (502, True)
    assert "a-secret" not in caplog.text + raised.value.message


@pytest.mark.parametrize(("is_jwt", "life"), [(True, 3600), (False, 600)])
async def test_a_token_is_renewed_before_it_expires_with_no_request_waiting(
    monkeypatch, issuer, is_jwt, life
):
    start = time.time()
    claims = base64.urlsafe_b64encode(json.dumps({"exp": start + life}).encode()).decode().rstrip("=")
    issuer.issue(first := f"e30.{claims}.c2ln" if is_jwt else "ya29.opaque")
    keys = KeyCommand("cloud", issuer.command, lambda key: None)

    async def key_after(seconds):
        monkeypatch.setattr(key_command, "time", SimpleNamespace(time=lambda: start + seconds))
        key = await keys.key()
        await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()})
        return key

    assert (await key_after(0), await key_after(life - 310), issuer.runs()) == (first, first, 1)
    issuer.issue("")  # The issuer is down, and the old token serves while it lasts.
    assert (await key_after(life - 290), await key_after(life - 289), issuer.runs()) == (first, first, 2)
    issuer.issue("second-token")
    assert (await key_after(life - 280), await key_after(life - 279)) == (first, "second-token")
