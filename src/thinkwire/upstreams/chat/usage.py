"""Read an upstream's usage, normalized so that `completion` includes the reasoning tokens."""

from thinkwire.core.events import Json, Usage
from thinkwire.core.jsontext import dig, merged
from thinkwire.profiles.dialect import Dialect


def read_usage(fields: Json, dialect: Dialect) -> Usage:
    prompt, completion = int(fields.get("prompt_tokens") or 0), int(fields.get("completion_tokens") or 0)
    reasoning = None
    for path in dialect.count_at:
        if type(count := dig(fields, path)) is int and count > 0:
            reasoning = count
            break
    # Where DeepSeek and Moonshot give the part of the prompt that was cached.
    cached = fields.get("prompt_cache_hit_tokens") or fields.get("cached_tokens")
    if cached and type(cached) is int and dig(fields, "prompt_tokens_details.cached_tokens") is None:
        fields = merged(fields, {"prompt_tokens_details": {"cached_tokens": cached}})
    gap = int(fields.get("total_tokens") or 0) - prompt - completion
    if gap > 0 and (gap == reasoning or dialect.gap_is_thinking):
        completion, reasoning = completion + gap, reasoning or gap
    return Usage(prompt=prompt, completion=completion, reasoning=reasoning, fields=fields)
