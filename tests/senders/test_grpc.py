"""OTLP over gRPC on the main port, from OpenTelemetry's own exporters, and metrics, which are answered and not kept."""

import json
import os
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import grpc
import pytest
from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from support import Server
from support.process import clean_env
from support.traces import FIXTURES, assert_turns, expected_turns, pick

HERE = Path(__file__).parent
TOKEN, INGEST_TOKEN = "full-0123456789abcdef", "ingest-0123456789abcdef"
TOKENS = {"AGENT_STEPS_TOKEN": TOKEN, "AGENT_STEPS_INGEST_TOKEN": INGEST_TOKEN}
MIB = 1 << 20
RECORDING = "otlp/pydantic-ai.pb"
SIGNALS = ("traces", "logs", "metrics")


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    with closing(Server(tmp_path_factory.mktemp("guarded"), env=TOKENS)) as server:
        yield server.start()


@pytest.fixture(params=["python", "javascript"])
def run_exporters(request, tmp_path):
    """Runs a program that exports each signal, and returns whether each export succeeded."""
    command = [sys.executable, HERE / "python/send.py"]
    if request.param == "javascript":
        if not (shutil.which("node") and (HERE / "javascript/node_modules").is_dir()):
            (pytest.fail if os.environ.get("CI") else pytest.skip)("run `npm install` in tests/senders/javascript")
        command = ["node", HERE / "javascript/send.mjs"]

    def run(server, **settings):
        env = {f"OTEL_EXPORTER_OTLP_{name.upper()}": value for name, value in settings.items()}
        env = clean_env(tmp_path, {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, **env})
        result = subprocess.run(command, env=env, capture_output=True, text=True, timeout=60)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return run


def export(server, body, token=None, compression=None, method="trace.v1.TraceService"):
    """One call with no exporter in between, to see the status and the answer."""
    with grpc.insecure_channel(f"127.0.0.1:{server.port}", [("grpc.enable_http_proxy", 0)]) as channel:
        call = channel.unary_unary(f"/opentelemetry.proto.collector.{method}/Export")
        metadata = [("authorization", f"Bearer {token}")] if token else []
        return call(body, metadata=metadata, compression=compression, timeout=60)


def refusal(server, body, **options):
    with pytest.raises(grpc.RpcError) as raised:
        export(server, body, **options)
    return raised.value


def recording():
    return (FIXTURES / "formats" / RECORDING).read_bytes()


def one_span(size):
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    span = spans.add(trace_id=b"t" * 16, span_id=b"s" * 8, name="large", start_time_unix_nano=1, end_time_unix_nano=2)
    span.attributes.add(key="text").value.string_value = "a" * size
    return request.SerializeToString()


@pytest.mark.parametrize(
    ("env", "settings"),
    [({}, {}), (TOKENS, {"compression": "gzip", "headers": f"authorization=Bearer%20{INGEST_TOKEN}"})],
    ids=["plain", "gzip and a token"],
)
def test_the_exporters_send_traces_logs_and_metrics(start_server, run_exporters, env, settings):
    server = start_server(env=env)
    assert run_exporters(server, **settings) == dict.fromkeys(SIGNALS, True)
    assert [pick(turn, "user_message", "input_tokens") for turn in server.turns()] == [("Hi", 100)]


def test_the_exporters_fail_with_a_wrong_token(start_server, run_exporters):
    server = start_server(env=TOKENS)
    assert run_exporters(server, headers="authorization=Bearer%20wrong") == dict.fromkeys(SIGNALS, False)
    assert server.turns() == []


@pytest.mark.parametrize("method", ["trace.v1.TraceService", "logs.v1.LogsService", "metrics.v1.MetricsService"])
def test_either_token_is_taken_and_any_other_is_unauthenticated(guarded, method):
    for token in (None, "wrong"):
        assert refusal(guarded, b"", token=token, method=method).code() == grpc.StatusCode.UNAUTHENTICATED
    for token in (TOKEN, INGEST_TOKEN):
        assert export(guarded, b"", token=token, method=method) == b""


def test_what_was_acknowledged_outlasts_a_kill(server):
    assert export(server, recording()) == b""
    assert_turns(server.restart(kill=True), expected_turns()[RECORDING])


def test_a_bad_span_is_a_partial_success(server):
    request = ExportTraceServiceRequest.FromString(recording())
    request.resource_spans[0].scope_spans[0].spans.add(trace_id=b"\0" * 16, span_id=b"12345678", name="no trace")
    answer = ExportTraceServiceResponse.FromString(export(server, request.SerializeToString())).partial_success
    assert answer.rejected_spans == 1 and answer.error_message
    assert_turns(server, expected_turns()[RECORDING])


def test_a_message_above_the_usual_limit_of_grpc_is_stored(server):
    assert export(server, one_span(5 * MIB)) == b""
    assert [turn["name"] for turn in server.turns()] == ["large"]


@pytest.mark.parametrize("compression", [None, grpc.Compression.Gzip], ids=["plain", "gzip"])
def test_a_message_above_the_body_limit_is_refused(shared_server, compression):
    error = refusal(shared_server, one_span(65 * MIB), compression=compression)
    assert error.code() == grpc.StatusCode.RESOURCE_EXHAUSTED and "64 MiB" in error.details()
    assert shared_server.turns() == []


def test_undecodable_data_is_an_invalid_argument(shared_server):
    error = refusal(shared_server, b"\x0a\xff\xff\x03nonsense")
    assert error.code() == grpc.StatusCode.INVALID_ARGUMENT and error.details()


def test_an_unknown_service_is_unimplemented(shared_server):
    error = refusal(shared_server, b"", method="profiles.v1development.ProfilesService")
    assert error.code() == grpc.StatusCode.UNIMPLEMENTED


def test_metrics_over_http_are_answered_in_their_own_encoding(shared_server):
    request = ExportMetricsServiceRequest()
    request.resource_metrics.add().scope_metrics.add().metrics.add(name="orders").sum.data_points.add(as_int=1)
    for content_type, body, success in [
        ("application/x-protobuf", request.SerializeToString(), b""),
        ("application/json", b'{"resourceMetrics": []}', b"{}"),
    ]:
        response = shared_server.http.post("/v1/metrics", content=body, headers={"Content-Type": content_type})
        assert (response.status_code, response.content) == (200, success)
        assert response.headers["Content-Type"] == content_type


def test_metrics_over_http_need_a_token_like_traces(guarded):
    assert guarded.anonymous.post("/v1/metrics", json={}).status_code == 401
    headers = {"Authorization": f"Bearer {INGEST_TOKEN}"}
    assert guarded.anonymous.post("/v1/metrics", json={}, headers=headers).status_code == 200
