"""OTLP/HTTP: encodings, status codes, and traces that arrive in pieces."""

import gzip
import json

import pytest
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)

from support.traces import FIXTURES, TRACE, assert_turns, expected_turns, otlp_request, otlp_span, pick, send_otlp

JSON, PROTOBUF = "application/json", "application/x-protobuf"
EXPECTED = expected_turns()


def post(server, content, content_type, **headers):
    return server.http.post("/v1/traces", content=content, headers={"Content-Type": content_type, **headers})


def capture(name):
    return ExportTraceServiceRequest.FromString((FIXTURES / "formats" / name).read_bytes())


def one_by_one(request):
    """A request for each span, in the order that they ended."""
    singles = []
    for resource in request.resource_spans:
        for scope in resource.scope_spans:
            for span in scope.spans:
                single = ExportTraceServiceRequest()
                single.resource_spans.add(resource=resource.resource).scope_spans.add(scope=scope.scope, spans=[span])
                singles.append((span.end_time_unix_nano, single.SerializeToString()))
    return [body for _, body in sorted(singles)]


@pytest.mark.parametrize("chunked", [False, True], ids=["sized", "chunked"])
@pytest.mark.parametrize("compressed", [False, True], ids=["plain", "gzip"])
@pytest.mark.parametrize(
    ("name", "content_type", "success"), [("otlp/pydantic-ai.pb", PROTOBUF, b""), ("otlp/vercel-ai.json", JSON, b"{}")]
)
def test_a_request_is_stored_and_answered_in_its_own_encoding(server, name, content_type, success, compressed, chunked):
    body = (FIXTURES / "formats" / name).read_bytes()
    body, headers = (gzip.compress(body), {"Content-Encoding": "gzip"}) if compressed else (body, {})
    response = post(server, iter([body[:100], body[100:]]) if chunked else body, content_type, **headers)
    assert (response.status_code, response.headers["Content-Type"], response.content) == (200, content_type, success)
    assert_turns(server, EXPECTED[name])


@pytest.mark.parametrize("step", [1, -1], ids=["children-first", "root-first"])
@pytest.mark.parametrize("name", [name for name in EXPECTED if name.endswith(".pb")])
def test_a_trace_sent_span_by_span_and_retried_gives_the_same_turn(server, name, step):
    bodies = one_by_one(capture(name))[::step]
    assert post(server, bodies[0], PROTOBUF).is_success
    if step == 1:
        assert [turn["status"] for turn in server.turns()] == ["running"]
    for body in bodies * 2:
        assert post(server, body, PROTOBUF).is_success
    assert_turns(server, EXPECTED[name])


def test_a_request_with_no_spans_succeeds(server):
    for body, content_type in [(b"", PROTOBUF), (b"{}", JSON), (b'{"resourceSpans": []}', f"{JSON}; charset=utf-8")]:
        assert post(server, body, content_type).status_code == 200


def test_undecodable_data_gets_400_with_a_status_message(server):
    response = post(server, b"\x0a\xff\xff\x03nonsense", PROTOBUF)
    assert (response.status_code, response.headers["Content-Type"]) == (400, PROTOBUF)
    assert Status.FromString(response.content).message
    for response in [
        post(server, b'{"resourceSpans": [', JSON),
        post(server, b"{}", JSON, **{"Content-Encoding": "gzip"}),
    ]:
        assert response.status_code == 400 and response.json()["message"]


def test_an_unknown_content_type_gets_415_naming_the_known_ones(server):
    response = post(server, b"{}", "text/plain")
    assert response.status_code == 415 and PROTOBUF in response.json()["message"]


def test_a_body_too_large_once_unpacked_gets_413(server):
    body = gzip.compress(b" " * (65 << 20), compresslevel=1)
    assert post(server, body, JSON, **{"Content-Encoding": "gzip"}).status_code == 413


def test_a_bad_json_span_is_a_partial_success(server):
    answer = server.post("/v1/traces", otlp_request(otlp_span(1), otlp_span(2, traceId="xyz")))["partialSuccess"]
    assert int(answer["rejectedSpans"]) == 1 and answer["errorMessage"]
    assert server.get("/api/v1/stats") == {"turns": 1, "spans": 1}


def test_a_bad_protobuf_span_is_a_partial_success(server):
    request = capture("otlp/pydantic-ai.pb")
    request.resource_spans[0].scope_spans[0].spans.add(trace_id=b"\0" * 16, span_id=b"12345678", name="no trace")
    response = post(server, request.SerializeToString(), PROTOBUF)
    answer = ExportTraceServiceResponse.FromString(response.content).partial_success
    assert (response.status_code, answer.rejected_spans) == (200, 1) and answer.error_message
    assert_turns(server, EXPECTED["otlp/pydantic-ai.pb"])


def test_json_takes_either_case_of_id_either_form_of_integer_and_unknown_fields(server):
    span = otlp_span(1, traceId=TRACE.upper(), futureField={"a": 1})
    span["startTimeUnixNano"] = int(span["startTimeUnixNano"])
    span["attributes"] = [{"key": "big", "value": {"intValue": "9007199254740993"}}]
    turn = send_otlp(server, span)
    assert turn["duration_ms"] == 10_000
    assert server.span(TRACE, span["spanId"])["attributes"]["big"] == 9007199254740993


def test_the_service_is_the_project_and_the_session_the_conversation(server):
    resource = {"service.name": "shop", "deployment.environment.name": "staging"}
    turn = send_otlp(server, otlp_span(1, {"session.id": "s1", "user.id": "u1"}), resource=resource)
    assert pick(turn, "project", "environment", "conversation_id", "user_id") == ("shop", "staging", "s1", "u1")


def test_a_failed_span_takes_its_reason_from_its_exception_event(server):
    message = {"key": "exception.message", "value": {"stringValue": "no such order"}}
    failed = otlp_span(2, parent=1, status={"code": 2}, events=[{"name": "exception", "attributes": [message]}])
    turn = send_otlp(server, otlp_span(1), failed)
    assert pick(turn, "status", "error_count") == ("ok", 1)
    assert "no such order" in server.span(TRACE, failed["spanId"])["error"]


def test_a_span_of_no_known_dialect_keeps_its_raw_attributes(server):
    attributes = {"text": "007", "list": [1, 2], "nested": {"on": True}, "ratio": 0.5}
    send_otlp(server, otlp_span(1), otlp_span(2, attributes, parent=1, name="custom"))
    span = server.span(TRACE, f"{2:016x}")
    assert pick(span, "kind", "name") == ("other", "custom")
    assert json.dumps({key: span["attributes"][key] for key in attributes}) == json.dumps(attributes)
