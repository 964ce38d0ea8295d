"""Traces whose spans come late, in the wrong order, or never."""

from support import wait_until
from support.traces import TRACE, native, otlp_span, pick, send_otlp, span_id, usage

RUNNING = [
    {"turn_id": "t", "id": "root", "kind": "handler", "status": "running"},
    {"turn_id": "t", "id": "tool", "parent_id": "root", "kind": "tool", "status": "running"},
]


def test_a_child_shows_at_once_and_its_parent_adopts_it(server):
    server.post_spans(native("t", "call", "llm", 1, 2, usage=usage(10, 1)))
    assert [pick(turn, "status", "input_tokens") for turn in server.turns()] == [("running", 10)]
    server.post_spans(native("t", "root", "handler", 0, 3, name="onMessage", input="Hi", conversation_id="c"))
    (turn,) = server.turns(conversation="c")
    assert pick(turn, "name", "user_message", "status") == ("onMessage", "Hi", "ok")
    assert pick(turn, "duration_ms", "input_tokens") == (3000, 10)


def test_a_trace_with_no_root_is_one_running_row_with_every_span(server):
    turn = send_otlp(server, otlp_span(2, parent=1), otlp_span(3, parent=1), otlp_span(5, parent=4))
    assert [listed["id"] for listed in server.turns()] == [TRACE]
    assert pick(turn, "status", "stale") == ("running", False)
    assert [span["parent_id"] for span in turn["spans"]] == [span_id(1), span_id(1), span_id(4)]


def test_a_missing_middle_span_leaves_its_children_in_the_totals(server):
    server.post_spans(native("t", "root", "handler"), native("t", "call", "llm", parent_id="lost", usage=usage(10, 1)))
    turn = server.turn("t")
    assert pick(turn, "status", "input_tokens") == ("ok", 10)
    assert server.span("t", "call")["parent_id"] == "lost"


def test_spans_that_are_each_others_parents_still_open(server):
    server.post_spans(native("t", "a", "llm", parent_id="b"), native("t", "b", "llm", parent_id="a"))
    assert {span["id"] for span in server.turn("t")["spans"]} >= {"a", "b"}


def test_a_late_start_does_not_reopen_a_finished_span(server):
    server.post_spans(native("t", "root", "handler", output="Done"))
    server.post_spans({"turn_id": "t", "id": "root", "status": "running", "input": "Hi"})
    assert pick(server.turn("t"), "status", "user_message", "final_text") == ("ok", "Hi", "Done")


def test_a_silent_senders_spans_go_stale_across_a_restart_and_a_late_end_replaces_that(server):
    server.post_spans(*RUNNING)
    server.restart(kill=True)
    turn = server.wait_for_turn("t", "error")
    assert turn["stale"] and turn["duration_ms"] is not None
    tool = server.span("t", "tool")
    assert pick(tool, "status", "stale") == ("error", True) and tool["ended_at"]

    server.post_spans(*({**span, "status": "ok"} for span in RUNNING))
    assert pick(server.turn("t"), "status", "stale", "error_count") == ("ok", False, 0)


def test_heartbeats_keep_a_slow_turn_running_and_plain_otlp_needs_none(server):
    send_otlp(server, otlp_span(2, parent=1))
    server.post_spans(*RUNNING, {"turn_id": "silent", "id": "root", "status": "running"})

    def silent_one_is_stale():
        server.post("/api/v1/spans", {"spans": [], "heartbeats": ["t"]})
        return server.turn("silent")["stale"]

    wait_until(silent_one_is_stale)
    assert [server.turn(id)["status"] for id in ("t", TRACE)] == ["running", "running"]
