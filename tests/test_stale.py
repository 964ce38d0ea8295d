"""Stale means that the sender went silent while the server could hear it."""

import os
import signal
import time

from support import wait_until
from support.operating import child, otlp_request, root, statuses

SILENCE = 5


def running(turn_id):
    handler = root(turn_id, status="running", conversation_id=turn_id)
    return handler, child("tool", turn_id, status="running"), child("done", turn_id)


def test_only_a_silent_sender_goes_stale_and_a_later_update_undoes_it(start_server, database):
    server = start_server()
    stream = server.events(conversation="silent")
    server.post("/v1/traces", otlp_request("a" * 32, {}, parentSpanId="00000000000000ff"))
    server.post_spans(root("paused", status="running"), child("tool", "paused", status="paused"))
    sent_at = time.monotonic()
    server.post_spans(*running("beating"), *running("repeating"), *running("silent"), *running("late"))

    def beat_until_stale():
        server.post("/api/v1/spans", {"spans": [root("repeating", status="running")], "heartbeats": ["beating"]})
        time.sleep(0.2)
        return server.turn("silent")["stale"]

    wait_until(beat_until_stale, "the silent turn to go stale")
    assert time.monotonic() - sent_at >= SILENCE
    turn = server.turn("silent")
    assert (turn["status"], statuses(turn)) == ("error", {"root": "error", "tool": "error", "done": "ok"})
    tool = server.span("silent", "tool")
    assert "silent" in tool["error"] and tool["ended_at"]
    assert {turn["id"]: turn["status"] for turn in server.turns()} == {
        "a" * 32: "running",
        "paused": "paused",
        "beating": "running",
        "repeating": "running",
        "silent": "error",
        "late": "error",
    }
    assert statuses(server.turn("paused")) == {"root": "paused", "tool": "paused"}
    stream.until(lambda event: event.name == "turn" and event.data["stale"])

    server.post_spans({"turn_id": "silent", "id": "done"})
    events = stream.until(lambda event: event.name == "turn")
    assert {(it.data["id"], it.data["status"]) for it in events} >= {("tool", "running"), ("silent", "running")}
    assert server.span("silent", "tool")["error"] is None

    server.post_spans(root("late"), child("tool", "late"))
    turn = server.turn("late")
    assert (turn["status"], turn["stale"], turn["error_count"]) == ("ok", False, 0)


def test_silence_does_not_count_while_the_server_is_down_or_suspended(start_server):
    down, suspended = start_server(), start_server()
    for server in (down, suspended):
        server.post_spans(*running("t1"))
    down.kill()
    os.kill(suspended.process.pid, signal.SIGSTOP)
    time.sleep(SILENCE)  # The outage itself.

    back_at = time.monotonic()
    os.kill(suspended.process.pid, signal.SIGCONT)
    down.start()
    wait_until(lambda: down.turn("t1")["stale"] or suspended.turn("t1")["stale"], "a turn to go stale")
    assert time.monotonic() - back_at >= SILENCE
    assert down.wait_for_turn("t1")["stale"] and suspended.wait_for_turn("t1")["stale"]


def test_a_plain_otlp_turn_without_its_root_is_incomplete_after_a_minute_until_the_root_comes(server):
    turn_id, sent_at = "a" * 32, time.monotonic()
    stream = server.events()
    server.post("/v1/traces", otlp_request(turn_id, {}, parentSpanId="00000000000000ff"))
    turn = stream.until(lambda event: event.name == "turn" and event.data["status"] != "running", timeout=90)[-1].data
    assert time.monotonic() - sent_at >= 60
    assert (turn["status"], turn["stale"], turn["error_count"], turn["duration_ms"]) == ("incomplete", False, 0, 1000)
    server.post("/v1/traces", otlp_request(turn_id, {}, spanId="00000000000000ff"))
    assert server.turn(turn_id)["status"] == "ok"
