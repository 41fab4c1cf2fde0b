import pytest

from tests.support.fake_vllm import Tokens
from tests.support.scripted import says

pytestmark = pytest.mark.usefixtures("reloaded_gateway")

OFF = [
    {"reasoning": {"enabled": False}},
    {"reasoning_effort": "none"},
    {"reasoning": {"effort": "none"}},
    {"chat_template_kwargs": {"enable_thinking": False}},
    {"thinking": {"type": "disabled"}},
    {"thinking": {"type": "enabled", "budget_tokens": 0}},
    {"reasoning": {"enabled": False}, "reasoning_effort": "high"},
]


@pytest.fixture(autouse=True)
def answers(upstream):
    upstream.chat(says([{"content": "Yes"}]))


def controls(upstream):
    ours = ("model", "messages", "return_token_ids", "logprobs", "stream", "stream_options")
    return {key: value for key, value in upstream.sent[-1].items() if key not in ours}


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("vllm/Qwen3-8B", {"chat_template_kwargs": {"enable_thinking": False}}),
        ("vllm/Kimi-K2.5", {"chat_template_kwargs": {"thinking": False}}),
        ("ollama/qwen3:4b", {"reasoning_effort": "none"}),
        ("deepseek/deepseek-v4-pro", {"thinking": {"type": "disabled"}}),
        ("openai/gpt-4o", {}),
    ],
)
def test_every_spelling_of_off_becomes_the_upstreams(upstream, through, model, expected):
    gateway = through(model.partition("/")[0])
    for spelling in OFF:
        reply = gateway.chat(model, **spelling)
        assert (reply.answer, controls(upstream), reply.headers["thinkwire-ignored"]) == (
            "Yes",
            expected,
            None,
        )


def test_an_effort_becomes_the_nearest_that_there_is_and_the_caller_is_told(upstream, through):
    reply = through("deepseek").chat(
        "deepseek/deepseek-v4-pro", reasoning={"effort": "medium"}, temperature=0.5
    )
    assert controls(upstream) == {"thinking": {"type": "enabled"}, "reasoning_effort": "high"}
    assert reply.headers["thinkwire-adapted"] == "reasoning.effort=high, temperature"


@pytest.mark.parametrize(("model", "effort"), [("openai/o3", "none"), ("openai/gpt-4o", "high")])
def test_what_cannot_be_obeyed_is_told_or_refused(upstream, through, stream, model, effort):
    assert (
        through("openai").chat(model, stream=stream, reasoning_effort=effort).headers["thinkwire-ignored"]
        == "reasoning_effort"
    )
    refused = through("openai", strict=True).chat(model, stream=stream, reasoning_effort=effort)
    assert (refused.status, refused.error["param"], len(upstream.sent)) == (400, "reasoning_effort", 1)


def test_a_template_that_does_not_read_the_switch_is_found_out(upstream, through):
    Tokens().serve_routes(upstream, "<|assistant|>")
    reply = through(dialects={"vllm": {"continuations": []}}).chat(
        "vllm/Qwen3-8B", reasoning={"enabled": False}
    )
    assert reply.headers["thinkwire-ignored"] == "reasoning.enabled"


def test_an_unknown_server_gets_the_clients_own_spelling_without_ours(upstream, through):
    reply = through("other").chat("other/m", reasoning={"effort": "low", "summary": "auto", "exclude": True})
    assert controls(upstream) == {"reasoning": {"effort": "low", "summary": "auto"}}
    assert reply.headers["thinkwire-unverified"] == "reasoning.effort"


def test_other_template_arguments_and_a_providers_own_effort_pass(upstream, through):
    through().chat(
        "vllm/Qwen3-8B", chat_template_kwargs={"enable_thinking": True, "x": 1}, reasoning_effort="deep"
    )
    assert controls(upstream) == {
        "chat_template_kwargs": {"enable_thinking": True, "x": 1},
        "reasoning_effort": "deep",
    }


def test_a_switch_that_takes_a_level_keeps_the_callers_own(upstream, through):
    own = {"thinking_budget": 512}
    through().chat("vllm/Seed-OSS-36B", chat_template_kwargs=own, reasoning={"enabled": True})
    assert controls(upstream)["chat_template_kwargs"] == own
    through().chat("vllm/Inkling", reasoning_effort="low")
    assert (controls(upstream)["reasoning_effort"], "chat_template_kwargs" in controls(upstream)) == (
        "low",
        False,
    )


def test_a_user_adds_a_dialect_with_overrides_by_model(upstream, through):
    mine = {"base": "deepseek", "models": {"a-*|b-*": {"off": {"mode": "fast"}}}}
    gateway = through("x", {"dialect": "mine"}, dialects={"mine": mine})
    gateway.chat("x/B-1", reasoning_effort="none")
    assert controls(upstream) == {"mode": "fast"}
    gateway.chat("x/c", reasoning_effort="none")
    assert controls(upstream) == {"thinking": {"type": "disabled"}}


def test_a_hosted_dialect_takes_its_key_from_its_variable(upstream, through, monkeypatch):
    monkeypatch.setenv("DEEPSEEK_API_KEY", "from-the-variable")
    through("deepseek").chat("deepseek/m")
    assert upstream.headers[0]["Authorization"] == "Bearer from-the-variable"


@pytest.mark.parametrize(
    ("fields", "named"),
    [
        ({"reasoning": {"max_tokens": -1}}, "reasoning.max_tokens"),
        ({"thinking_token_budget": 1.5}, "thinking_token_budget"),
        ({"thinking": {"budget_tokens": True}}, "thinking.budget_tokens"),
        ({"reasoning": {"max_seconds": -0.5}}, "reasoning.max_seconds"),
        ({"reasoning": {"answer_reserve": "9"}}, "reasoning.answer_reserve"),
        ({"reasoning": "high"}, "reasoning"),
        ({"thinking": {"type": "sometimes"}}, "thinking.type"),
        ({"reasoning": {"enabled": True}, "reasoning_effort": "none"}, "reasoning_effort"),
        ({"reasoning": {"max_tokens": 5}, "thinking_token_budget": 6}, "thinking_token_budget"),
        ({"reasoning": {"enabled": False, "max_tokens": 5}}, "reasoning.max_tokens"),
    ],
)
def test_a_wrong_or_contradictory_control_is_refused_by_name(upstream, through, fields, named):
    reply = through().chat("vllm/Qwen3-8B", **fields)
    assert (reply.status, reply.error["param"], upstream.sent) == (400, named, [])
