"""Metrics and logs."""

import json
import re

from support.operating import child, metrics, otlp_request, root
from support.process import ROOT


def test_metrics_count_ingest_refusals_and_subscribers(server):
    server.events()
    server.post_spans(root(), child("a"), child(""), {"id": "no turn"})
    server.post("/v1/traces", otlp_request("a" * 32, {}))
    server.http.post("/api/v1/spans", content=b"{")
    server.http.get("/", headers={"Host": "other.example"})
    assert metrics(server) == {
        "spans_accepted_total": 3,
        "spans_rejected_total": 2,
        "commits_total": 2,
        'requests_refused_total{status="400"}': 1,
        'requests_refused_total{status="403"}': 1,
        "queue_depth": 0,
        "subscribers": 1,
    }


def test_every_metric_is_typed_for_prometheus_and_documented(server):
    response = server.http.get("/metrics")
    assert response.headers["content-type"] == "text/plain; version=0.0.4"
    typed = re.findall(r"^# TYPE (\w+) (?:counter|gauge)$", response.text, re.M)
    assert typed == re.findall(r"^\| `(agent_steps_\w+)", (ROOT / "docs/operating.md").read_text(), re.M)


def test_json_logs_are_one_object_a_line_with_plain_fields(start_server):
    server = start_server(args=["--log-format", "json"])
    error = server.http.post("/api/v1/spans", json={"spans": [root(status="two\nlines")]}).json()["error"]
    server.stop()
    # The harness joins the log with standard output, which has the address and the data directory.
    lines = [line for line in server.log.splitlines() if not line.startswith(("agent-steps is ready", "Data:"))]
    entries = [json.loads(line) for line in lines]
    assert all({"timestamp", "level", "message"} <= set(entry) for entry in entries)
    (refusal,) = (entry for entry in entries if entry["level"] == "WARN")
    assert [refusal[key] for key in ("status", "method", "path", "cause")] == [400, "POST", "/api/v1/spans", error]
