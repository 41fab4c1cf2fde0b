"""Refuse what would let a key get round its list of models or its spending limit."""

from ipaddress import ip_address

from thinkwire.core.errors import ApiError, bad_field
from thinkwire.core.events import Json
from thinkwire.core.jsontext import dig
from thinkwire.core.key_rules import Rules
from thinkwire.upstreams.model import Model

# Fields by which a router calls other models than the one named: OpenRouter's, LiteLLM's and Vercel's.
_ROUTING_FIELDS = (
    *("models", "route", "preset", "plugins"),
    *("fallbacks", "context_window_fallbacks", "content_policy_fallbacks"),
    "providerOptions.gateway.models",
)
# OpenRouter's own tools include some that consult other models, and a preset can name fallbacks.
_ROUTER_TOOL, _PRESET = "openrouter:", "@preset/"
_PRIVATE_DOMAINS = (".localhost", ".local", ".internal", ".lan", ".home.arpa", ".svc", ".ts.net")


def check_routing(rules: Rules, name: str, fields: Json) -> None:
    """`name` and `fields` are the client's own. What an alias adds is the operator's choice."""
    if rules.models is None and not rules.limits_spending:
        return
    found = [path for path in _ROUTING_FIELDS if dig(fields, path)]
    if isinstance(tools := fields.get("tools"), list):
        kinds = (str(dig(tool, "type")) for tool in tools)
        found += (f"tools[{at}]" for at, kind in enumerate(kinds) if kind.startswith(_ROUTER_TOOL))
    if _PRESET in name and not any(_PRESET in pattern for pattern in rules.models or ()):
        found.append("model")
    if found:
        raise bad_field(
            found[0],
            "could call other models, so a key with a list of models or a spending limit may not use it",
        )


def lacks_price(rules: Rules, model: Model) -> bool:
    """Whether the key's spending limit could not bind on this model."""
    return rules.limits_spending and model.profile.options.price is None and _is_hosted(model)


def check_price(rules: Rules, model: Model) -> None:
    if lacks_price(rules, model):
        name = model.profile.full_name
        raise ApiError(
            403,
            f"This key has a spending limit, and the hosted model {name!r} has no price. In the gateway's "
            f'config, set `price = {{ input = 1.0, output = 4.0 }}` under [models."{name}"], with its own '
            "prices for a million tokens, or 0 if it is free.",
            code="model_not_priced",
            param="model",
        )


def _is_hosted(model: Model) -> bool:
    """A provider is hosted even behind a proxy, and an engine is not. For the rest, the address decides."""
    dialect = model.profile.dialect
    is_provider = bool(dialect.key_variable or dialect.hosts)
    if is_provider and not dialect.self_hostable:
        return True
    is_engine = not (is_provider or dialect.controls_as_sent or dialect.wire != "chat")
    return not is_engine and any(_is_public(one.base.host or "") for one in model.client.replicas.all)


def _is_public(host: str) -> bool:
    try:
        return ip_address(host).is_global
    except ValueError:
        return "." in host and not host.endswith(_PRIVATE_DOMAINS)
