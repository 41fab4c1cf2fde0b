from typing import Literal

import msgspec
import pytest

from thinkwire.config.load import load_settings
from thinkwire.config.settings import EmbeddedSettings, Limits, Settings, UpstreamSettings
from thinkwire.core.errors import ConfigError
from thinkwire.core.options import ModelOptions

FILE = """\
# Café
port = 9000

[upstreams.vllm]
url = "http://gpu:8000/v1"
headers = { X-Team = "a" }

[models."vllm/Qwen3.5*"]
opened = true

[embedded]

[limits]
silence_seconds = 5
"""


@pytest.fixture
def load(tmp_path):
    def load(text):
        (path := tmp_path / "thinkwire.toml").write_bytes(text.encode() if isinstance(text, str) else text)
        return load_settings(path)

    return load


@pytest.fixture
def fault(load, tmp_path):
    def fault(text):
        with pytest.raises(ConfigError) as caught:
            load(text)
        return str(caught.value).removeprefix(str(tmp_path / "thinkwire.toml")).lstrip(", ")

    return fault


@pytest.mark.parametrize("text", [FILE, "\ufeff" + FILE.replace("\n", "\r\n"), FILE.rstrip()])
def test_a_file_gives_its_settings_however_it_was_saved(load, text):
    assert load(text) == Settings(
        port=9000,
        upstreams={"vllm": UpstreamSettings(url="http://gpu:8000/v1", headers={"X-Team": "a"})},
        models={"vllm/Qwen3.5*": ModelOptions(opened=True)},
        embedded=EmbeddedSettings(),
        limits=Limits(silence_seconds=5),
    )


def test_an_empty_file_gives_the_defaults(load):
    assert load("") == Settings()


def test_another_encoding_is_named(fault):
    assert fault(FILE.encode("utf-16")) == "is not UTF-8 text. Save it as UTF-8."


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("${A}", 'x"${B}'),
        ("<${A:-other}|${EMPTY}>", '<x"${B}|>'),
        ("${UNSET:-http://a:1}${EMPTY:-/v1}${UNSET:-}", "http://a:1/v1"),
        ("$${A} costs $5 $A", "${A} costs $5 $A"),
    ],
)
def test_variables_fill_values(load, monkeypatch, written, value):
    monkeypatch.setenv("A", 'x"${B}')
    monkeypatch.setenv("EMPTY", "")
    monkeypatch.delenv("UNSET", raising=False)
    assert load(f"host = '{written}' # ${{UNSET}}").host == value


def test_a_variable_may_give_a_number_or_a_boolean(load, monkeypatch):
    monkeypatch.setenv("N", "81")
    monkeypatch.setenv("B", "false")
    settings = load('port = "${N}"\nhost = "${N}"\nmetrics_in_reply = "${B}"\nembedded.threads = "${N}"')
    assert (settings.port, settings.host, settings.metrics_in_reply) == (81, "81", False)
    assert settings.embedded.threads == 81


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\nprot = 1", "line 2: Unknown key `prot`. Did you mean `port`?"),
        ("Port = 1", "line 1: Unknown key `Port`. Did you mean `port`?"),
        ("\n[upstream.a]\nurl = ''", "line 2: Unknown key `upstream`. Did you mean `upstreams`?"),
        ("[upstreams.a]\nbase_url = ''", "line 2: Unknown key `upstreams.a.base_url`. Did you mean `url`?"),
        ("[limits]\n\nport = 1", "line 3: Unknown key `limits.port`. It belongs above the first table."),
        ("threads = 1", "line 1: Unknown key `threads`. It belongs in [embedded]."),
        ("body-bytes = 1", "line 1: Unknown key `body-bytes`. Did you mean `body_bytes`, in [limits]?"),
        ("[embedded]\nzzz = 1", "line 2: Unknown key `embedded.zzz`. The keys here are model, "),
        (
            'host = """\nurll = 1\n"""\n[upstreams.a]\n[upstreams."b.c"]\n# urll\nurll = """\n"""\n',
            'line 7: Unknown key `upstreams."b.c".urll`. Did you mean `url`?',
        ),
        ('\nport = "80"', "line 2: `port` is wrong. Expected a whole number, got a string."),
        ("port = 70000", "line 1: `port` is wrong. Expected a whole number <= 65535."),
        ("[upstreams]\na = 'http://a'", "line 2: `upstreams.a` is wrong. Expected a table, got a string."),
        ("\n[[upstreams]]\nurl = ''", "line 2: `upstreams` is wrong. Expected a table, got an array."),
        ("\n\nhost = localhost\n", "line 3: This is not valid TOML."),
        ("port = 1\nport = 2\n", "line 2: This is not valid TOML."),
        ("\nhost = 'a", "line 2: This is not valid TOML."),
        ("\nhost = '${THINKWIRE_UNSET}'", "line 2: `host` needs the variable THINKWIRE_UNSET, which is not"),
        ("host = '${env.HOST:=a}'", "line 1: `host` has a `${` that is not `${NAME}` or"),
    ],
)
def test_a_fault_has_its_line_and_its_cure(fault, text, message):
    assert fault(text).startswith(message)


@pytest.mark.parametrize(
    "text",
    ['port = "${KEY}"', 'upstreams.a.apikey = "s3cret"', "upstreams.a.api_key = s3cret", 'host = "s3cret${"'],
)
def test_no_error_shows_a_value(fault, monkeypatch, text):
    monkeypatch.setenv("KEY", "s3cret")
    assert "s3cret" not in fault(text)


def test_a_path_that_exists_beside_the_file_is_taken_from_there(load, tmp_path):
    (tmp_path / "mine").mkdir()
    settings = load(
        'host = "mine"\ntokenizer = "org/repo"\nembedded.model = "./mine"\nupstreams.a.tokenizer = "mine"'
    )
    assert settings.embedded.model == settings.upstreams["a"].tokenizer == str(tmp_path / "mine")
    assert (settings.host, settings.tokenizer) == ("mine", "org/repo")


def test_any_nesting_of_structs_is_read(load, fault, monkeypatch):
    class Rule(msgspec.Struct, rename="kebab"):
        max_tokens: int
        mode: Literal["on", "off"] = "on"

    class Other(msgspec.Struct):
        rules: list[Rule]

    monkeypatch.setattr("thinkwire.config.load.Settings", Other)
    monkeypatch.setenv("KEY", "s3cret")
    rule = "[[rules]]\nmax-tokens = 1\n"
    assert load(rule * 2) == Other([Rule(1), Rule(1)])
    assert fault(rule * 2 + "max_tokens = 1").startswith("line 5: Unknown key `rules.max_tokens`. Did you")
    assert fault(rule + "[[rules]]") == "line 3: `rules` is wrong. It needs the key `max-tokens`."
    assert fault(rule + "mode = '${KEY}'") == "line 3: `rules.mode` is wrong. Expected one of on, off."
