import socket
import subprocess
import sys
import threading
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from tests.support.gateway import gateway
from tests.support.scripted import error

TRACE, PARENT = "a1" * 16, "b2" * 8
TRACEPARENT = f"00-{TRACE}-{PARENT}-01"


class Collector(ThreadingHTTPServer):
    def __init__(self):
        self.bodies = bodies = defaultdict(list)

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                bodies[self.path].append(self.rfile.read(int(self.headers["Content-Length"])))
                self.send_response_only(200)
                self.end_headers()

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"

    def spans(self):
        self.traces = [ExportTraceServiceRequest.FromString(body) for body in self.bodies["/v1/traces"]]
        return [span for one in self.traces for span in one.resource_spans[0].scope_spans[0].spans]

    def points(self):
        last = ExportMetricsServiceRequest.FromString(self.bodies["/v1/metrics"][-1])
        return {
            metric.name.removeprefix("gen_ai.client.inference."): [
                *getattr(metric, metric.WhichOneof("data")).data_points
            ]
            for metric in last.resource_metrics[0].scope_metrics[0].metrics
        }


def attributes(holder):
    return {one.key: getattr(one.value, one.value.WhichOneof("value")) for one in holder.attributes}


@pytest.fixture
def collector():
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_the_span_stands_between_the_client_and_the_upstream(upstream, collector, stream):
    with gateway({"vllm": upstream.url}, otlp_endpoint=collector.url, keep_text=True) as client:
        reply = client.chat("vllm/m", "private prompt", stream=stream, headers={"traceparent": TRACEPARENT})
    (span,) = collector.spans()
    assert (span.name, span.kind) == ("chat m", span.SPAN_KIND_CLIENT)
    assert (span.trace_id.hex(), span.parent_span_id.hex()) == (TRACE, PARENT)
    assert upstream.headers[0]["traceparent"] == f"00-{TRACE}-{span.span_id.hex()}-01"
    assert {
        "gen_ai.provider.name": "vllm",
        "gen_ai.request.model": "m",
        "gen_ai.usage.input_tokens": 10,
        "gen_ai.usage.output_tokens": 50,
        "gen_ai.usage.reasoning.output_tokens": 40,
        "thinkwire.request_id": reply.headers["x-request-id"],
    }.items() <= attributes(span).items()
    points = collector.points()
    assert [point.as_int for point in points["usage.reasoning.output_tokens"]] == [40]
    assert (points["operation.output_tokens"][0].sum, points["duration"][0].count) == (50, 1)
    assert ("time_to_first_chunk" in points) == stream
    assert not any(b"private" in body for bodies in collector.bodies.values() for body in bodies)


def test_the_standard_variables_turn_it_on_and_a_failure_is_marked(upstream, collector, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url + "/")
    monkeypatch.setenv("OTEL_SERVICE_NAME", "mine")
    upstream.chat(lambda body: error(429, "private"))
    with gateway({"vllm": upstream.url}) as client:
        client.chat("vllm/m", headers={"traceparent": "nonsense"})
    (span,) = collector.spans()
    assert (span.status.code, span.parent_span_id) == (span.status.STATUS_CODE_ERROR, b"")
    assert (
        attributes(span)["error.type"] == attributes(collector.points()["duration"][0])["error.type"] == "429"
    )
    assert attributes(collector.traces[0].resource_spans[0].resource)["service.name"] == "mine"


def test_an_unsampled_trace_stays_unsampled(upstream, collector):
    with gateway({"vllm": upstream.url}, otlp_endpoint=collector.url) as client:
        client.chat("vllm/m", headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})
    assert (collector.spans(), upstream.headers[0]["traceparent"][-3:]) == ([], "-00")


def test_with_it_off_only_a_valid_traceparent_is_passed_on(upstream, through):
    valid = [TRACEPARENT, f"01-{TRACE}-{PARENT}-01-later"]
    malformed = [
        *(
            "",
            "nonsense",
            TRACEPARENT.upper(),
            TRACEPARENT + "-more",
            TRACEPARENT[:-1],
            "ff" + TRACEPARENT[2:],
        ),
        *(TRACEPARENT.replace(part, "0" * len(part)) for part in (TRACE, PARENT)),
    ]
    client = through()
    for header in valid + malformed:
        client.chat("vllm/m", headers={"traceparent": header})
    assert [sent.get("traceparent") for sent in upstream.headers] == valid + [None] * len(malformed)


def test_with_it_off_it_is_not_imported(upstream):
    program = f"""
import sys
from thinkwire.server.run import background
from thinkwire.config.settings import Settings
from thinkwire.config.settings import UpstreamSettings
with background(Settings(port=0, upstreams=dict(vllm=UpstreamSettings(url={upstream.url!r})))):
    print([name for name in sys.modules if name.startswith(("opentelemetry", "prometheus"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_a_collector_that_never_answers_holds_up_neither_requests_nor_the_end(served):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        process, client = served(
            f'otlp_endpoint = "http://127.0.0.1:{silent.getsockname()[1]}"',
            OTEL_BSP_SCHEDULE_DELAY="1",
            OTEL_EXPORTER_OTLP_TIMEOUT="600",
        )
        client.chat("vllm/m")
        silent.settimeout(30)
        with silent.accept()[0]:
            assert client.chat("vllm/m").status == 200
            process.terminate()
            assert process.wait(30) == 0


def test_providers_have_the_conventions_names(upstream, collector):
    names = {"bedrock": "aws.bedrock", "mistral": "mistral_ai", "vertex": "gcp.vertex_ai"}
    tables = {name: {"url": upstream.url, "dialect": name, "api_key": "made-up"} for name in names}
    with gateway(tables, otlp_endpoint=collector.url) as client:
        for name in names:
            client.chat(f"{name}/m")
    assert {attributes(span)["gen_ai.provider.name"] for span in collector.spans()} == {*names.values()}
