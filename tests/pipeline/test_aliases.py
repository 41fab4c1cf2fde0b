import pytest

from tests.support.gateway import HELLO, gateway
from tests.support.records import ledger
from tests.support.scripted import error, says, scripted, usage
from thinkwire.apis.chat.decode import decode_request
from thinkwire.apis.defaults import Defaults
from thinkwire.config.aliases import follow
from thinkwire.config.load import load_settings
from thinkwire.config.settings import Alias
from thinkwire.core.errors import ConfigError

QWEN = "vllm/Qwen3-8B"
THINKS = says([{"reasoning": "hm"}, {"content": "Yes"}], counts=usage(10, 20))
OFF = {"enable_thinking": False}
FAST = {"model": QWEN, "request": {"temperature": 0.7, "reasoning": {"enabled": False}}}


@pytest.mark.parametrize(
    ("path", "body"),
    [
        ("/v1/chat/completions", {"messages": HELLO, "temperature": None}),
        ("/v1/responses", {"input": "Hello"}),
        ("/v1/messages", {"messages": HELLO, "max_tokens": 4000}),
    ],
)
def test_an_aliass_request_is_the_default_in_every_api(upstream, through, path, body):
    upstream.chat(THINKS)
    client = through(aliases={"fast": FAST})
    assert client.send(path, {"model": "fast"} | body).body["model"] == "fast"
    client.send(path, {"model": "fast"} | body | {"temperature": 0})
    client.send(path, {"model": QWEN} | body)
    sent = [(one["model"], one.get("temperature"), one.get("chat_template_kwargs")) for one in upstream.sent]
    assert sent == [("Qwen3-8B", 0.7, OFF), ("Qwen3-8B", 0, OFF), ("Qwen3-8B", None, None)]


@pytest.mark.parametrize(
    ("defaults", "asked", "amount"),
    [
        ({"reasoning_effort": "none"}, {"thinking_budget": 50}, (None, None, 50)),
        ({"enable_thinking": False}, {"think": True}, (True, None, None)),
        ({"thinking_budget": 9000}, {"think": False}, (False, None, None)),
        ({"thinking_budget": 9000}, {"reasoning_effort": "low"}, (None, "low", None)),
        ({"thinking_budget": 9000}, {"think": True}, (True, None, 9000)),
        ({"reasoning_effort": "high"}, {"reasoning": {"max_seconds": 5}}, (None, "high", None)),
        ({"reasoning_effort": "high"}, {"reasoning": {"max_seconds": 0}}, (False, None, None)),
    ],
)
def test_how_much_the_client_wants_thought_outranks_the_default_in_any_spelling(defaults, asked, amount):
    control = Defaults(defaults).apply_to(decode_request({"model": "m", "messages": HELLO} | asked)).control
    assert (control.enabled, control.effort, control.budget) == amount


def test_a_clients_field_replaces_its_default_whole():
    schema = {"type": "json_schema", "json_schema": {"name": "a"}}
    defaults = Defaults(
        {"max_tokens": 9, "response_format": schema, "chat_template_kwargs": {"a": 1, "b": 1}}
    )
    asked = {
        "max_completion_tokens": 5,
        "response_format": {"type": "text"},
        "chat_template_kwargs": {"b": 2},
    }
    request = defaults.apply_to(decode_request({"model": "m", "messages": HELLO} | asked))
    assert request.fields == asked | {"chat_template_kwargs": {"a": 1, "b": 2}}


def test_a_default_can_hide_the_thinking(upstream, through, stream):
    upstream.chat(THINKS)
    client = through(aliases={"quiet": {"model": QWEN, "request": {"reasoning": {"exclude": True}}}})
    assert client.chat("quiet", stream=stream).thinking == ""
    assert client.chat("quiet", stream=stream, include_reasoning=True).thinking == "hm"


@pytest.mark.parametrize("as_pattern", [False, True])
def test_an_aliass_options_hold_for_it_alone(upstream, as_pattern):
    upstream.chat(says([{"content": "Yes"}], counts=usage(10, 20)))
    upstream.routes["/v1/embeddings"] = {"data": [], "usage": {"prompt_tokens": 10}}
    options = {"max_budget": 0, "price": {"input": 100_000}}
    own = {"aliases": {"fast": QWEN}, "models": {"fast": options}}
    with gateway(
        {"vllm": upstream.url}, **own if as_pattern else {"aliases": {"fast": {"model": QWEN} | options}}
    ) as client:
        client.chat("fast", reasoning_effort="high")
        client.chat(QWEN)
        client.send("/v1/embeddings", {"model": "fast", "input": "a"})
    assert [body.get("chat_template_kwargs") for body in upstream.sent] == [OFF, None, None]
    assert ledger("requested, model, cost") == [("fast", QWEN, 1), (QWEN, QWEN, None), ("fast", QWEN, 1)]


def test_sampling_follows_whether_the_model_will_think(upstream, through):
    upstream.chat(THINKS)
    sampling = {"thinking": {"temperature": 0.6, "top_k": 20}, "non_thinking": {"temperature": 0.7}}
    aliases = {"fast": {"model": QWEN, "budget": 0}, "cold": {"model": QWEN, "request": {"temperature": 0.1}}}
    client = through(models={"Qwen3*": {"sampling": sampling}}, aliases=aliases)
    for name, fields in [(QWEN, {}), (QWEN, OFF), ("fast", {}), ("fast", {"think": True}), ("cold", {})]:
        client.chat(name, **fields)
    client.chat("cold", temperature=1)
    sent = [(body["temperature"], body.get("top_k")) for body in upstream.sent]
    assert sent == [(0.6, 20), (0.7, None), (0.7, None), (0.6, 20), (0.1, 20), (1, 20)]


def test_a_fallback_keeps_the_defaults_unless_it_is_an_alias_itself(upstream):
    upstream.chat(lambda body: error(503, "Busy"))
    aliases = {
        "a": FAST | {"fallbacks": ["spare/m"]},
        "b": FAST | {"fallbacks": ["warm"]},
        "warm": {"model": "spare/m", "request": {"top_p": 0.5}},
    }
    with scripted() as spare, gateway({"vllm": upstream.url, "spare": spare.url}, aliases=aliases) as client:
        spare.chat(THINKS)
        assert [client.chat(name).status for name in ("a", "b", QWEN)] == [200, 200, 503]
    assert [(body.get("temperature"), body.get("top_p")) for body in spare.sent] == [(0.7, None), (None, 0.5)]


def test_aliases_are_listed_even_if_no_upstream_has_a_list(through):
    client = through(aliases={"fast": FAST, "gpt-*": "fast"})
    assert [one["id"] for one in client.send("/v1/models").body["data"]] == ["fast"]
    assert client.send("/v1/models/fast").body["id"] == "fast"


@pytest.mark.parametrize(
    ("name", "model", "passed"),
    [
        ("claude-5", "vllm/q", ["fast", "claude-*"]),
        ("gpt-6-mini", "openai/gpt-6-mini", ["gpt-*"]),
        ("own", "own", ["own"]),
        ("a", "b", ["a"]),
        ("x", "x", ["y", "x"]),
        ("vllm/gpt-6", "vllm/gpt-6", []),
    ],
)
def test_an_alias_leads_on_only_to_a_table_and_never_in_a_circle(name, model, passed):
    tables = {"fast": "vllm/q", "own": "own", "x": "y", "y": "x"}
    plain = {"claude-*": "fast", "gpt-*": "openai/gpt-*", "a": "b", "b": "a"}
    target = follow(name, plain | {key: Alias(model=to) for key, to in tables.items()}, ["vllm"])
    assert (target.model, list(target.aliases)) == (model, passed)


@pytest.mark.parametrize(
    ("lines", "problem"),
    [
        ("budget = 1", "line 1: .* needs the key `model`"),
        ('model = "m"\nbudgt = 1', "line 3: .*Did you mean `budget`"),
        ('model = "m"\ntemperature = 1', "line 3: .*goes in `request`"),
        ('model = "m"\nrequest.stream = true', "Only the client can set `stream`"),
        (
            'model = "m"\nrequest.reasoning.max_tokens = "all"',
            "`reasoning.max_tokens` must be a whole number",
        ),
        ('model = "m"\nsampling.thinking.n = 2', "line 3: .*Only the client can set `n`"),
        ('model = "m"\nrequest.top_p = 1\nsampling.thinking.top_p = 0.5', "`top_p` is in its `request`"),
    ],
)
def test_a_wrong_alias_is_named_with_its_line(tmp_path, lines, problem):
    (path := tmp_path / "thinkwire.toml").write_text(f"[aliases.fast]\n{lines}\n")
    with pytest.raises(ConfigError, match=problem):
        load_settings(path)
