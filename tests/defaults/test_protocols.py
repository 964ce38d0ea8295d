"""What EventSource, OTLP, CORS, spreadsheets and MCP expect of the other side."""

import csv
import io
import itertools
import json
import socket
import zlib

import httpx
import pytest

from support.operating import root
from support.traces import TRACE, key_values, nanos, otlp_request, otlp_span, send_otlp, span_id


def test_a_stream_lost_before_its_first_event_can_be_resumed(server):
    with server.http.stream("GET", "/api/v1/events") as response:
        first_frame = list(itertools.takewhile(bool, response.iter_lines()))
    ids = [line.removeprefix("id:").strip() for line in first_frame if line.startswith("id:")]
    assert ids, first_frame
    server.post_spans(root("missed"))
    assert server.events({"Last-Event-ID": ids[0]}).until(lambda event: event.name == "turn")[-1].data["id"] == "missed"


def exported_span(server):
    [resource] = server.get("/api/v1/export", format="otlp")["resourceSpans"]
    [span] = resource["scopeSpans"][0]["spans"]
    return span


def test_links_kind_and_trace_state_are_kept_and_exported_in_their_own_fields(server):
    link = {"traceId": "ab" * 16, "spanId": "cd" * 8, "attributes": key_values({"reason": "retry"})}
    send_otlp(server, otlp_span(1, kind=3, traceState="shop=1", links=[link]))
    assert {"otel.kind", "otel.trace_state", "otel.links"} <= set(server.span(TRACE, span_id(1))["attributes"])

    span = exported_span(server)
    assert (span["kind"], span["traceState"]) == (3, "shop=1")
    assert [{key: exported[key] for key in link} for exported in span["links"]] == [link]


def test_a_recorded_exception_is_exported_as_an_event(server):
    attributes = key_values({"exception.type": "KeyError", "exception.message": "sku"})
    event = {"name": "exception", "timeUnixNano": nanos(1), "attributes": attributes}
    send_otlp(server, otlp_span(1, events=[event], status={"code": 2}))
    [exported] = exported_span(server)["events"]
    assert (exported["name"], exported["timeUnixNano"]) == ("exception", nanos(1))
    assert all(attribute in exported["attributes"] for attribute in attributes)


def has_ipv6_loopback():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


@pytest.mark.skipif(not has_ipv6_loopback(), reason="this machine has no IPv6 loopback")
def test_both_loopback_addresses_answer(server):
    server.post_spans(root())
    assert httpx.get(f"http://[::1]:{server.port}/api/v1/stats", trust_env=False).json() == {"turns": 1, "spans": 1}


def test_a_deflated_export_is_read(server):
    body = zlib.compress(json.dumps(otlp_request(otlp_span(1))).encode())
    headers = {"Content-Type": "application/json", "Content-Encoding": "deflate"}
    assert server.http.post("/v1/traces", content=body, headers=headers).status_code == 200
    assert server.turn(TRACE)["span_count"] == 1


def test_an_unknown_field_of_a_value_is_ignored(server):
    attribute = {"key": "colour", "value": {"futureField": "other", "stringValue": "red"}}
    send_otlp(server, otlp_span(1) | {"attributes": [attribute]})
    assert server.span(TRACE, span_id(1))["attributes"]["colour"] == "red"


def test_a_page_on_an_allowed_host_can_send_traces_and_read_none(start_server):
    server, page = start_server(args=["--allow-host", "app.example"]), "https://app.example"

    def preflight(path, origin=page):
        asks = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "content-type"}
        return server.http.options(path, headers={"Origin": origin, **asks})

    for path in ("/v1/traces", "/v1/logs", "/api/v1/spans"):
        response = preflight(path)
        assert response.is_success and response.headers["Access-Control-Allow-Origin"] == page
        assert "content-type" in response.headers["Access-Control-Allow-Headers"].lower()
    sent = server.http.post("/v1/traces", json=otlp_request(otlp_span(1)), headers={"Origin": page})
    assert (sent.status_code, sent.headers["Access-Control-Allow-Origin"]) == (200, page)

    for other in (
        preflight("/v1/traces", "https://other.example"),
        server.http.get("/api/v1/turns", headers={"Origin": page}),
    ):
        assert "Access-Control-Allow-Origin" not in other.headers


@pytest.mark.parametrize("separator", [",", ";"], ids=["comma", "semicolon"])
def test_no_cell_of_a_csv_export_can_start_a_formula(server, separator):
    server.post_spans(root("t1", input="hi;=1+1;"), root("t2", input="＝1+1"))
    text = server.http.get("/api/v1/export?format=csv").content.decode("utf-8-sig")
    cells = [cell for row in csv.reader(io.StringIO(text), delimiter=separator) for cell in row if "1+1" in cell]
    assert len(cells) == 2 and [cell for cell in cells if cell.startswith(("=", "＝"))] == []


@pytest.fixture
def call_over_mcp(server, cli):
    server.post_spans(root(output="word " * 4000 + "FIN"))
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "tests", "version": "1"}}

    def call(name, **arguments):
        messages = [
            {"id": 1, "method": "initialize", "params": hello},
            {"method": "notifications/initialized"},
            {"id": 2, "method": "tools/call", "params": {"name": name, "arguments": arguments}},
        ]
        stdin = "".join(json.dumps({"jsonrpc": "2.0", **message}) + "\n" for message in messages)
        return json.loads(cli("mcp", "--url", server.url, stdin=stdin).stdout.splitlines()[-1])

    return call


def test_an_unknown_mcp_tool_is_a_protocol_error(call_over_mcp):
    assert call_over_mcp("read_everything").get("error", {}).get("code") == -32602


@pytest.mark.parametrize("offset", ["16000", 16000.0], ids=["text", "float"])
def test_an_mcp_offset_of_another_type_never_gives_the_first_page_again(call_over_mcp, offset):
    answer = call_over_mcp("read_span", turn_id="t1", span_id="root", offset=offset)
    assert "error" in answer or answer["result"].get("isError") or "FIN" in answer["result"]["content"][0]["text"]
