"""A stored turn is brought up to date by better readers, a newer export, or the log that goes on from it."""

import json

import pytest

from support.operating import connect
from support.traces import at, native, of_kind, otlp_request, otlp_span, pick
from support.waiting import wait_until

TRACE, SPAN = "a" * 32, "b" * 16
UNREAD = {
    "otel.scope": "langfuse-sdk",
    "langfuse.observation.type": "agent",
    "langfuse.observation.input": '{"args": ["Is it ready?"], "kwargs": {}}',
    "langfuse.observation.output": "Yes.",
    "user.id": "[redacted]",
}


def import_file(server, content):
    return server.http.post("/api/v1/import", content=content).raise_for_status().json()


def export(server, format="jsonl"):
    return server.http.get("/api/v1/export", params={"format": format}).raise_for_status().content


def test_a_turn_that_older_readers_stored_is_read_again_and_loses_nothing(start_server, database):
    server = start_server()
    server.post_spans(native(TRACE, SPAN, "handler", parent_id=None, attributes=UNREAD, user_id="ann", thought="Kept"))
    assert server.turn(TRACE)["user_message"] is None
    server.stop()
    with connect(server) as store:
        store.execute("UPDATE rereading SET version = 1")
    server.start()

    wait_until(lambda: server.turn(TRACE)["user_message"])
    assert pick(server.turn(TRACE), "user_message", "final_text", "user_id") == ("Is it ready?", "Yes.", "ann")
    assert pick(server.span(TRACE, SPAN), "kind", "thought", "attributes") == ("agent", "Kept", UNREAD)


def test_an_export_of_the_first_format_is_read_again(server):
    span = native(TRACE, SPAN, "handler", parent_id=None, attributes=UNREAD)
    import_file(server, json.dumps({"agent_steps": 1, "turn": {"id": TRACE, "origin": "batch"}, "spans": [span]}))
    assert pick(server.turn(TRACE), "user_message", "user_id") == ("Is it ready?", None)


def test_a_newer_export_replaces_a_paused_copy_and_an_older_one_does_not(server, start_server):
    turn = server.send("Refund order #123")
    assert turn["status"] == "paused"
    older = export(server)
    call = of_kind(turn, "tool")[-1]
    server.post(f"/api/v1/turns/{turn['id']}/spans/{call['id']}/decision", {"decision": "approve"})
    ended = server.wait_for_turn(turn["id"], "ok")

    other = start_server()
    for file in [older, export(server), older]:
        import_file(other, file)
    fields = ("status", "final_text", "span_count")
    assert pick(other.turn(turn["id"]), *fields) == pick(ended, *fields)
    assert other.send("Hello")["status"] == "ok"


def test_a_newer_export_ends_a_copy_of_an_outside_turn(server, start_server):
    server.post_spans({"turn_id": "t", "id": "root", "kind": "handler", "status": "running", "started_at": at(0)})
    other = start_server()
    import_file(other, export(server))
    server.post_spans({"turn_id": "t", "id": "root", "status": "ok", "ended_at": at(1), "output": "Done."})
    import_file(other, export(server))
    assert pick(other.turn("t"), "status", "final_text") == ("ok", "Done.")


def test_an_agno_pause_and_its_continuation_are_one_turn_in_order(server):
    def log(*events):
        common = {"run_id": "r", "agent_name": "desk"}
        lines = [{"event": name, "created_at": 1798300000 + second, **common, **more} for second, name, more in events]
        return "\n".join(map(json.dumps, lines))

    def model_call(second):
        return [(second, "ModelRequestStarted", {}), (second, "ModelRequestCompleted", {"input_tokens": 10})]

    tool = {"tool_call_id": "c", "tool_name": "refund", "tool_args": {}, "requires_confirmation": True}
    confirmed = {**tool, "confirmed": True}
    paused = log((0, "RunStarted", {}), *model_call(1), (2, "RunPaused", {"tools": [tool]}))
    continued = log(
        (60, "RunContinued", {}),
        (60, "ToolCallStarted", {"tool": confirmed}),
        (61, "ToolCallCompleted", {"tool": {**confirmed, "result": "done"}}),
        *model_call(62),
        (63, "RunCompleted", {"content": "Refunded."}),
    )
    for file in [paused, continued, continued]:
        import_file(server, file)
    turn = server.turn("r")
    steps = [pick(span, "kind", "status") for span in of_kind(turn, "llm", "tool")]
    assert steps == [("llm", "ok"), ("tool", "ok"), ("llm", "ok")]
    assert (turn["status"], turn["input_tokens"], of_kind(turn, "tool")[0]["note"]) == ("ok", 20, "confirmed")
    assert turn["duration_ms"] > 60_000


def test_a_running_span_makes_only_its_own_turn_live(server):
    running = otlp_span(1, traceId="1" * 32, endTimeUnixNano="0")
    rootless = otlp_span(2, traceId="2" * 32, parentSpanId="9" * 16)
    server.post("/v1/traces", otlp_request(running, rootless))
    assert [server.turn(digit * 32)["origin"] for digit in "12"] == ["live", "batch"]


@pytest.mark.parametrize("path", ["/", "/v1/traces/v1/traces"])
def test_an_exporter_that_posts_to_the_wrong_path_is_told_the_right_one(server, path):
    response = server.http.post(path, json=otlp_request(otlp_span(1)))
    assert response.is_client_error
    assert f"posted to {path}, but traces go to /v1/traces" in response.text


@pytest.mark.parametrize("format", ["jsonl", "otlp"])
def test_an_export_beyond_the_limit_on_files_is_imported(server, start_server, format):
    server.post("/v1/traces", otlp_request(*(otlp_span(1, traceId=digit * 32) for digit in "123")))
    # Blank space makes it large, where real turns would make the test slow.
    lines = export(server, format).splitlines(keepends=True)
    padding = (b" " * 2**20 + b"\n") * 130
    turns = [at for at, line in enumerate(lines) if len(line) > 100]
    padded = b"".join(padding + line if at in turns[1:] else line for at, line in enumerate(lines))
    assert len(padded) > 256 * 2**20
    other = start_server()
    assert import_file(other, padded)["turns"] == 3
    assert len(other.turns()) == 3


def test_a_stale_turn_keeps_its_error_through_an_otlp_export(server, start_server):
    server.post_spans({"turn_id": TRACE, "id": SPAN, "kind": "handler", "status": "running"})
    stale = server.wait_for_turn(TRACE, "error")
    other = start_server()
    import_file(other, export(server, "otlp"))
    assert "went silent" in stale["error"]
    assert pick(other.turn(TRACE), "status", "error") == pick(stale, "status", "error")
