"""Read an upstream's usage, normalized so that `completion` includes the reasoning tokens."""

from thinkwire.core.events import Json, Usage
from thinkwire.core.jsontext import dig, merged
from thinkwire.profiles.dialect import Dialect

# Where DeepSeek and Moonshot give the part of the prompt that was cached.
_CACHED_AT = ("prompt_cache_hit_tokens", "cached_tokens")


def read_usage(fields: Json, dialect: Dialect) -> Usage:
    prompt, completion, total = (
        int(fields.get(f"{kind}_tokens") or 0) for kind in ("prompt", "completion", "total")
    )
    counts = (dig(fields, path) for path in dialect.count_at)
    reasoning = next((count for count in counts if type(count) is int and count > 0), None)
    cached = next((count for key in _CACHED_AT if type(count := fields.get(key)) is int), None)
    if cached and dig(fields, "prompt_tokens_details.cached_tokens") is None:
        fields = merged(fields, {"prompt_tokens_details": {"cached_tokens": cached}})
    gap = total - prompt - completion
    if gap > 0 and (gap == reasoning or dialect.gap_is_thinking):
        completion, reasoning = completion + gap, reasoning or gap
    return Usage(prompt=prompt, completion=completion, reasoning=reasoning, fields=fields)
