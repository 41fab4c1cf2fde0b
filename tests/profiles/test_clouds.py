"""Where each cloud has its routes, from its SDK, and how providers list models and ask for a pause."""

import msgspec
import pytest
from aiohttp import web

from tests.support import providers as play
from tests.support.gateway import gateway
from tests.support.protocols import chat_loop
from tests.support.protocols.messages import Messages, events, message
from tests.support.protocols.responses import Responses
from tests.support.providers.gemini import SIGNATURE
from tests.support.records import ledger
from tests.support.scripted import error, says
from thinkwire.config.settings import Settings
from thinkwire.config.validate import resolve_upstreams
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.upstreams.http.errors import response_error, retry_after

ANSWER = says([{"content": play.ANSWER}])
PROJECT = "/v1/projects/p/locations/global"


def cloud(upstream, through, dialect, path=""):
    return through(
        "cloud", {"url": upstream.url.removesuffix("/v1") + path, "dialect": dialect, "api_key": "the-key"}
    )


@pytest.mark.parametrize(
    ("name", "url", "dialect"),
    [
        ("aws", "https://bedrock-mantle.us-east-1.api.aws/openai/v1", "bedrock"),
        ("gcp", f"https://us-east5-aiplatform.googleapis.com{PROJECT}", "vertex"),
        ("hf", "https://router.huggingface.co", "huggingface"),
        ("bedrock", "https://gateway.example.com/api/v1", None),
    ],
)
def test_a_cloud_is_known_by_its_host(name, url, dialect):
    settings = msgspec.convert({"upstreams": {name: {"url": url}}}, Settings)
    assert resolve_upstreams(settings, DialectTable())[name].dialect == dialect


@pytest.mark.parametrize(
    ("path", "chat", "model"),
    [
        ("", "/openai/v1/chat/completions", "gpt-5.6"),
        ("/openai/v1/", "/openai/v1/chat/completions", "gpt-5.6"),
        ("/openai/responses?api-version=2025-04-01-preview", "/openai/v1/chat/completions", "gpt-5.6"),
        (
            "/openai/deployments/ours/chat/completions?api-version=1",
            "/openai/deployments/ours/chat/completions?api-version=1",
            "ours",
        ),
    ],
)
def test_each_of_azures_urls_leads_to_both_routes(upstream, through, path, chat, model):
    upstream.routes |= {chat.partition("?")[0]: ANSWER, "/openai/v1/responses": Responses(maker="azure")}
    client = cloud(upstream, through, "azure", path)
    assert client.chat("cloud/gpt-5.6").answer == play.ANSWER
    assert client.chat("cloud/gpt-5.6", tools=play.TOOLS, reasoning_effort="low").finishes == ["tool_calls"]
    assert (upstream.paths, upstream.sent[-1]["model"]) == ([chat, "/openai/v1/responses"], model)


@pytest.mark.parametrize("model", ["anthropic.claude-haiku-4-5", "openai.gpt-5.5"])
def test_bedrock_serves_each_family_on_its_own_route(upstream, through, model):
    claude, gpt = Messages().on(upstream), Responses()
    upstream.routes = {
        "/anthropic/v1/messages": lambda body: claude(
            body | {"model": body["model"].removeprefix("anthropic.")}
        ),
        "/openai/v1/responses": gpt,
        "/v1/chat/completions": ANSWER,
    }
    client = cloud(upstream, through, "bedrock", "/anthropic")
    server = claude if "claude" in model else gpt
    chat_loop(client, f"cloud/{model}", (), steps=2, reasoning_effort="low")
    assert (server.heard[-1][0].thinking, server.refused) == (play.thought(0), [])
    assert client.chat("cloud/openai.gpt-oss-120b").answer == play.ANSWER
    assert {headers["Authorization"] for headers in upstream.headers} == {"Bearer the-key"}


def test_vertex_takes_claudes_name_in_the_path_and_the_version_in_the_body(upstream, through):
    name = "claude-opus-4@20250514"
    upstream.routes = {
        f"{PROJECT}/publishers/anthropic/models/{name}:streamRawPredict": events(
            message([{"type": "text", "text": "14"}])
        ),
        f"{PROJECT}/endpoints/openapi/chat/completions": ANSWER,
    }
    client = cloud(upstream, through, "vertex", PROJECT)
    assert (
        client.send(
            "/v1/messages",
            {"model": f"cloud/{name}", "messages": play.QUESTION, "max_tokens": 99, "top_k": 5},
        ).status
        == 200
    )
    sent = upstream.sent[0]
    assert (sent["anthropic_version"], sent["top_k"], "model" in sent) == ("vertex-2023-10-16", 5, False)
    assert client.chat("cloud/google/gemini-3.5-flash").answer == play.ANSWER
    assert {headers["Authorization"] for headers in upstream.headers} == {"Bearer the-key"}
    assert (client.chat("cloud/claude-a/b").error["param"], len(upstream.paths)) == ("model", 2)


def test_a_beta_joins_those_of_the_config(upstream, through):
    Messages().on(upstream)
    client = through("anthropic", {"headers": {"Anthropic-Beta": "ours"}})
    client.chat("anthropic/claude-opus-5", thinking={"type": "adaptive", "display": "updates"})
    assert upstream.headers[0].getall("anthropic-beta") == ["ours,thinking-display-updates-2026-08-18"]


def test_every_page_of_anthropics_models_is_listed(upstream, through):
    models = [{"id": f"claude-{n}"} for n in range(25)]

    def page(body):
        later = upstream.paths[-1].endswith("after_id=claude-19")
        return {"data": models[20:] if later else models[:20], "has_more": not later}

    upstream.routes["/v1/models"] = page
    assert len(through("anthropic").send("/v1/models").body["data"]) == 25


def test_geminis_models_are_found_by_their_bare_names(upstream, through):
    upstream.lists("models/gemini-3.5-flash")
    upstream.chat(ANSWER)
    assert through("gemini").chat("gemini-3.5-flash").answer == play.ANSWER


def test_a_pause_is_read_wherever_the_provider_gives_it():
    lines = [b"retry-after: 2\r\n", b"retry-after-ms: 1500\r\n"]
    assert retry_after(response_error("openai", 429, lines, b"{}")) == 1.5
    details = [{"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "29.2s"}]
    error = response_error(
        "gemini", 429, [], msgspec.json.encode([{"error": {"code": 429, "details": details}}])
    )
    assert (retry_after(error), error.headers) == (30, {"Retry-After": "30"})


@pytest.mark.parametrize(
    ("price", "cost"), [({}, 2.5 * 0.6 + 4 * 0.4), ({"cache_write": 3, "cache_write_1h": 5}, 3.8)]
)
def test_writing_to_the_cache_has_its_own_price(upstream, price, cost):
    reply = message([{"type": "text", "text": "14"}])
    reply["usage"] = {"input_tokens": 0, "output_tokens": 1, "cache_creation_input_tokens": 10**6}
    reply["usage"]["cache_creation"] = {
        "ephemeral_5m_input_tokens": 600_000,
        "ephemeral_1h_input_tokens": 400_000,
    }
    upstream.routes[Messages.path] = web.json_response(reply)
    with gateway({"anthropic": upstream.url}, price={"input": 2} | price) as client:
        client.chat("anthropic/claude-sonnet-5-5")
    assert ledger("cost") == [(pytest.approx(cost),)]


@pytest.mark.parametrize(
    ("model", "call_id", "wanted"),
    [
        ("gemini-3.5-flash", "call_signed0001", "c2lnbmVk"),
        ("gemini-3.5-flash", "call_foreign001", "skip_thought_signature_validator"),
        ("gemini-2.5-pro", "call_signed0001", "c2lnbmVk"),
        ("gemini-2.5-pro", "call_foreign001", None),
    ],
)
def test_gemini_on_vertex_gets_back_the_signature_that_a_client_dropped(
    upstream, through, model, call_id, wanted
):
    route, client = (
        f"{PROJECT}/endpoints/openapi/chat/completions",
        cloud(upstream, through, "vertex", PROJECT),
    )
    function = {"name": play.TOOLS[0]["function"]["name"], "arguments": "{}"}
    signature = {"extra_content": {"google": {"thought_signature": "c2lnbmVk"}}}
    signed = {"index": 0, "id": "call_signed0001", "type": "function", "function": function} | signature
    upstream.routes[route] = says([{"tool_calls": [signed]}], "tool_calls")
    assert client.chat(f"cloud/google/{model}", play.QUESTION, tools=play.TOOLS).finishes == ["tool_calls"]

    upstream.routes[route] = ANSWER
    call = {"id": call_id, "type": "function", "function": function}
    turns = [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": "14"},
    ]
    client.chat(f"cloud/google/{model}", [*play.QUESTION, *turns], tools=play.TOOLS)
    assert play.at(upstream.sent[-1]["messages"][-2]["tool_calls"][0], SIGNATURE) == wanted


SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "additionalProperties": False}
STRUCTURED = {
    "response_format": {"type": "json_schema", "json_schema": {"name": "count", "schema": SCHEMA}},
    "tools": [{"type": "function", "function": {"name": "f", "parameters": SCHEMA, "strict": True}}],
}


@pytest.mark.parametrize(
    ("model", "has_grammars", "calls"),
    [("claude-opus-4-8", False, 1), ("claude-haiku-4-5", False, 3), ("claude-haiku-4-5", True, 1)],
)
def test_claude_on_bedrock_is_told_a_schema_that_it_cannot_be_given(
    upstream, through, model, has_grammars, calls
):
    def mantle(body):
        if not has_grammars and "format" in body.get("output_config", {}):
            return error(400, "output_config.format: Extra inputs are not permitted")
        if not has_grammars and "strict" in body["tools"][0]:
            return error(400, "tools.0.custom.strict: Extra inputs are not permitted")
        return events(message([{"type": "text", "text": '{"n": 14}'}]))

    upstream.routes["/anthropic/v1/messages"] = mantle
    reply = cloud(upstream, through, "bedrock").chat(f"cloud/anthropic.{model}", **STRUCTURED)
    assert (reply.answer, len(upstream.sent)) == ('{"n": 14}', calls)
    sent = upstream.sent[-1]
    assert sent["tools"][0]["input_schema"] == SCHEMA
    assert ("JSON Schema" in str(sent.get("system")), "strict" in sent["tools"][0]) == (
        not has_grammars,
        has_grammars,
    )
