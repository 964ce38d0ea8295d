"""Exports and the audit log."""

import csv
import io
import json

import pytest

from support.generated import fill
from support.traces import FIXTURES, everything, expected_turns, native, of_kind, pick, usage

AWKWARD = {"big": 2**70 + 1, "digits": "007", "nul": "a\0b", "z": 1, "a": None, "text": "订单\n\u2028"}
PIXEL = {"mime_type": "image/png", "data": "iVBORw0KGgo="}
TOTALS = ["status", "user_message", "final_text", "project", "conversation_id", "input_tokens", "llm_calls", "agents"]


def export(server, format, **filters):
    response = server.http.get("/api/v1/export", params={"format": format, **filters})
    assert response.status_code == 200
    return response.content


def rows(server, **filters):
    return list(csv.DictReader(io.StringIO(export(server, "csv", **filters).decode("utf-8-sig"), newline="")))


def import_samples(server):
    for name in expected_turns():
        server.post("/api/v1/import", (FIXTURES / "formats" / name).read_bytes())


def test_jsonl_imports_into_an_empty_store_with_nothing_lost(database, server, start_server):
    import_samples(server)
    server.post_spans(native("odd", "root", "tool", input=AWKWARD, images=[PIXEL], attributes=AWKWARD))
    own = server.send("Help me with order #123")
    exported = export(server, "jsonl")

    copy = start_server(database=None)
    assert pick(copy.post("/api/v1/import", exported), "skipped", "problems") == (0, [])
    before, after = everything(server), everything(copy)
    assert after.keys() == before.keys()
    for id, turn in before.items():
        assert after[id] == turn
    assert json.dumps(copy.span("odd", "root")["input"]) == json.dumps(AWKWARD)
    assert copy.post("/api/v1/import", exported)["new_spans"] == 0

    # Forking needs the run's journal, which no other route shows.
    path = f"/api/v1/turns/{own['id']}/spans/{of_kind(own, 'tool')[0]['id']}/fork"
    assert copy.post(path, {"output": {"status": "lost"}})["forked_from"] == own["id"]


def test_otlp_is_accepted_by_an_otlp_endpoint_with_the_same_totals(database, server, start_server):
    import_samples(server)
    copy = start_server(database=None)
    assert copy.post("/v1/traces", json.loads(export(server, "otlp", status="ok"))) == {}
    totals = [sorted(str(pick(turn, *TOTALS)) for turn in it.turns(status="ok", limit=1000)) for it in (server, copy)]
    assert totals[1] == totals[0]


def test_an_export_takes_the_lists_filters_and_runs_past_one_page(database, server):
    made = fill(server, 230)
    assert sorted(row["id"] for row in rows(server)) == sorted(turn.id for turn in made)
    lines = export(server, "jsonl", conversation="c1").splitlines()
    assert {json.loads(line)["turn"]["id"] for line in lines} == {
        t.id for t in made if t.labels["conversation"] == "c1"
    }
    assert [row["id"] for row in rows(server, turn="t5")] == ["t5"]
    assert len(rows(server, limit=3)) == 3
    assert rows(server, project="none") == [] and json.loads(export(server, "otlp", project="none"))


def test_csv_text_never_starts_a_formula_and_numbers_stay_numbers(database, server):
    texts = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1"]
    for n, text in enumerate(texts):
        labels = dict.fromkeys(["input", "output", "project", "conversation_id", "user_id", "agent"], text)
        labels |= {"release": text, "prompt": text, "tags": [text], "metadata": {text: text}}
        server.post_spans(native(f"-{n}", "root", "agent", -n, 1.5 - n, usage=usage(12, 3), cost_usd=1e-7, **labels))
        server.post(f"/api/v1/turns/-{n}/scores", {"name": text, "value": -1})
    for row, text in zip(rows(server), texts, strict=True):
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in row.values())
        assert row["user_message"].startswith("'") and row["user_message"].endswith(text.strip())
        assert pick(row, "input_tokens", "duration_ms", "cost_usd", "credits") == ("12", "1500", "0.0000001", "")


def test_csv_has_a_turns_labels_flags_and_scores(server):
    labels = {"release": "1.4", "tags": ["beta", "eu"], "metadata": {"plan": "pro", "seats": 3}, "prompt": "v7"}
    server.post_spans(native("t", "root", "agent", **labels), native("t", "pay", "tool", output={"error": "declined"}))
    server.post_spans(native("bare", "root", "agent", -1, 0))
    for score in [{"name": "helpful", "value": 0}, {"name": "tone", "value": "rude"}, {"name": "note", "comment": "?"}]:
        server.post("/api/v1/turns/t/scores", score)
    full, bare = (pick(row, *labels, "flags", "scores") for row in rows(server))
    assert full == ("1.4", "beta, eu", '{"plan":"pro","seats":3}', "v7", "error_in_result", "helpful=0, tone=rude")
    assert set(bare) == {""}


def test_csv_keeps_long_text_with_quotes_and_line_breaks_whole(server):
    text = 'He said "你好",\r\nand left. ' * 400 + "End"
    server.post_spans(native("t", "root", "handler", input=text))
    assert rows(server)[0]["user_message"] == text


def test_an_unknown_format_lists_the_known_ones(server):
    response = server.http.get("/api/v1/export?format=xml")
    assert response.status_code == 400 and "jsonl" in response.json()["error"]


@pytest.mark.parametrize("order", [1, -1])
def test_the_audit_log_lists_events_in_time_order(server, order):
    spans = [
        native("t", "root", "handler", 0, 5),
        native("t", "call", "llm", 1, 2, ttft_ms=250),
        native("t", "tool", "tool", 3, 4, input={"id": 1}, status="error", error="No such order"),
    ]
    server.post_spans(*spans[::order])
    events = [event for event in server.get("/api/v1/turns/t/audit")["events"] if event["kind"] != "iteration"]
    assert [(event["at"][17:23], event["span_id"], event["event"]) for event in events] == [
        ("00.000", "root", "started"),
        ("01.000", "call", "started"),
        ("01.250", "call", "first_token"),
        ("02.000", "call", "ended"),
        ("03.000", "tool", "started"),
        ("04.000", "tool", "ended"),
        ("05.000", "root", "ended"),
    ]
    assert events[4]["data"]["input"] == {"id": 1} and events[5]["data"]["error"] == "No such order"
