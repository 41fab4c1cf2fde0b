"""Attach the metrics, the traces and the log to a worker's requests."""

import os
import re
from contextlib import AsyncExitStack
from typing import TYPE_CHECKING

from aiohttp import web

from thinkwire.server.context import CONTEXT
from thinkwire.server.http import log
from thinkwire.server.services import Route, Services
from thinkwire.telemetry.logs import PROCESS_LOG

if TYPE_CHECKING:
    from thinkwire.telemetry.otel import Otel

# W3C Trace Context: version ff and ids of all zeros are invalid, and only a later version may add fields.
_TRACEPARENT = re.compile(
    r"(?!ff|00.{53}-)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{0,200})?"
)


def attach_telemetry(stack: AsyncExitStack, services: Services) -> None:
    metrics, lines, otel = services.metrics, PROCESS_LOG.get(), _open_otel(services.settings.otlp_endpoint)

    async def begin(http: web.Request, route: Route) -> None:
        context = http[CONTEXT]
        if context.traceparent is not None and not _TRACEPARENT.fullmatch(context.traceparent):
            context.traceparent = context.record.traceparent = None
        if lines:
            lines.begin(http, route)
        if route.api:
            metrics.begin(context.record)
            if otel:
                otel.begin(context)

    # First, so that a refused request is seen too.
    services.admissions.insert(0, begin)
    services.observers += [part.observe for part in (metrics, lines, otel) if part]
    stack.callback(metrics.close)
    if otel:
        stack.push_async_callback(otel.close)


def _open_otel(endpoint: str | None) -> "Otel | None":
    urls = [_url(endpoint, signal) for signal in ("traces", "metrics")]
    if not any(urls):
        return None
    from thinkwire.telemetry.otel import Otel

    return Otel(*urls)


def _url(endpoint: str | None, signal: str) -> str | None:
    """The config's endpoint, else what the standard variables say."""
    if endpoint:
        return f"{endpoint.rstrip('/')}/v1/{signal}"
    own, common = f"OTEL_EXPORTER_OTLP_{signal.upper()}_", "OTEL_EXPORTER_OTLP_"
    base = os.environ.get(f"{common}ENDPOINT")
    url = os.environ.get(f"{own}ENDPOINT") or (_url(base, signal) if base else None)
    if not url or os.environ.get(f"OTEL_{signal.upper()}_EXPORTER") == "none":
        return None
    if (os.environ.get(f"{own}PROTOCOL") or os.environ.get(f"{common}PROTOCOL")) == "grpc":
        log.warning("No %s are exported: the environment asks for gRPC. Use http/protobuf.", signal)
        return None
    return url
