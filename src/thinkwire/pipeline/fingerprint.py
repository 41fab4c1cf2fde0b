"""Hash the config that decides a model's replies, so that a sweep can tell stale results."""

import hashlib

import msgspec

from thinkwire.config.settings import Settings
from thinkwire.core.errors import ApiError
from thinkwire.core.events import Json
from thinkwire.core.key_rules import Rules
from thinkwire.core.options import ModelOptions
from thinkwire.pipeline.router import Destination

# What vLLM and llama.cpp say of the weights, in their lists of models.
_WEIGHTS = ("root", "meta")
# The options that change no reply.
_INCIDENTAL = ("keep_text",)


async def fingerprint(settings: Settings, destination: Destination, rules: Rules) -> str:
    """Only what the user has set counts, so that a new release of thinkwire leaves it as it is."""
    upstream, name, aliases = destination
    options = settings.for_model(upstream.name, name, ModelOptions(), aliases)
    dialect = upstream.as_named.dialect
    try:
        listed: Json = next((entry for entry in await upstream.models() if entry["id"] == name), {})
    except ApiError as error:
        if error.is_transient:
            raise
        listed = {}
    inputs = {
        "model": f"{upstream.name}/{name}",
        "weights": [listed.get(key) for key in _WEIGHTS],
        "options": {key: one for key, one in msgspec.to_builtins(options).items() if key not in _INCIDENTAL},
        "requests": [alias.request for alias in aliases.values() if alias.request],
        "dialect": [dialect, settings.dialects.get(dialect)],
        "format": settings.formats.get(options.reasoning_parser or ""),
        "key": [rules.budget, rules.max_budget, rules.early_stop],
    }
    encoded = msgspec.json.encode(_without_unset(msgspec.to_builtins(inputs)), order="sorted")
    return hashlib.sha256(encoded).hexdigest()[:32]


def _without_unset(value: object) -> object:
    if isinstance(value, dict):
        return {key: _without_unset(one) for key, one in value.items() if one is not None}
    return value
