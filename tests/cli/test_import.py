import json
import os
import tomllib

import pytest
import yaml

from tests.support.gateway import gateway
from tests.support.scripted import error, says, scripted
from thinkwire.config.load import load_settings
from thinkwire.config.validate import resolve_upstreams
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.tools.litellm.providers import PROVIDERS

TEAM = """\
model_list:
  - model_name: chat
    litellm_params: &gpu
      model: hosted_vllm/Qwen3-8B
      api_base: os.environ/GPU_1
      api_key: first-secret
      temperature: 0.7
      extra_body: {chat_template_kwargs: {enable_thinking: false}}
      input_cost_per_token: 1e-7
      weight: 3
  - model_name: chat
    litellm_params: {<<: *gpu, model: hosted_vllm/qwen3-b, api_base: os.environ/GPU_2, weight: 1}
  - model_name: large
    litellm_params: {model: openai/large, api_base: os.environ/SPARE_URL, aws_secret_access_key: other-secret}
router_settings:
  routing_strategy: least-busy
  fallbacks: [{chat: [large]}]
  num_retries: 0
"""


@pytest.fixture(autouse=True)
def no_addresses(monkeypatch):
    for name in [*os.environ]:
        if name.endswith(("_API_BASE", "_BASE_URL", "_LOCATION", "_REGION", "_REGION_NAME")):
            monkeypatch.delenv(name)


@pytest.fixture
def imported(cli, tmp_path):
    """The config and the notes for these entries, each a `model_name` and its `litellm_params`."""

    def run(*entries, **sections):
        listed = [{"model_name": name, "litellm_params": params} for name, params in entries]
        (path := tmp_path / "config.yaml").write_text(yaml.safe_dump({"model_list": listed} | sections))
        found = json.loads(cli("import", "litellm", path, "--json").out)
        (path := tmp_path / "thinkwire.toml").write_text(
            cli("import", "litellm", tmp_path / "config.yaml").out
        )
        assert tomllib.loads(path.read_text()) == found["config"]
        return found["config"], {note["setting"]: note["problem"] for note in found["notes"]}

    return run


def test_a_teams_clients_are_served_by_the_imported_config(cli, tmp_path, upstream):
    (path := tmp_path / "config.yaml").write_text(TEAM)
    done = cli("import", "litellm", path)
    assert "router_settings.routing_strategy" in done.err and "aws_secret_access_key (large)" in done.err
    assert "-secret" not in done.err and "other-secret" not in done.out
    assert tomllib.loads(done.out)["aliases"]["chat"]["price"] == {"input": 0.1}
    with scripted() as second, scripted() as spare:
        for name, server in {"GPU_1": upstream, "GPU_2": second, "SPARE_URL": spare}.items():
            server.chat(says([{"content": name}]))
            done.out = done.out.replace(f"${{{name}}}", server.url)
        with gateway(**tomllib.loads(done.out)) as client:
            assert {client.chat("chat", f"Topic {at}").answer for at in range(60)} == {"GPU_1", "GPU_2"}
            assert len(upstream.sent) > len(second.sent)
            for server in (upstream, second):
                server.chat(lambda body: error(503, "Busy"))
            assert client.chat("chat").answer == "SPARE_URL"
    sent = second.sent[0]
    assert (sent["model"], sent["temperature"]) == ("qwen3-b", 0.7)
    assert sent["chat_template_kwargs"] == {"enable_thinking": False}
    assert second.headers[0]["Authorization"] == "Bearer first-secret"
    assert "temperature" not in spare.sent[0]


def test_every_provider_gives_a_config_that_starts(imported, tmp_path, monkeypatch):
    config, _ = imported(*((name, {"model": f"{name}/m"}) for name in PROVIDERS))
    assert config["aliases"].keys() == PROVIDERS.keys()
    for variable in (tmp_path / "thinkwire.toml").read_text().split("${")[1:]:
        monkeypatch.setenv(variable.partition("}")[0], "http://127.0.0.1:9")
    assert resolve_upstreams(load_settings(tmp_path / "thinkwire.toml"), DialectTable())


@pytest.mark.parametrize(
    ("params", "model", "table"),
    [
        ({"model": "gpt-5"}, "openai/gpt-5", {"api_key": "${OPENAI_API_KEY}"}),
        ({"model": "openai/responses/gpt-5", "api_key": 1234}, "openai/gpt-5", {"api_key": "1234"}),
        (
            {"model": "ollama_chat/qwen3:8b", "api_base": "http://box:11434/"},
            "ollama/qwen3:8b",
            {"url": "http://box:11434"},
        ),
        (
            {"model": "a/b", "custom_llm_provider": "groq", "api_key": "${ a"},
            "groq/a/b",
            {"api_key": "$${ a"},
        ),
        (
            {"model": "openai/a/b", "api_base": "https://openrouter.ai/api/v1"},
            "openrouter/a/b",
            {"api_key": "${OPENROUTER_API_KEY}"},
        ),
        ({"model": "openai/m", "api_base": "http://10.0.0.5/v1"}, "local/m", {"url": "http://10.0.0.5/v1"}),
        ({"model": "openai/m", "api_base": "http://vllm/v1"}, "vllm-api/m", {"url": "http://vllm/v1"}),
        (
            {"model": "anthropic/glm", "api_base": "https://api.ours.example/anthropic"},
            "ours/glm",
            {"dialect": "messages", "url": "https://api.ours.example/anthropic/v1"},
        ),
    ],
)
def test_a_deployment_becomes_an_upstream(imported, params, model, table):
    config, notes = imported(("a", params))
    assert (config, notes) == ({"aliases": {"a": model}, "upstreams": {model.partition("/")[0]: table}}, {})


def test_deployments_of_one_model_are_replicas_and_other_models_are_fallbacks(imported):
    def azure(region, **more):
        base = {"model": f"azure/in-{region}", "api_base": f"https://{region}.example", "api_key": region}
        return "gpt", base | {"base_model": "azure/gpt-5", "max_parallel_requests": 4, "order": 1} | more

    config, notes = imported(
        ("gpt", {"model": "groq/m", "top_p": 0.5}),
        azure("eu", rpm=60),
        azure("us", rpm=20),
        azure("jp", rpm=9, order=2),
    )
    replicas = config["upstreams"]["azure"].pop("replicas")
    assert config["upstreams"]["azure"] == {"max_requests": 12}
    assert [(one["api_key"], one["weight"], one["models"]) for one in replicas] == [
        (region, weight, {"gpt-5": f"in-{region}"}) for region, weight in (("eu", 60), ("us", 20), ("jp", 0))
    ]
    assert config["aliases"] == {
        "gpt": {"model": "azure/gpt-5", "fallbacks": ["gpt-2"]},
        "gpt-2": {"model": "groq/m", "request": {"top_p": 0.5}},
    }
    assert notes.keys() == {"model_list.litellm_params.rpm", "model_list.litellm_params.model"}


def test_fallbacks_are_followed_as_litellm_follows_them(imported):
    router = {
        "fallbacks": [{"a": ["bee", "typo"]}, {"b": ["c", "a"]}],
        "context_window_fallbacks": [{"a": ["d"]}],
        "model_group_alias": {"bee": "b"},
    }
    entries = ((name, {"model": f"groq/{name}"}) for name in "abcd")
    config, notes = imported(*entries, router_settings=router, litellm_settings={"default_fallbacks": ["d"]})
    assert config["aliases"] == {
        "a": {"model": "groq/a", "fallbacks": ["b", "c", "d"], "context_window_fallbacks": ["d"]},
        "b": {"model": "groq/b", "fallbacks": ["c", "d", "a"]},
        "c": {"model": "groq/c", "fallbacks": ["d"]},
        "d": "groq/d",
        "bee": "b",
    }
    assert "'typo'" in notes.pop("router_settings.fallbacks") and not notes


def test_wildcards_keep_their_meaning_and_no_upstream_takes_an_aliass_prefix(imported):
    config, _ = imported(("*", {"model": "openai/*"}), ("openai/*", {"model": "groq/openai/*", "seed": 1}))
    assert list(config["aliases"].items()) == [
        ("openai/*", {"model": "groq/openai/*", "request": {"seed": 1}}),
        ("*", {"model": "openai-api/*"}),
    ]
    assert config["upstreams"]["openai-api"]["dialect"] == "openai"


def test_includes_credentials_and_the_files_own_variables_are_read(imported, tmp_path, monkeypatch):
    monkeypatch.setenv("MODEL", "groq/m")
    credentials = [{"credential_name": "ours", "credential_values": {"api_key": "os.environ/KEY"}}]
    (tmp_path / "more.yaml").write_text(
        yaml.safe_dump({"credential_list": credentials, "include": ["config.yaml"]})
    )
    config, notes = imported(
        ("a", {"model": "os.environ/MODEL", "litellm_credential_name": "ours"}),
        include=["more.yaml"],
        environment_variables={"KEY": "in-file", "OTHER": "x"},
        general_settings={"master_key": "os.environ/MASTER"},
    )
    assert config == {
        "require_keys": True,
        "upstreams": {"groq": {"api_key": "in-file"}},
        "aliases": {"a": "groq/m"},
    }
    assert notes.keys() == {
        "model_list.litellm_params.model",
        "environment_variables.OTHER",
        "general_settings.master_key",
    }


def test_what_cannot_be_used_is_named_and_the_rest_stays(imported):
    wrong = {
        "weight": "heavy",
        "extra_body": {"stream": True, "a": {"b": None}, "top_k": 20},
        "thinking": "much",
    }
    config, notes = imported(
        ("a", {"model": "groq/m"} | wrong),
        ("b", {"model": "bedrock/m"}),
        litellm_settings={"num_retries": 99, "new": 1},
    )
    assert config["aliases"] == {"a": {"model": "groq/m", "request": {"top_k": 20}}}
    named = ("weight", "extra_body.stream", "extra_body.a", "thinking")
    others = {"model_list", "litellm_settings.num_retries", "litellm_settings.new"}
    assert notes.keys() == {f"model_list.litellm_params.{key}" for key in named} | others


@pytest.mark.parametrize(
    "saved",
    [
        TEAM.encode("utf-8-sig"),
        TEAM.encode("utf-16"),
        TEAM.replace("0.7", '"0.7"').replace("weight: 3", "weight: '3'").encode(),
        TEAM.replace("\n", "\r\n").encode(),
        f"---\n{TEAM}".encode(),
    ],
    ids=["bom", "utf-16", "quoted-numbers", "crlf", "marker"],
)
def test_a_file_gives_the_same_however_it_was_saved(cli, tmp_path, saved):
    (tmp_path / "clean.yaml").write_text(TEAM)
    (tmp_path / "saved.yaml").write_bytes(saved)
    assert cli("import", "litellm", tmp_path / "saved.yaml") == cli(
        "import", "litellm", tmp_path / "clean.yaml"
    )


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (b"", "is not a config of LiteLLM's"),
        (b"model_list:\n\t- a", "line 2: This is not valid YAML"),
        ("a:\xa0b\nc: d".encode(), "no-break space"),
        (b"a: caf\xe9", "is not UTF-8"),
        (b"a: !!python/name:os.getcwd", "is not valid YAML"),
        (b"model_list: [{model_name: a, litellm_params: {model: who/m}}]", "a: The entry is left out"),
        (b"include: [gone.yaml]", "Cannot read"),
        (b"a: &a [*a]", "an anchor holds itself"),
        (
            b"a0: &a0 [1]\n"
            + b"".join(b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(60)),
            "200000 values",
        ),
        (b"#" * (2**20 + 1), "over 1048576 bytes"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_imported_is_refused_with_the_cause(cli, tmp_path, text, problem):
    (tmp_path / "config.yaml").write_bytes(text)
    done = cli("import", "litellm", tmp_path / "config.yaml")
    assert (done.status, done.out) == (1, "") and problem in done.err


@pytest.mark.parametrize(
    ("model", "variable", "value", "url"),
    [
        ("openai/m", "OPENAI_BASE_URL", "http://gpu:8000/v1/", "http://gpu:8000/v1"),
        ("gpt-5", "OPENAI_API_BASE", "http://gpu:8000/v1", "http://gpu:8000/v1"),
        ("openai/m", "OPENAI_BASE_URL", "http://me:secret@gpu/v1", "${OPENAI_BASE_URL}"),
        ("claude-opus-5", "ANTHROPIC_BASE_URL", "https://ours.example", "https://ours.example/v1"),
        ("deepseek/m", "DEEPSEEK_API_BASE", "https://ours.example/v1", "https://ours.example/v1"),
        ("fireworks_ai/m", "FIREWORKS_API_BASE", "https://ours.example/v1", "https://ours.example/v1"),
        ("bedrock_mantle/m", "AWS_REGION", "eu-west-1", "https://bedrock-mantle.eu-west-1.api.aws"),
        ("bedrock_mantle/m", "AWS_REGION_NAME", "eu-west-1", "https://bedrock-mantle.eu-west-1.api.aws"),
        ("gemini-3-pro", "VERTEXAI_LOCATION", "europe-west4", "https://europe-west4-aiplatform.googleapis"),
        ("gemini-3-pro", "VERTEXAI_LOCATION", "eu", "https://aiplatform.eu.rep.googleapis.com/v1/"),
    ],
)
@pytest.mark.parametrize("in_file", [False, True])
def test_an_address_comes_from_the_variable_that_litellm_took_it_from(
    imported, monkeypatch, model, variable, value, url, in_file
):
    monkeypatch.setenv(variable, "overruled" if in_file else value)
    sections = {"environment_variables": {variable: value}} if in_file else {}
    config, notes = imported(("chat", {"model": model}), **sections)
    (table,) = config["upstreams"].values()
    assert table["url"].startswith(value if in_file and "@" in value else url)
    assert in_file or any(variable in problem for problem in notes.values())


def test_an_entrys_own_address_outranks_litellm_settings_and_those_the_environment(imported, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "http://third/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "made-up")
    monkeypatch.setenv("AWS_REGION", "us-west-2")
    config, _ = imported(
        ("a", {"model": "openai/m", "api_base": "http://first/v1"}),
        ("b", {"model": "openai/m"}),
        ("c", {"model": "bedrock_mantle/us-gov-west-1/anthropic.claude-opus-5"}),
        litellm_settings={"api_base": "http://second/v1"},
    )
    first, second, bedrock = config["upstreams"].values()
    assert (first, second) == (
        {"url": "http://first/v1"},
        {"url": "http://second/v1", "api_key": "${OPENAI_API_KEY}"},
    )
    assert bedrock["url"] == "https://bedrock-mantle.us-gov-west-1.api.aws"
    assert config["aliases"]["c"] == "bedrock/anthropic.claude-opus-5"


def test_a_default_address_is_said_to_rest_on_unset_variables(cli, tmp_path):
    (path := tmp_path / "config.yaml").write_text(
        "model_list: [{model_name: a, litellm_params: {model: gpt-5}}]"
    )
    assert "not set: OPENAI_API_BASE, OPENAI_BASE_URL." in cli("import", "litellm", path).err
