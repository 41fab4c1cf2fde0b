"""The token counts of a reply as Llama Stack's `metrics` list, which its clients read."""

from datetime import UTC, datetime

from thinkwire.core.events import Json, Usage
from thinkwire.core.ids import random_hex


def metrics_list(usage: Usage, model: str, provider: str, traceparent: str | None) -> list[Json]:
    counts = {
        "prompt_tokens": usage.prompt,
        "completion_tokens": usage.completion,
        "total_tokens": usage.prompt + usage.completion,
    }
    if usage.reasoning:
        counts["reasoning_tokens"] = usage.reasoning
    shared = {
        "trace_id": traceparent[3:35] if traceparent else random_hex(16),
        "span_id": random_hex(8),
        "timestamp": datetime.now(UTC),
        "attributes": {"model_id": model, "provider_id": provider},
        "type": "metric",
    }
    return [shared | {"metric": name, "value": value, "unit": "tokens"} for name, value in counts.items()]
