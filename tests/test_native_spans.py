"""Merging the updates sent to /api/v1/spans."""

import itertools

from support.operating import PAYING_AGENT, child, root, statuses

START, END = "2026-01-01T10:00:00.000000Z", "2026-01-01T10:00:02.000000Z"


def test_a_span_needs_only_its_ids_and_omitted_fields_keep_their_values(server):
    ids = {"turn_id": "t1", "id": "a"}
    server.post_spans(ids)
    started_at = server.turn("t1")["started_at"]
    server.post_spans({**ids, "kind": "handler", "conversation_id": "c1", "input": "Hi", "attributes": {"a": 1}})
    assert (server.turn("t1")["status"], server.turn("t1")["duration_ms"]) == ("running", None)
    server.post_spans({**ids, "status": "ok", "output": "Hello", "attributes": {"b": 2}})

    turn, span = server.turn("t1"), server.span("t1", "a")
    assert (turn["status"], turn["conversation_id"]) == ("ok", "c1")
    assert (turn["user_message"], turn["final_text"]) == ("Hi", "Hello")
    assert (span["kind"], span["started_at"], span["attributes"]) == ("handler", started_at, {"a": 1, "b": 2})
    assert span["ended_at"] > started_at


def test_any_order_and_any_repeat_give_the_same_turn(start_server, database):
    server, turns = start_server(), []
    updates = [
        root(status="running", started_at=START, input="Hi", output="Draft"),
        root(ended_at=END, output="Final"),
        child("llm", kind="llm", status="running", started_at=START, model="gpt-4o-mini"),
        child("llm", kind="llm", ended_at=END, usage={"input_tokens": 100, "output_tokens": 10}),
    ]
    for number, order in enumerate(itertools.permutations(updates)):
        for update in (*order, order[0]):
            server.post_spans({**update, "turn_id": f"t{number}"})
        turn = server.turn(f"t{number}")
        fields = ("status", "user_message", "final_text", "started_at", "duration_ms", "input_tokens", "cost_usd")
        turns.append([turn[field] for field in fields] + [statuses(turn)])
    assert turns[0][:6] == ["ok", "Hi", "Final", START, 2000, 100] and turns[0][6] > 0
    assert turns == [turns[0]] * 24
    assert server.get("/api/v1/stats") == {"turns": 24, "spans": 48}


def test_a_finished_span_never_runs_again_and_otherwise_the_later_update_wins(server):
    server.post_spans(root(status="running", name="first"))
    server.post_spans(root(status="running", name="second"))
    assert server.span("t1", "root")["name"] == "second"
    server.post_spans(root(status="error", name="ended"))
    server.restart().post_spans(root(status="running", name="late", input="Hi"))
    span = server.span("t1", "root")
    assert (span["status"], span["name"], span["input"]) == ("error", "ended", "Hi")


def test_a_child_shows_before_its_parent_and_is_adopted(server):
    stream = server.events(conversation="c1")
    server.post_spans(child("llm", kind="llm", usage={"input_tokens": 7}))
    assert [(turn["status"], turn["input_tokens"]) for turn in server.turns()] == [("running", 7)]
    server.post_spans(root(conversation_id="c1", usage={"input_tokens": 7}))
    assert [(turn["name"], turn["status"], turn["input_tokens"]) for turn in server.turns()] == [("onMessage", "ok", 7)]
    events = stream.until(lambda event: event.name == "turn")
    assert {event.data["id"] for event in events if event.name == "span"} == {"llm", "root"}


def test_a_turn_has_its_roots_status_and_counts_the_failures_below(server):
    server.post_spans(root(), child("tool", status="error", error="No such order"))
    assert [(turn["status"], turn["error_count"]) for turn in server.turns()] == [("ok", 1)]


def test_an_outside_sender_cannot_write_into_the_servers_own_turn(start_server, model):
    model.script("Hello")
    server = start_server(PAYING_AGENT)
    turn = server.send("Hi")
    response = server.http.post("/api/v1/spans", json={"spans": [root(turn["id"], output="Forged")]})
    assert response.status_code == 400 and "run by this server" in response.json()["error"]
    assert server.turn(turn["id"]) == turn
