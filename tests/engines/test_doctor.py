"""The doctor on real engines: sound ones, and llama-server with a flag that breaks something."""

import msgspec
import pytest

from tests.support import engines
from tests.support.engines import on
from tests.support.think_model import PROMPT_OPENS
from thinkwire.config.settings import Settings, UpstreamSettings
from thinkwire.tools.doctor.examine import examine


def findings(engine, name="box", config=""):
    reports = []
    settings = msgspec.toml.decode(config, type=Settings)
    settings.upstreams[name] = UpstreamSettings(url=engine.url, api_key=engine.api_key)
    examine(settings, [], reports.append)
    return reports[0].checks


def not_ok(checks):
    return {check: (one.status, one.value) for check, one in checks.items() if one.status != "ok"}


@on("xllamacpp", "llama-server", "ollama", "vllm")
def test_a_sound_engine_passes_every_check(engine):
    checks = findings(engine)
    assert not_ok(checks) == {}
    assert (checks["dialect"].value, checks["thinking"].value) == (f"{engine.dialect} (detected)", "field")


@on("vllm-no-parser")
def test_vllm_without_parsers_passes_since_its_calls_are_recovered(engine):
    checks = findings(engine)
    assert not_ok(checks) == {}
    assert checks["thinking"].value == "inline"


@pytest.mark.model
def test_an_engine_under_anothers_name_is_recognised(xllamacpp):
    assert findings(xllamacpp, "vllm")["dialect"].config == '[upstreams.vllm]\ndialect = "llamacpp"'


@pytest.mark.engines
def test_the_config_lines_mend_a_template_that_drops_thinking(tmp_path):
    template = tmp_path / "drops.jinja"
    template.write_text(PROMPT_OPENS.replace("if message.reasoning_content", "if false"))
    with engines.llama_server("--chat-template-file", template) as engine:
        before = findings(engine)["history"]
        after = findings(engine, config=before.config)["history"]
    assert (before.status, before.value) == ("miss", "dropped")
    assert (after.status, after.value) == ("ok", "reaches the prompt")


@pytest.mark.engines
def test_llama_server_without_jinja_is_given_the_flag_and_lines_that_split_its_replies():
    with engines.llama_server("--no-jinja") as engine:
        before = findings(engine)["format"]
        after = findings(engine, config=before.config)
    assert before.status == "miss"
    assert "--jinja" in before.fix
    assert (after["format"].status, after["thinking"].value) == ("ok", "inline")
