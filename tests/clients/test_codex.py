"""The real Codex, set up as the manual says, against a provider that requires its thinking back."""

import json
import re
import tomllib
from dataclasses import replace

import pytest

from tests.support.client_programs import from_npm
from tests.support.gateway import gateway
from tests.support.providers import thought
from tests.support.providers.deepseek import DeepSeek
from tests.support.records import ledger
from tests.support.scripted import says, usage
from tests.support.setup_page import PAGE, version

pytestmark = pytest.mark.clients


class Worker(DeepSeek):
    """Makes the given calls in turn, and then answers with the last one's result."""

    def __init__(self, *calls):
        super().__init__()
        self.calls = calls

    def streamed(self, turn, body):
        results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        if len(results) == len(self.calls):
            return super().streamed(replace(turn, call=None, answer=f"Found: {results[-1]}"), body)
        name, arguments = self.calls[len(results)]
        assert name in [tool["function"]["name"] for tool in body["tools"]]
        call = turn.call | {"function": {"name": name, "arguments": json.dumps(arguments)}}
        return super().streamed(replace(turn, call=call), body)


def run_codex(upstream, folder, *flags, catalogue=False):
    section = PAGE.partition("\n### Codex\n")[2].partition("\n### ")[0]
    ours, theirs = re.findall(r"```toml\n(.*?)```", section, re.DOTALL)
    codex = from_npm({"@openai/codex": version("Codex")})
    config = tomllib.loads(ours)
    config["upstreams"]["deepseek"]["url"] = upstream.url
    if catalogue:
        config["context_window"] = 20_000
        theirs = (
            re.sub("model_context_window.*", "", theirs) + re.search("`(model_catalog_url.*?)`", section)[1]
        )
    # With no store, the thinking can only come back through Codex.
    with gateway(**config, carry={"store": False}) as client:
        files = {".codex/config.toml": theirs.replace("http://127.0.0.1:8321", client.url)}
        command = ("codex", "exec", "--skip-git-repo-check", *flags, "Count the hinges.")
        if catalogue:
            listed = json.loads(codex.run("codex", "debug", "models", files=files))["models"]
            assert {one["slug"]: one["context_window"] for one in listed}["thinker"] == 20_000
        return codex.run(*command, files=files, cwd=folder, timeout=60)


def assert_thinking_came_back(worker, upstream):
    assert [turn["thinking"] for turn in worker.got[-1]] == ["real"] * 3
    assert upstream.sent[-1]["messages"][-2]["reasoning_content"] == thought(2)
    assert len(upstream.sent) == 4


def test_with_the_catalogue_it_knows_the_window_and_has_instructions_and_tools(upstream, tmp_path):
    (tmp_path / "stock.txt").write_text("14 hinges")
    worker = Worker(
        ("apply_patch", {"input": "*** Begin Patch\n*** Add File: count.txt\n+14\n*** End Patch\n"}),
        ("goals__get_goal", {}),
        ("exec_command", {"cmd": "cat stock.txt"}),
    )
    upstream.chat(worker)
    answer = run_codex(upstream, tmp_path, "--sandbox", "workspace-write", catalogue=True)

    assert "14 hinges" in answer
    assert (tmp_path / "count.txt").read_text() == "14\n"
    assert "*** Begin Patch" in upstream.sent[0]["messages"][0]["content"]
    assert_thinking_came_back(worker, upstream)


def test_under_a_name_that_it_knows_it_searches_for_tools_and_patches(upstream, tmp_path):
    patch = "*** Begin Patch\n*** Add File: count.txt\n+14\n*** End Patch\n"
    worker = Worker(
        ("tool_search", {"query": "get goal"}),
        ("goals__get_goal", {}),
        ("apply_patch", {"input": patch}),
    )
    upstream.chat(worker)
    run_codex(upstream, tmp_path, "-m", "gpt-5.5", "--sandbox", "workspace-write")

    assert (tmp_path / "count.txt").read_text() == "14\n"
    assert_thinking_came_back(worker, upstream)


def test_over_a_websocket_it_warms_up_continues_and_compacts_remotely(upstream, tmp_path):
    def call(command, prompt_tokens):
        function = {"name": "exec_command", "arguments": json.dumps({"cmd": command})}
        calls = [{"index": 0, "id": f"call_{command}", "type": "function", "function": function}]
        return says(
            [{"reasoning_content": "Hm."}, {"tool_calls": calls}], "tool_calls", usage(prompt_tokens, 9)
        )

    answers = (says([{"content": text}], counts=usage(9, 9)) for text in ("There were 14.", "14 hinges."))
    replies = iter([call("pwd", 9), call("ls", 60_000), *answers])
    upstream.chat(lambda body: next(replies)(body))
    # Codex asks the server to compact only under a provider's name that it knows.
    provider = {"supports_websockets": "true", "name": '"azure"', "stream_max_retries": 0}
    flags = [f"--config=model_providers.thinkwire.{key}={value}" for key, value in provider.items()]
    answer = run_codex(upstream, tmp_path, *flags, "--config=model_auto_compact_token_limit=50000")

    assert "14 hinges." in answer
    _, continued, compacting, last = (body["messages"] for body in upstream.sent)
    assert continued[-2]["reasoning_content"] == "Hm."
    assert "<transcript>" in compacting[0]["content"]
    assert "There were 14." in last[-1]["content"]
    assert "Count the hinges." in last[-1]["content"]
    # Only a WebSocket has a warm-up, which is a request with no tokens.
    assert ledger("outcome, completion_tokens") == [("ok", 0), *[("ok", 9)] * 4]


def test_pings_keep_it_from_giving_up_on_a_slow_patch(upstream, tmp_path, monkeypatch):
    monkeypatch.setattr("thinkwire.server.stream.PING_SECONDS", 0.1)
    worker = Worker(
        ("apply_patch", {"input": "*** Begin Patch\n*** Add File: count.txt\n+14\n*** End Patch\n"})
    )

    def halting(body):
        writes = worker(body)
        if len(upstream.sent) > 1:
            return writes
        call = next(at for at, write in enumerate(writes) if b"apply_patch" in write)
        return [1.5, *writes[: call + 1], 1.5, *writes[call + 1 :]]

    upstream.chat(halting)
    impatient = ("-c", "model_providers.thinkwire.stream_idle_timeout_ms=1000")
    run_codex(upstream, tmp_path, "-m", "gpt-5.5", "--sandbox", "workspace-write", *impatient)

    assert (tmp_path / "count.txt").read_text() == "14\n"
    assert len(upstream.sent) == 2
