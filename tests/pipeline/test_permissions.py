from types import SimpleNamespace

import pytest
from yarl import URL

from tests.support.gateway import HELLO, gateway
from tests.support.keys import new_key
from tests.support.scripted import error, says
from thinkwire.core.key_rules import Rules
from thinkwire.core.options import ModelOptions
from thinkwire.pipeline.permissions import lacks_price
from thinkwire.profiles.dialect_table import DialectTable

KEYED = {"api_key": "made-up"}
BODIES = {
    "/v1/chat/completions": {"messages": HELLO},
    "/v1/messages": {"messages": HELLO, "max_tokens": 2000},
    "/v1/responses": {"input": HELLO},
    "/api/chat": {"messages": HELLO},
    "/v1/completions": {"prompt": "Hello"},
    "/v1/embeddings": {"input": "Hello"},
}


@pytest.fixture(autouse=True)
def answers(upstream):
    upstream.chat(says([{"content": "Hi"}]))


@pytest.mark.parametrize("limit", ["--max-spend=5", "--max-daily-spend=5", "--max-monthly-spend=5"])
def test_a_spending_limit_needs_a_hosted_models_price(upstream, through, limit):
    key, other = new_key("ann", limit), new_key("bob", "--tpm=100000")
    client = through("deepseek", KEYED, models={"deepseek/free": {"price": {"input": 0}}})
    for path, body in BODIES.items():
        refused = client.send(path, {"model": "deepseek/m"} | body, key)
        assert (refused.status, b"has no price" in refused.raw) == (403, True), path
    assert client.chat("deepseek/m", headers=key).error["code"] == "model_not_priced"
    assert not upstream.sent
    assert client.chat("deepseek/free", headers=key).answer == "Hi"
    assert client.chat("deepseek/m", headers=other).answer == "Hi"


def test_a_hosted_fallback_with_no_price_is_skipped(upstream):
    key = new_key("ann", "--max-spend=5")
    upstream.chat(
        lambda body: error(503, "Busy") if body["model"] == "m" else says([{"content": "Hi"}])(body)
    )
    upstreams = {"vllm": upstream.url, "deepseek": {"url": upstream.url} | KEYED}
    with gateway(upstreams, fallbacks=["deepseek/dear", "vllm/spare"]) as client:
        assert client.chat("vllm/m", headers=key).headers["thinkwire-fallback"] == "vllm/spare"
    assert [body["model"] for body in upstream.sent] == ["m", "spare"]


@pytest.mark.parametrize(
    ("dialect", "host", "hosted"),
    [
        ("openai", "127.0.0.1", True),
        ("vertex", "127.0.0.1", True),
        ("vertex-claude", "aiplatform.googleapis.com", True),
        ("nim", "integrate.api.nvidia.com", True),
        ("nim", "10.0.0.7", False),
        ("generic", "api.example.com", True),
        ("messages", "api.example.com", True),
        ("generic", "gpu", False),
        ("generic", "llm.default.svc.cluster.local", False),
        ("generic", "[::1]", False),
        ("vllm", "gpu.example.com", False),
        ("mlx", "mac.example.com", False),
    ],
)
def test_which_models_count_as_hosted(dialect, host, hosted):
    profile = SimpleNamespace(dialect=DialectTable().get(dialect), options=ModelOptions())
    replicas = SimpleNamespace(all=[SimpleNamespace(base=URL(f"http://{host}/v1"))])
    model = SimpleNamespace(profile=profile, client=SimpleNamespace(replicas=replicas))
    assert lacks_price(Rules(max_spend=1), model) is hosted


@pytest.mark.parametrize("limit", ["--model=openrouter/a/*", "--max-spend=5"])
def test_a_limited_key_cannot_name_other_models_by_a_routers_fields(upstream, through, limit):
    key, other = new_key("ann", limit), new_key("bob")
    client = through("openrouter", KEYED, price={"input": 1})
    fusion = {"type": "openrouter:fusion", "parameters": {"analysis_models": ["b/m"]}}
    for param, fields in {
        "models": {"models": ["b/m"]},
        "preset": {"preset": "wide"},
        "route": {"route": "fallback"},
        "plugins": {"plugins": [{"id": "fusion"}]},
        "fallbacks": {"fallbacks": ["b/m"]},
        "tools[0]": {"tools": [fusion]},
        "model": {"model": "openrouter/a/m@preset/wide"},
    }.items():
        for path in ("/v1/chat/completions", "/v1/completions"):
            refused = client.send(path, {"model": "openrouter/a/m"} | BODIES[path] | fields, key)
            assert (refused.status, refused.error["param"]) == (400, param)
    assert not upstream.sent
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]
    assert client.chat("openrouter/a/m", tools=tools, provider={"sort": "price"}, headers=key).answer == "Hi"
    assert client.chat("openrouter/a/m", models=["b/m"], headers=other).answer == "Hi"
