"""Spans that no sane sender makes never spoil their batch, on either database."""

import json
from datetime import datetime, timedelta, timezone

import pytest

from support.operating import child, otlp_request, root, statuses, turn_ids, wait_until_found


@pytest.fixture
def server(start_server, database):
    """Afterwards every turn must still open, export and add up."""
    server = start_server()
    yield server
    for turn_id in turn_ids(server):
        server.turn(turn_id)
        server.get(f"/api/v1/turns/{turn_id}/audit")
    for name in ("jsonl", "csv", "otlp"):
        assert server.http.get("/api/v1/export", params={"format": name}).status_code == 200
    server.get("/api/v1/insights")
    assert " ERROR " not in server.log


def test_parent_cycles_keep_every_span_and_count_usage_once(server):
    server.post_spans(
        child("a", parent_id="b", kind="llm", usage={"input_tokens": 5}),
        child("b", parent_id="c", status="paused"),
        child("c", parent_id="a", status="running"),
        child("self", "t2", parent_id="self"),
        root("good"),
    )
    assert set(statuses(server.turn("t1"))) == {"a", "b", "c"}
    assert server.turn("t1")["input_tokens"] == 5
    assert server.turn("t2")["status"] == server.turn("good")["status"] == "ok"


def test_absurd_times_count_as_not_given_and_no_duration_is_negative(server):
    receipt = server.post_spans(
        root("past", started_at="0001-01-01T00:00:00Z", ended_at="1970-01-01T00:00:00Z"),
        root("future", started_at="9000-01-01T00:00:00Z", ended_at="9999-01-01T00:00:00Z"),
        root("backwards", started_at="2026-01-02T00:00:00Z", ended_at="2026-01-01T00:00:00Z"),
        root("ages", started_at="1970-01-02T00:00:00Z", ended_at="2999-01-01T00:00:00Z"),
        root("words", started_at="yesterday"),
    )
    server.post("/v1/traces", otlp_request("a" * 32, {}, startTimeUnixNano="0", endTimeUnixNano=str(2**64 - 1)))
    assert (receipt["accepted"], receipt["rejected"]) == (4, 1) and "RFC 3339" in receipt["problems"][0]
    for turn_id in ("past", "future", "a" * 32):
        started_at = datetime.fromisoformat(server.turn(turn_id)["started_at"].replace("Z", "+00:00"))
        assert abs(started_at - datetime.now(timezone.utc)) < timedelta(hours=1)
    assert server.turn("backwards")["duration_ms"] == 0


def test_absurd_amounts_do_not_overflow(server):
    usage = {"input_tokens": 2**64 - 1, "output_tokens": 2**64 - 1}
    fields = {"kind": "llm", "model": "gpt-4o", "usage": usage, "api_calls": 2**32 - 1, "ttft_ms": 1e308}
    for turn_id in ("t1", "t2"):
        server.post_spans(root(turn_id), *(child(name, turn_id, **fields) for name in "abc"))
    server.post_spans(root("t3", cost_usd=-1, credits=1e308))
    assert server.turn("t3")["cost_usd"] is None


def test_nul_is_kept_in_payloads_and_harmless_elsewhere(server):
    labels = dict.fromkeys(("name", "agent", "model", "project", "environment", "conversation_id", "user_id"), "a\0b")
    payloads = {"input": "before\0after", "output": {"k\0": "v\0"}, "error": "e\0", "attributes": {"k\0": "v\0"}}
    receipt = server.post_spans(root(**labels, **payloads, status="error"), child("i\0d"), child("fine", name="t\0"))
    assert (receipt["accepted"], receipt["rejected"]) == (2, 1)
    span = server.span("t1", "root")
    assert {field: span[field] for field in payloads} == payloads
    assert wait_until_found(server, "before\0after") == ["t1"]


def test_nul_in_a_request_is_never_a_server_error(server):
    filters = ("q", "project", "conversation", "user", "agent", "tool", "turn", "cursor")
    paths = [f"/api/v1/turns?{name}=a%00b" for name in filters]
    for path in [*paths, "/api/v1/turns/a%00b", "/api/v1/turns/a/spans/%00", "/api/v1/conversations/%00/stats"]:
        assert server.http.get(path).status_code < 500, path
    assert server.http.post("/api/v1/conversations/a%00b/messages", json={"text": "Hi"}).status_code == 400
    assert server.post("/api/v1/spans", {"spans": [root()], "heartbeats": ["a\0b"]})["accepted"] == 1


def test_invalid_utf8_and_half_a_surrogate_pair_become_replacement_characters(server):
    body = json.dumps({"spans": [root(input="caf@"), child("cut", input="smile \ud83d"), child("fine")]})
    assert server.post("/api/v1/spans", body.encode().replace(b"@", b"\xe9"))["accepted"] == 3
    assert (server.span("t1", "root")["input"], server.span("t1", "cut")["input"]) == ("caf\ufffd", "smile \ufffd")


def test_a_malformed_span_is_named_and_the_others_are_stored(server):
    receipt = server.post_spans(7, {"id": "a"}, child("b", status="great"), child("c", usage="lots"), root())
    assert (receipt["accepted"], receipt["rejected"]) == (1, 4)
    assert receipt["problems"][1].startswith("spans[1]") and "turn_id" in receipt["problems"][1]
    for body in (b"", b"{", b"[1]", b'{"spans": [{}]}'):
        response = server.http.post("/api/v1/spans", content=body)
        assert response.status_code == 400 and response.json()["error"]
