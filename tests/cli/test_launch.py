"""`thinkwire launch`, with a program in place of the agent. tests/clients runs the real ones."""

import asyncio
import json
import os
import signal
import socket
import subprocess
import sys
import tomllib
from urllib.parse import urlsplit

import pytest
from aiohttp import web

from tests.support.gateway import Client, gateway
from thinkwire.cli.launch.agents import AGENTS

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the stand-in agent is a script")

AGENT = """
import json, os, signal, sys, urllib.request
print(json.dumps({"arguments": sys.argv[1:], "environment": dict(os.environ)}), flush=True)
exec(os.environ.get("THEN", ""))
"""
# It waits for Ctrl-C and for a line, and then asks the gateway.
ASKS = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
print("ready", flush=True)
signal.sigwait([signal.SIGINT])
print("interrupted", flush=True)
input()
print("status", urllib.request.urlopen(os.environ["ANTHROPIC_BASE_URL"] + "/v1/models").status, flush=True)
"""
ODD_NAME = "it's $HOME `id` é"


@pytest.fixture
def path(tmp_path):
    (folder := tmp_path / "bin").mkdir()
    for name in AGENTS:
        (folder / name).write_text(f"#!{sys.executable} -IS\n{AGENT}")
        (folder / name).chmod(0o755)
    return str(folder)


@pytest.fixture
def listing(upstream):
    sizes = {"big": 32768, "small": 8192, "silent": None, ODD_NAME: 65536, "{file:x}": 65536}
    upstream.routes["/v1/models"] = {"data": [{"id": name, "max_model_len": n} for name, n in sizes.items()]}
    return upstream


@pytest.fixture
def launch(cli, path, listing, monkeypatch):
    """Runs the command in this process, with a gateway up and no variable of the user's."""
    for name in set(os.environ) - {"THINKWIRE_HOME", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PATH", path)
    with gateway({"up": listing.url}, aliases={"coder": {"model": "big", "context_window": 30000}}) as client:
        monkeypatch.setenv("THINKWIRE_URL", client.url)
        yield lambda *argv: cli("launch", *argv)


@pytest.fixture
def seen(launch, tmp_path, monkeypatch):
    """What the agent was given."""

    def run(*argv):
        record = tmp_path / "seen.json"
        monkeypatch.setenv("THEN", f"json.dump([sys.argv[1:], dict(os.environ)], open({str(record)!r}, 'w'))")
        done = launch(*argv)
        assert done.status == 0, done.err
        return json.loads(record.read_text())

    return run


def test_claude_code_gets_the_gateway_and_none_of_the_users_providers(seen, monkeypatch):
    own = ("ANTHROPIC_API_KEY", "ANTHROPIC_CUSTOM_HEADERS", "CLAUDE_CODE_USE_BEDROCK", "ANTHROPIC_BASE_URL")
    for name in own:
        monkeypatch.setenv(name, "the user's")
    monkeypatch.setenv("EDITOR", "ed")
    arguments, environment = seen("claude", "--model", "coder", "--", "-p", "--print", "--", "a b")

    assert arguments[2:] == ["-p", "--print", "--", "a b"]
    assert "the user's" not in environment.values()
    assert environment["EDITOR"] == "ed"
    assert environment["ANTHROPIC_BASE_URL"] == os.environ["THINKWIRE_URL"]
    assert {value for name, value in environment.items() if name.endswith("_MODEL")} == {"coder"}
    assert environment["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] == "7500"


@pytest.mark.parametrize(("model", "off"), [("big", True), (ODD_NAME, False)])
def test_claude_codes_auto_mode_is_off_only_where_its_review_cannot_fit(seen, model, off):
    assert ("disableAutoMode" in "".join(seen("claude", "--model", model)[0])) == off


def test_codex_gets_toml_and_its_key_in_the_environment(seen, monkeypatch):
    monkeypatch.setenv("THINKWIRE_API_KEY", "secret")
    arguments, environment = seen("codex", "--model", ODD_NAME)
    settings = tomllib.loads("\n".join(arguments[1::2]))

    assert (settings["model"], settings["model_context_window"]) == (ODD_NAME, 65536)
    assert environment[settings["model_providers"][settings["model_provider"]]["env_key"]] == "secret"
    assert "secret" not in "".join(arguments)


def test_the_users_proxy_is_kept_for_other_machines_only(seen, monkeypatch, closed_port):
    monkeypatch.setenv("HTTP_PROXY", proxy := f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("NO_PROXY", "corp.example")
    environment = seen("codex", "--model", "big")[1]

    assert environment["HTTP_PROXY"] == proxy
    assert environment["NO_PROXY"] == environment["no_proxy"] == "corp.example,127.0.0.1,::1,localhost"


def test_opencode_gets_json(seen):
    config = json.loads(seen("opencode", "--model", ODD_NAME)[1]["OPENCODE_CONFIG_CONTENT"])

    assert config["model"] == config["small_model"] == f"thinkwire/{ODD_NAME}"
    assert config["provider"]["thinkwire"]["models"][ODD_NAME]["limit"]["context"] == 65536


@pytest.mark.parametrize(("model", "window"), [("silent", 50000), ("big", 32768)])
def test_context_gives_an_unknown_window_but_cannot_raise_a_known_one(seen, model, window):
    assert f"model_context_window={window}" in seen("codex", "--model", model, "--context", 50000)[0]


@pytest.mark.parametrize("agent", AGENTS)
def test_a_shell_runs_what_print_shows_with_the_same_result(launch, seen, monkeypatch, path, agent):
    monkeypatch.setenv("THINKWIRE_API_KEY", "secret")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "the user's secret")
    argv = "--model", ODD_NAME, "--", "it's; $(id)\n"
    arguments, environment = seen(agent, *argv)
    printed = launch(agent, "--print", *argv).out
    script = f"PATH={path}:/usr/bin:/bin; {printed}"
    given = json.loads(subprocess.check_output(["/bin/sh", "-c", script], env=os.environ))
    for name in ("PATH", "PWD", "SHLVL", "_"):
        given["environment"].pop(name, None)
        environment.pop(name, None)

    assert "secret" not in printed + launch(agent, "--json", *argv).out
    assert given == {"arguments": arguments, "environment": environment}


@pytest.mark.parametrize(("then", "status"), [("sys.exit(7)", 7), ("os.kill(os.getpid(), 9)", 137)])
def test_it_returns_the_agents_status(launch, monkeypatch, then, status):
    monkeypatch.setenv("THEN", then)
    assert launch("claude", "--model", "big").status == status


@pytest.mark.parametrize(
    ("argv", "advice"),
    [
        (["--model", "small"], "8,192 tokens, and Claude Code needs 26,000"),
        (["--model", "silent"], "Give it with --context N"),
        (["--model", "nope"], "There is: up/big, up/small"),
        ([], "Choose a model with --model"),
        (["--model", "{file:x}"], "Give the model an alias"),
        (["--upstream", "vllm", "--print"], "Start one with `thinkwire serve`"),
        (["--upstream", "vllm", "--url", "http://127.0.0.1:1"], "cannot go with --url"),
    ],
)
def test_a_refusal_says_what_to_do(launch, argv, advice):
    done = launch("claude", *argv)
    assert (done.status, done.out) == (1, "")
    assert advice in done.err


def test_an_agent_that_is_not_installed_is_named_with_its_package(launch, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "npm install -g @openai/codex" in launch("codex").err


def test_it_shows_the_embedded_engines_progress_while_it_waits(launch, upstream):
    """The scripted server stands for a gateway whose model is ready after its health was read."""

    async def entry(body):
        while upstream.paths.count("/v1/health") < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.01)
        return {"id": "embedded/m", "context_window": 32768}

    health = {"status": "downloading", "done": 10**9, "total": 2 * 10**9}
    upstream.routes["/v1/health"] = lambda body: web.json_response(health, status=503)
    upstream.routes["/v1/models/default"] = entry
    done = launch("codex", "--url", upstream.url, "--print")

    assert "50% of 2.0 GB" in done.err
    assert 'model="embedded/m"' in done.out


def started(program, path, upstream, **environment):
    flags = "--upstream", f"up={upstream.url}", "--model", "big"
    process = program(
        "launch", "claude", *flags, env={"PATH": path} | environment, process_group=0, text=True
    )
    url = json.loads(process.stdout.readline())["environment"]["ANTHROPIC_BASE_URL"]
    assert process.stdout.readline() == "ready\n"
    return process, Client(url)


def test_its_own_gateway_survives_ctrl_c_logs_to_a_file_and_ends_with_the_agent(
    program, path, listing, tmp_path
):
    process, client = started(program, path, listing, THEN=ASKS)
    os.killpg(process.pid, signal.SIGINT)
    assert process.stdout.readline() == "interrupted\n"
    with socket.create_connection(("127.0.0.1", urlsplit(client.url).port)) as connection:
        connection.sendall(b"This is not HTTP.\r\n\r\n")
        connection.recv(1)

    assert process.communicate("\n", timeout=60) == ("status 200\n", "")
    assert process.returncode == 0
    assert client.is_refused()
    assert "HTTP" in (tmp_path / ".thinkwire/launch.log").read_text()
    assert {one.name for one in tmp_path.iterdir()} <= {"bin", ".thinkwire", "home"}


def test_sigterm_reaches_the_agent(program, path, listing):
    process, client = started(program, path, listing, THEN=ASKS)
    process.terminate()

    assert process.wait(60) == 128 + signal.SIGTERM
    assert client.is_refused()
