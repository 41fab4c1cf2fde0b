"""A model as Ollama lists and shows it."""

import hashlib
from datetime import UTC, datetime

from thinkwire.core.events import Json
from thinkwire.reasoning.model import ModelProfile

# The release of Ollama whose API this is. Clients refuse a server whose version is too low.
VERSION = "0.32.15"
_MAX_TIMESTAMP = 253402300799


def tags_entry(entry: Json) -> Json:
    """Convert a /v1/models entry to an /api/tags entry. Clients need a digest, so the name is hashed."""
    name = entry["id"]
    return {
        "name": name,
        "model": name,
        "modified_at": _created(entry),
        "size": 0,
        "digest": hashlib.sha256(name.encode()).hexdigest(),
        "details": _details("", entry.get("context_window")),
    }


def ps_entry(entry: Json) -> Json:
    """The same for /api/ps. Loading is left to the upstream, so every model counts as loaded for good."""
    never = datetime.fromtimestamp(_MAX_TIMESTAMP, UTC)
    window = entry.get("context_window", 0)
    return tags_entry(entry) | {"expires_at": never, "size_vram": 0, "context_length": window}


def show_body(model: ModelProfile, entry: Json) -> Json:
    family = model.facts.format_name or "unknown"
    info: Json = {"general.architecture": family, "general.basename": model.name}
    if model.context_window:
        info[f"{family}.context_length"] = model.context_window
    return {
        "modified_at": _created(entry),
        "details": _details(family, model.context_window),
        "model_info": info,
        "capabilities": ["completion", "tools", *(["thinking"] if model.facts.thinks else [])],
    }


def _created(entry: Json) -> datetime:
    seconds = entry.get("created")
    return datetime.fromtimestamp(
        seconds if type(seconds) is int and 0 < seconds <= _MAX_TIMESTAMP else 0, UTC
    )


def _details(family: str, context_window: int | None) -> Json:
    unknown = dict.fromkeys(("parent_model", "format", "parameter_size", "quantization_level"), "")
    known = {"context_length": context_window} if context_window else {}
    return unknown | {"family": family, "families": [family] if family else []} | known
