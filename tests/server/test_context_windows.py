"""Each API's list of models states the context window of every model and alias."""

import pytest

from tests.support import ollama
from tests.support.gateway import gateway

ALIASES = {"coder": "up/big", "short": {"model": "up/big", "context_window": 4096}, "lost": "nowhere"}
WINDOWS = {"up/big": 32768, "up/silent": None, "coder": 32768, "short": 4096, "lost": None}


@pytest.fixture
def client(upstream):
    upstream.routes["/v1/models"] = {"data": [{"id": "big", "max_model_len": 32768}, {"id": "silent"}]}
    with gateway({"up": upstream.url}, aliases=ALIASES) as client:
        yield client


def test_openais_list(client):
    with client.sdk() as sdk:
        for key in ("context_window", "max_model_len", "context_length"):
            assert {one.id: one.model_extra.get(key) for one in sdk.models.list()} == WINDOWS
        assert sdk.models.retrieve("short").model_extra["context_window"] == 4096


def test_anthropics_list(client):
    with client.anthropic_sdk() as sdk:
        assert {one.id: one.max_input_tokens for one in sdk.models.list()} == WINDOWS
        assert sdk.models.retrieve("short").max_input_tokens == 4096


def test_ollamas_lists(client):
    tags = client.send("/api/tags").body["models"]
    assert {one["name"]: one["details"].get("context_length") for one in tags} == WINDOWS
    with ollama.sdk(client) as sdk:
        assert {one.model: one.context_length or None for one in sdk.ps().models} == WINDOWS
        assert sdk.show("short").modelinfo["unknown.context_length"] == 4096


def test_codexs_catalogue_has_the_models_whose_window_is_known(client):
    catalogue = client.send("/v1/models?client_version=0.177.3").body["models"]

    assert {one["slug"]: one["context_window"] for one in catalogue} == {
        name: window for name, window in WINDOWS.items() if window
    }
    assert "models" not in client.send("/v1/models").body


@pytest.mark.parametrize(
    ("stated", "window"),
    [
        ({"context_length": 131072}, 131072),
        ({"context_window": 131072}, 131072),
        ({"max_context_length": 131072}, 131072),
        ({"max_input_tokens": 200000}, 200000),
        ({"meta": {"n_ctx_train": 131072}}, None),
        ({"max_model_len": "8192", "context_length": 0, "max_input_tokens": True}, None),
    ],
)
def test_the_window_is_read_from_any_providers_list(upstream, stated, window):
    upstream.routes["/v1/models"] = {"data": [{"id": "m"} | stated]}
    with gateway({"up": upstream.url}) as client:
        assert client.send("/v1/models/m").body.get("context_window") == window


def test_llamacpps_window_is_that_of_one_slot(upstream):
    upstream.routes["/props"] = {"default_generation_settings": {"n_ctx": 2048}, "total_slots": 4}
    upstream.routes["/v1/models"] = {"data": [{"id": "m", "meta": {"n_ctx_train": 131072}}]}
    with gateway({"up": upstream.url}) as client:
        assert client.send("/v1/models").body["data"][0]["context_window"] == 2048
        assert client.send("/api/show", {"model": "m"}).body["details"]["context_length"] == 2048


def test_the_option_replaces_what_the_upstream_says(upstream):
    upstream.routes["/v1/models"] = {"data": [{"id": "m", "max_model_len": 32768}]}
    with gateway({"up": upstream.url}, models={"m": {"context_window": 1000}}) as client:
        assert client.send("/v1/models").body["data"][0]["max_model_len"] == 1000
