"""Export a span and metrics for each request to a model, by OpenTelemetry's GenAI conventions."""

import asyncio
import threading
import uuid
from importlib.metadata import version

from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.metrics import Histogram
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.resources import OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.trace import Span, SpanKind, StatusCode, set_span_in_context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from thinkwire.core.events import Json
from thinkwire.core.record import Record
from thinkwire.pipeline.context import RequestContext
from thinkwire.telemetry.labels import ModelLabels

_CLOSE_SECONDS = 2
_MAX_TEXT = 200
_SECONDS = [0.01 * 2**power for power in range(18)]
_TOKENS = [4**power for power in range(14)]

# The conventions' names, where they differ from those of the routes and the dialects.
_OPERATIONS = {"responses": "chat", "messages": "chat", "ollama": "chat", "completions": "text_completion"}
_PROVIDERS = {
    **dict.fromkeys(("azure", "azure-responses"), "azure.ai.openai"),
    **dict.fromkeys(("bedrock", "bedrock-claude", "bedrock-gpt"), "aws.bedrock"),
    **dict.fromkeys(("vertex", "vertex-claude"), "gcp.vertex_ai"),
    "gemini": "gcp.gemini",
    "mistral": "mistral_ai",
    "moonshot": "moonshot_ai",
    "openai-responses": "openai",
    "xai": "x_ai",
}
_INFERENCE = ("chat", "text_completion")
# The conventions ask for the billed tokens, where those differ from the used ones.
_USAGE = {
    "input_tokens": "billed_prompt_tokens",
    "output_tokens": "billed_completion_tokens",
    "cache_read.input_tokens": "cached_tokens",
    "reasoning.output_tokens": "reasoning_tokens",
}


class Otel:
    """Exports with its own providers, never the process's global ones."""

    def __init__(self, traces_url: str | None, metrics_url: str | None) -> None:
        ours = {"service.name": "thinkwire", "service.version": version("thinkwire")}
        # Without an id for each worker, their cumulative sums would be taken for one series.
        resource = Resource.create(ours).merge(OTELResourceDetector().detect())
        resource = resource.merge(Resource({"service.instance.id": str(uuid.uuid4())}))
        self._traces = TracerProvider(resource=resource, shutdown_on_exit=False)
        if traces_url:
            self._traces.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(traces_url)))
        readers = [PeriodicExportingMetricReader(OTLPMetricExporter(metrics_url))] if metrics_url else []
        self._meters = MeterProvider(readers, resource, shutdown_on_exit=False)
        self._tracer = self._traces.get_tracer("thinkwire") if traces_url else None
        self._propagator = TraceContextTextMapPropagator()
        self._spans: dict[str, Span] = {}
        self._labels = ModelLabels()
        meter = self._meters.get_meter("thinkwire")

        def histogram(name: str, unit: str) -> Histogram:
            bounds = _SECONDS if unit == "s" else _TOKENS
            return meter.create_histogram(
                f"gen_ai.client.inference.{name}", unit, explicit_bucket_boundaries_advisory=bounds
            )

        self._duration = histogram("duration", "s")
        self._first_chunk = histogram("time_to_first_chunk", "s")
        self._sizes = {
            kind: histogram(f"operation.{kind}", "{token}") for kind in ("input_tokens", "output_tokens")
        }
        self._usage = {
            kind: meter.create_counter(f"gen_ai.client.inference.usage.{kind}", "{token}") for kind in _USAGE
        }

    def begin(self, context: RequestContext) -> None:
        if self._tracer is None:
            return
        record, headers = context.record, dict[str, str]()
        operation = _OPERATIONS.get(record.api, record.api)
        parent = self._propagator.extract({"traceparent": context.traceparent or ""}, Context())
        self._spans[record.id] = span = self._tracer.start_span(
            operation, parent, SpanKind.CLIENT, {"gen_ai.operation.name": operation}
        )
        self._propagator.inject(headers, set_span_in_context(span))
        context.traceparent = headers.get("traceparent")
        record.traceparent = record.traceparent or context.traceparent

    def observe(self, record: Record) -> None:
        operation = _OPERATIONS.get(record.api, record.api)
        provider = record.dialect or record.model.partition("/")[0] or "thinkwire"
        common = {
            "gen_ai.operation.name": operation,
            "gen_ai.provider.name": _PROVIDERS.get(provider, provider),
        }
        usage = {kind: count for kind, field in _USAGE.items() if (count := getattr(record, field)) > 0}
        if span := self._spans.pop(record.id, None):
            _end(span, record, common, usage)
        if operation in _INFERENCE:
            self._measure(record, common, usage)

    async def close(self) -> None:
        """Shut down in daemon threads, since the SDK would otherwise wait for all its retries."""
        threads = [threading.Thread(target=one.shutdown, daemon=True) for one in (self._traces, self._meters)]
        for thread in threads:
            thread.start()
        await asyncio.gather(*(asyncio.to_thread(thread.join, _CLOSE_SECONDS) for thread in threads))

    def _measure(self, record: Record, labels: Json, usage: dict[str, int]) -> None:
        if model := self._labels.of(record).partition("/")[2]:
            labels = labels | {"gen_ai.request.model": model}
        self._duration.record(record.duration, labels | _failure(record))
        if record.stream and record.first_token is not None:
            self._first_chunk.record(record.first_token, labels)
        for kind, count in usage.items():
            self._usage[kind].add(count, labels | {"gen_ai.token.modality": "unknown"})
            if kind in self._sizes:
                self._sizes[kind].record(count, labels)


def _end(span: Span, record: Record, common: Json, usage: dict[str, int]) -> None:
    model = record.model.partition("/")[2][:_MAX_TEXT]
    known: Json = {
        "gen_ai.request.model": model,
        "gen_ai.request.stream": record.stream,
        "gen_ai.response.time_to_first_chunk": record.stream and record.first_token,
        "thinkwire.request_id": record.id,
        "thinkwire.api": record.api,
        "thinkwire.key": record.key,
        "thinkwire.requested_model": record.requested[:_MAX_TEXT],
        "thinkwire.outcome": record.outcome,
        "thinkwire.count": record.count,
        "thinkwire.thinking_ended": record.thinking_ended,
        "thinkwire.time_to_first_answer": record.first_answer,
        "thinkwire.cost": record.cost,
    }
    span.update_name(f"{common['gen_ai.operation.name']} {model}".rstrip())
    span.set_attributes(
        common
        | _failure(record)
        | {f"gen_ai.usage.{kind}": count for kind, count in usage.items()}
        | {name: value for name, value in known.items() if value}
    )
    if record.outcome == "error":
        span.set_status(StatusCode.ERROR)
    span.end()


def _failure(record: Record) -> Json:
    """The error type is the status, because an upstream's error codes are unbounded."""
    if record.outcome == "ok":
        return {}
    return {"error.type": str(record.status) if record.outcome == "error" else record.outcome}
