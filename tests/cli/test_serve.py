import json
import signal
from urllib.request import ProxyHandler, build_opener

import pytest

from thinkwire.config.settings import EmbeddedSettings, Settings, UpstreamSettings


@pytest.fixture
def settings_for(cli, monkeypatch, tmp_path):
    def run(*flags, config=None):
        served = []
        monkeypatch.setattr("thinkwire.server.run.serve", lambda settings, reread: served.append(settings))
        if config:
            (tmp_path / "t.toml").write_text(config)
            flags = (*flags, "--config", tmp_path / "t.toml")
        assert cli("serve", *flags).status == 0
        return served[0]

    return run


def test_no_flags_give_the_defaults(settings_for):
    assert settings_for() == Settings()


def test_flags_override_the_file_and_keep_the_rest(settings_for):
    config = """
        host = "localhost"
        port = 9000
        reasoning_parser = "qwen3"
        embedded = { model = "a/b", context = 512 }
        upstreams.one = { url = "http://old/v1", api_key = "k" }
        upstreams.two = { url = "http://kept/v1" }
    """
    flags = "--port 0 --workers 2 --reasoning-parser granite --tokenizer t/t --model c/d"
    upstreams = "--upstream one=http://new/v1?a=b --upstream two --upstream groq"
    assert settings_for(*flags.split(), *upstreams.split(), config=config) == Settings(
        host="localhost",
        port=0,
        workers=2,
        reasoning_parser="granite",
        tokenizer="t/t",
        embedded=EmbeddedSettings(model="c/d", context=512),
        upstreams={
            "one": UpstreamSettings(url="http://new/v1?a=b", api_key="k"),
            "two": UpstreamSettings(url="http://kept/v1"),
            "groq": UpstreamSettings(),
        },
    )


def test_context_is_the_embedded_engines_if_that_runs_and_else_every_models(settings_for):
    assert settings_for("--context", "512") == Settings(embedded=EmbeddedSettings(context=512))
    beside = settings_for("--context=512", "--upstream=groq", config="embedded.context = 256")
    assert (beside.embedded.context, beside.context_window) == (512, None)
    without = settings_for("--context=512", "--upstream=ollama")
    assert (without.embedded, without.context_window) == (None, 512)


@pytest.mark.parametrize("flags", [[], ["--upstream", "vllm"]])
def test_vllm_url_adds_an_upstream_with_its_token(settings_for, monkeypatch, flags):
    monkeypatch.setenv("VLLM_URL", "http://gpu/v1")
    monkeypatch.setenv("VLLM_API_TOKEN", "token")
    assert settings_for(*flags).upstreams == {"vllm": UpstreamSettings(url="http://gpu/v1", api_key="token")}


def test_a_url_from_a_flag_or_the_file_wins_over_vllm_url_and_gets_no_token(settings_for, monkeypatch):
    monkeypatch.setenv("VLLM_URL", "http://gpu/v1")
    monkeypatch.setenv("VLLM_API_TOKEN", "token")
    mine = {"vllm": UpstreamSettings(url="http://mine/v1")}
    assert settings_for("--upstream", "vllm=http://mine/v1").upstreams == mine
    assert settings_for(config='upstreams.vllm.url = "http://mine/v1"').upstreams == mine


def test_an_empty_vllm_url_adds_nothing(settings_for, monkeypatch):
    monkeypatch.setenv("VLLM_URL", "")
    assert settings_for().upstreams == {}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--upstream http://host/v1", "needs a name before the URL"),
        ("--upstream a=", "has no URL"),
        ("--upstream a=http://x --upstream a=http://y", "given twice"),
        ("--port 70000", "--port cannot be 70000"),
        ("--workers 0", "--workers cannot be 0"),
    ],
)
def test_a_wrong_flag_is_named(cli, monkeypatch, flags, message):
    monkeypatch.setattr("thinkwire.server.run.serve", pytest.fail)
    result = cli("serve", *flags.split())
    assert result.status == 1
    assert message in result.err


def test_it_serves_until_ctrl_c(program, closed_port):
    process = program("serve", "--port", 0, "--upstream", f"vllm=http://127.0.0.1:{closed_port}/v1")
    url = next(line for line in process.stderr if b"is listening on" in line).split()[-1].decode()
    with build_opener(ProxyHandler({})).open(f"{url}/v1/health") as health:
        assert health.status == 200
        assert json.load(health)
    process.send_signal(signal.SIGINT)
    assert b"Traceback" not in process.communicate(timeout=30)[1]
    assert process.returncode in (0, 130)
