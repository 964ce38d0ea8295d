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
        'turns_total{project="",status="ok"}': 1,
        'turns_total{project="shop",status="ok"}': 1,
        'turn_failures_total{project=""}': 0,
        'turn_failures_total{project="shop"}': 0,
        'cost_usd_total{project=""}': 0,
        'cost_usd_total{project="shop"}': 0,
        "commits_total": 2,
        'requests_refused_total{status="400"}': 1,
        'requests_refused_total{status="403"}': 1,
        "queue_depth": 0,
        "subscribers": 1,
    }


def outcomes(server):
    samples = re.findall(r"^agent_steps_((?:turn|cost)\S+{.*}) (\S+)$", server.http.get("/metrics").text, re.M)
    return {name: float(value) for name, value in samples if float(value)}


def test_a_turn_its_failure_and_its_cost_count_once_however_they_arrive(database, server):
    call = child("call", kind="llm", cost_usd=0.25)
    server.post_spans(root(status="running", project="shop"), call)
    assert outcomes(server) == {'cost_usd_total{project="shop"}': 0.25}
    for _ in range(2):
        server.post_spans(root(status="error", project="shop"), call, child("late", kind="llm", cost_usd=0.5))
        server.post_spans(root("t2", project="shop"), child("recovered", "t2", status="error"))
    server.post("/api/v1/turns/t1/scores", {"name": "helpful", "value": 0})
    assert outcomes(server) == {
        'turns_total{project="shop",status="error"}': 1,
        'turns_total{project="shop",status="ok"}': 1,
        'turn_failures_total{project="shop"}': 1,
        'cost_usd_total{project="shop"}': 0.75,
    }


def test_imported_turns_and_simulated_costs_are_not_counted(server):
    server.post("/api/v1/import", json.dumps(root("old", status="error", cost_usd=9)).encode())
    assert server.send("Help me with order #123")["cost_usd"] > 0
    assert [(name.partition("{")[0], value) for name, value in outcomes(server).items()] == [("turns_total", 1)]


def test_a_real_cost_is_counted_although_its_turn_also_used_the_demo_model(server):
    calls = [{"id": "play", "cost_usd": 5, "simulated": True}, {"id": "call", "cost_usd": 0.25}]
    top = root("both", project="shop")
    server.post_spans(top, *({**top, "parent_id": top["id"], "kind": "llm", **call} for call in calls))
    assert outcomes(server)['cost_usd_total{project="shop"}'] == 0.25


def test_project_names_are_escaped_and_make_a_bounded_number_of_series(server):
    server.post_spans(root(project='a "b"\\\nc'))
    assert outcomes(server) == {r'turns_total{project="a \"b\"\\\nc",status="ok"}': 1}
    server.post_spans(*(root(f"many{n}", project=f"p{n}") for n in range(150)))
    assert len(outcomes(server)) == 101 and sum(outcomes(server).values()) == 151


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
