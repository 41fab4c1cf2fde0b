"""Show a worker's requests to the metrics, the traces and the log."""

import os
import re
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

from thinkwire.pipeline.context import RequestContext
from thinkwire.telemetry.logs import Log, log
from thinkwire.telemetry.metrics import Metrics
from thinkwire.upstreams.http.client import Client
from thinkwire.upstreams.http.replicas import Replica

if TYPE_CHECKING:
    from thinkwire.telemetry.otel import Otel

# W3C Trace Context: version ff and ids of all zeros are invalid, and only a later version may add fields.
_TRACEPARENT = re.compile(
    r"(?!ff|00.{53}-)[0-9a-f]{2}-(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16}-[0-9a-f]{2}(-[!-~]{0,200})?"
)


class Telemetry:
    """`begin` is called for every request, refused or not, and `observers` for each that was for a model."""

    def __init__(self, otlp_endpoint: str | None, lines: Log | None) -> None:
        self.metrics, self.lines, self._otel = Metrics(), lines, _open_otel(otlp_endpoint)
        self.observers = [part.observe for part in (self.metrics, lines, self._otel) if part]

    def begin(self, context: RequestContext) -> None:
        if context.traceparent is not None and not _TRACEPARENT.fullmatch(context.traceparent):
            context.traceparent = context.record.traceparent = None
        if self.lines:
            self.lines.begin(context.record)
        if context.record.api:
            self.metrics.begin(context.record)
            if self._otel:
                self._otel.begin(context)

    def watch(self, clients: Sequence[Client]) -> None:
        """Log and export state changes of these clients' replicas, in place of any given before."""

        def changed(upstream: str, replica: Replica, before: str | None) -> None:
            self.metrics.flush_soon()
            if replica.problem:
                log.warning("The replica %s of %r is down. %s", replica.name, upstream, replica.problem)
            elif before:
                log.warning("The replica %s of %r is up again.", replica.name, upstream)

        for client in clients:
            client.health.on_change = partial(changed, client.name)
        replicas = [(client.name, one) for client in clients for one in client.replicas.all]
        self.metrics.replicas = lambda: {
            (upstream, one.name): not one.problem for upstream, one in replicas if one.problem is not None
        }

    async def close(self) -> None:
        self.metrics.close()
        if self._otel:
            await self._otel.close()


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
