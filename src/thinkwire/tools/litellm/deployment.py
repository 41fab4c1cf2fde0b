"""One entry of LiteLLM's `model_list`, in thinkwire's terms."""

import os
import re
from dataclasses import dataclass
from typing import Annotated, Any
from urllib.parse import urlsplit

import msgspec
import tomli_w
from yarl import URL

from thinkwire.config.settings import Alias
from thinkwire.config.validate import dialect_at
from thinkwire.core.errors import ThinkwireError
from thinkwire.core.events import Json
from thinkwire.core.options import Positive
from thinkwire.profiles.dialect_table import DialectTable
from thinkwire.tools.litellm.providers import PROVIDERS, Provider, split_model, url_variables
from thinkwire.tools.litellm.source import Table

# An allowlist of request fields, since LiteLLM mixes them with its own parameters, some of them secret.
_KINDS: tuple[tuple[Any, str], ...] = (
    (int | float, "temperature top_p min_p presence_penalty frequency_penalty repetition_penalty"),
    (int, "top_k seed max_tokens max_completion_tokens top_logprobs dimensions"),
    (bool, "logprobs parallel_tool_calls enable_thinking"),
    (str, "reasoning_effort verbosity service_tier user encoding_format"),
    (Any, "stop logit_bias response_format tools tool_choice reasoning thinking think chat_template_kwargs"),
)
_FIELDS = {name: kind for kind, names in _KINDS for name in names.split()}
_PRICES = {
    "input_cost_per_token": "input",
    "output_cost_per_token": "output",
    "cache_read_input_token_cost": "cached_input",
}
_FORWARDED_MODES = ("embedding", "rerank", "moderation", "completion")
_SHARES = ("weight", "rpm", "tpm")
_Amount = Annotated[float, msgspec.Meta(ge=0, le=1e9)]
_HOSTED = r"(?a)https://[\w.-]+(?:/|$)"
_REGION_PREFIX = re.compile(r"([a-z]{2}(?:-[a-z]+)+-\d+)/")
_VARIABLE = re.compile(r"\$\{(\w+)\}")


class _Unusable(Exception):
    """The whole entry cannot be carried over."""


@dataclass
class Deployment:
    """`server` has keys of a replica, and `settings` keys of an alias."""

    group: str
    params: Table
    dialect: str | None
    model: str
    # The model behind an Azure deployment whose name does not show it.
    base_model: str | None
    server: Json
    settings: Json
    shares: dict[str, float | None]
    order: int | None
    max_requests: int | None
    forwarded: bool

    @property
    def url(self) -> str:
        """Empty for the dialect's default."""
        return str(self.server.get("url", ""))


def read_deployment(entry: Table, credentials: dict[str, Table], dialects: DialectTable) -> Deployment | None:
    params, info = entry.table("litellm_params"), entry.table("model_info")
    if (name := params.take("litellm_credential_name", str)) in credentials:
        params.fill_from(credentials[name])
    try:
        group = _expanded(entry.take("model_name", str), entry, "model_name")
        if name and name not in credentials:
            raise _Unusable("Its credential is not in `credential_list`")
        if (mode := info.take("mode", str)) not in (None, "chat", "responses", *_FORWARDED_MODES):
            raise _Unusable("There is no route for its `mode`")
        provider, model = split_model(_model(params), params.take("custom_llm_provider", str))
        region = ""
        if provider == "bedrock_mantle" and (prefix := _REGION_PREFIX.match(model)):
            region, model = prefix[1], model[prefix.end() :]
        dialect, server = _server(params, provider, model, region, dialects)
    except _Unusable as reason:
        entry.note("", f"The entry is left out. {reason}.")
        for table in (entry, params, info):
            table.drop()
        return None
    shares = {key: params.take(key, _Amount) or entry.take(key, _Amount) for key in _SHARES}
    for key in _SHARES[1:]:
        if shares[key]:
            params.note(key, "It only weighs replicas. An upstream has `max_requests`, and a key has rates.")
    base_model = dialect == "azure" and (info.take("base_model", str) or params.take("base_model", str))
    return Deployment(
        group,
        params,
        dialect,
        model,
        base_model.rpartition("/")[2] if base_model else None,
        server,
        _settings(params, info),
        shares,
        params.take("order", int),
        params.take("max_parallel_requests", Positive),
        mode in _FORWARDED_MODES,
    )


def _model(params: Table) -> str:
    if not (model := (params.take("model", str) or "").strip()):
        raise _Unusable("It has no `litellm_params.model`")
    return _expanded(model, params, "model")


def _expanded(name: str, table: Table, key: str) -> str:
    """Expand a variable in a name now, since the config's structure depends on the name."""
    if variable := _VARIABLE.fullmatch(name):
        if not (name := os.environ.get(variable[1], "")):
            raise _Unusable(f"Its `{key}` is the variable {variable[1]}: set that, and import again")
        table.note(key, f"It is written out as the variable {variable[1]} has it now.")
    return name


def _server(
    params: Table, name: str, model: str, region: str, dialects: DialectTable
) -> tuple[str | None, Json]:
    source = params.source
    if name == "bedrock":
        raise _Unusable("Bedrock is served only at its Mantle endpoint, which has other names and keys")
    url = (params.take("api_base", str) or params.take("base_url", str) or "").strip().rstrip("/")
    if not (provider := PROVIDERS.get(name) or (Provider(None) if url and not name else None)):
        which = f"The provider {name!r} is not known" if name else "Its model names no provider"
        raise _Unusable(f"{which}. If it has an OpenAI-compatible URL, use `openai/` and `api_base`")
    is_inherited = not url
    if not url and name in ("openai", "anthropic"):
        url = source.module.take("api_base", str) or ""
    if not (url or provider.url_variable):
        url = params.take_from_environment("api_base", *url_variables(name)) or ""
    url = (url or source.variables.take(provider.url_variable, str) or "").rstrip("/")
    dialect, server = provider.dialect, Json()
    if url and name == "openai":
        # In LiteLLM, `openai/` means any OpenAI-compatible server.
        dialect = dialect_at(URL(url), dialects) if re.match(_HOSTED, url) else None
        has_key = source.variables.take("OPENAI_API_KEY") or os.environ.get("OPENAI_API_KEY")
        provider = Provider(dialect, key_variable="OPENAI_API_KEY" if is_inherited and has_key else "")
    elif url and name == "anthropic":
        url = url.removesuffix("/messages").removesuffix("/v1") + "/v1"
        dialect = dialect if model.startswith("claude") else "messages"
    elif url and name in ("gemini", "vertex_ai", "cohere"):
        raise _Unusable("Its `api_base` is for the provider's own protocol, which is not spoken")
    elif name == "vertex_ai":
        url, server = _vertex_url(params), {"api_key_command": "gcloud auth print-access-token"}
        params.note("model", "Vertex's token now comes from `gcloud`, which has to be logged in.")
    elif name == "bedrock_mantle" and not url:
        region = (
            params.take("aws_region_name", str)
            or region
            or params.take_from_environment(
                "aws_region_name", "BEDROCK_MANTLE_REGION", "AWS_REGION_NAME", "AWS_REGION"
            )
            or "us-east-1"
        )
        url = f"https://bedrock-mantle.{region}.api.aws"
    if url and not (url.startswith("${") or (url.startswith(("http://", "https://")) and host_of(url))):
        raise _Unusable("Its `api_base` is not a URL")
    if url and dialect is None and not urlsplit(url).path and host_of(url):
        params.note("api_base", "It has no path, so /v1 is added.")
    url = url or provider.url or (provider.url_variable and source.variable(provider.url_variable))
    known = dialects.get(dialect or "generic")
    if not (key := params.take("api_key", str)) and (variable := provider.key_variable or known.key_variable):
        key = source.variable(variable)
    headers: dict[str, str] = {}
    for spelling in ("headers", "extra_headers"):
        headers |= {key: str(one) for key, one in (params.take(spelling, Json) or {}).items()}
    if organization := params.take("organization", str):
        headers["OpenAI-Organization"] = organization
    given = {"url": url != known.url and url, "api_key": not server and key, "headers": headers}
    return dialect, {key: value for key, value in given.items() if value} | server


def _vertex_url(params: Table) -> str:
    def given(what: str) -> str | None:
        own = params.take(f"vertex_{what}", str) or params.take(f"vertex_ai_{what}", str)
        return own or params.source.module.take(f"vertex_{what}", str) or None

    project = given("project") or params.source.variable("VERTEXAI_PROJECT")
    location = (
        given("location")
        or params.take_from_environment("vertex_location", "VERTEXAI_LOCATION", "VERTEX_LOCATION")
        or "us-central1"
    )
    if (variable := _VARIABLE.fullmatch(location)) and os.environ.get(variable[1]):
        location = _expanded(location, params, "vertex_location")  # The host's form depends on it.
    host = f"{location}-aiplatform.googleapis.com"
    if location == "global":
        host = "aiplatform.googleapis.com"
    elif location.isalpha():
        host = f"aiplatform.{location}.rep.googleapis.com"
    return f"https://{host}/v1/projects/{project}/locations/{location}"


def host_of(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        return ""


def _settings(params: Table, info: Table) -> Json:
    request: Json = {}
    given = [(key, key, params.take(key, kind)) for key, kind in _FIELDS.items()]
    given += [(f"extra_body.{key}", key, one) for key, one in (params.take("extra_body", Json) or {}).items()]
    for setting, key, value in given:
        if value is not None and (problem := _problem_with({key: value})):
            params.note(setting, problem)
        elif value is not None:
            request[key] = value
    if problem := _problem_with(request):
        params.note("", f"Its fields of a request are left out. {problem}")
        request = {}
    price: dict[str, float] = {}
    for table in (info, params):
        costs = ((name, table.take(key, _Amount)) for key, name in _PRICES.items())
        price |= {name: round(cost * 1_000_000, 9) for name, cost in costs if cost is not None}
    shape = params.take("merge_reasoning_content_in_choices", bool) and "inline"
    return {key: one for key, one in (("request", request), ("price", price), ("thinking_as", shape)) if one}


def _problem_with(request: Json) -> str | None:
    try:
        Alias(model="any", request=request)
        tomli_w.dumps(request)
    except (ValueError, ThinkwireError) as error:
        return f"{str(error).rstrip('.')}."
    except TypeError:
        return "It holds a null, which TOML cannot."
    return None
