"""Two servers on one PostgreSQL database, and moving a SQLite store onto it."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Hold, call, say, wait_until
from support.operating import PAYING_AGENT, approve, child, otlp_request, payments, root, turn_ids, wait_until_found


@pytest.fixture
def replicas(start_server, model, postgres_url):
    return [start_server(PAYING_AGENT, database=postgres_url) for _ in range(2)]


def start_held(server, model, conversation="c1"):
    hold = Hold(after=2)
    model.script(say("Half way there", hold=hold))
    turn = server.send("Hi", conversation, wait=False)
    hold.wait()
    return turn["id"], hold


def test_a_turn_on_one_replica_streams_live_from_the_other(replicas, model):
    one, other = replicas
    stream = other.events(conversation="c1")
    _, hold = start_held(one, model)
    stream.until(lambda event: event.name == "delta" and "Half" in event.data["text"])
    assert other.http.post("/api/v1/conversations/c1/messages", json={"text": "Again"}).status_code == 409
    hold.release()
    end = stream.until(lambda event: event.name == "turn" and event.data["status"] == "ok")[-1]
    assert end.data["final_text"] == "Half way there"

    model.script("Yes")
    other.send("Still there?")
    assert "Half way there" in json.dumps(model.requests[-1].messages)


def test_a_turn_is_stopped_from_the_other_replica(replicas, model):
    one, other = replicas
    turn_id, _ = start_held(one, model)
    assert other.post(f"/api/v1/turns/{turn_id}/cancel")["status"] == "cancelled"
    wait_until(lambda: model.requests[0].disconnected, "the model call to be dropped")


def test_a_call_approved_on_both_replicas_at_once_runs_once(replicas, model):
    model.script(call("pay", amount=5), "Paid.")
    turn = replicas[0].send("Pay")
    (tool,) = (span["id"] for span in turn["spans"] if span["kind"] == "tool")
    path = f"/api/v1/turns/{turn['id']}/spans/{tool}/decision"
    with ThreadPoolExecutor() as pool:
        answers = pool.map(lambda server: server.http.post(path, json={"decision": "approve"}), replicas)
        assert sorted(answer.status_code for answer in answers) == [200, 409]
    assert replicas[1].wait_for_turn(turn["id"])["final_text"] == "Paid."
    assert payments(replicas[0]) + payments(replicas[1]) == [{"amount": 5}]


def test_killing_a_replica_cuts_off_only_its_own_runs(replicas, model):
    doomed, survivor = replicas
    model.script(call("pay", amount=5))
    paused = doomed.send("Pay", "paused")["id"]
    kept, hold = start_held(survivor, model, "kept")
    lost, _ = start_held(doomed, model, "lost")
    doomed.kill()

    turn = survivor.wait_for_turn(lost, timeout=40)
    assert turn["status"] == "incomplete" and "server stopped" in turn["error"]
    assert doomed.start().turn(kept)["status"] == "running"
    hold.release()
    assert survivor.wait_for_turn(kept)["status"] == "ok"
    model.script("Paid.", "Back again.")
    assert approve(survivor, paused)["status"] == "ok"
    assert survivor.send("Hi", "lost")["status"] == "ok"


def test_spans_of_one_turn_sent_to_both_replicas_add_up_and_reach_every_reader(replicas):
    streams = [server.events() for server in replicas]

    def send(number):
        # Over the 8 kB that one NOTIFY holds.
        spans = [child(f"{number}-{n}", kind="llm", usage={"input_tokens": 1}, name="n" * 300) for n in range(25)]
        replicas[number % 2].post_spans(*spans)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(20)))
    for server, stream in zip(replicas, streams, strict=True):
        assert server.turn("t1")["input_tokens"] == 500
        stream.until(lambda _, seen=stream.seen: sum(event.name == "span" for event in seen) == 500)
        assert len({event.data["id"] for event in stream.seen if event.name == "span"}) == 500
        revisions = [event.data["revision"] for event in stream.seen if event.name == "turn"]
        assert revisions == sorted(revisions), "events must come in commit order"


def test_a_database_restart_is_survived_by_runs_readers_and_senders(replicas, model, postgres):
    one, other = replicas
    stream = other.events()
    one.post_spans(root("before"))
    turn_id, hold = start_held(one, model)

    postgres.stop()
    hold.release()
    with ThreadPoolExecutor() as pool:
        health = pool.submit(other.http.get, "/healthz")
        refused = one.http.post("/api/v1/spans", json={"spans": [root("during")]})
    assert (refused.status_code, refused.headers["retry-after"], health.result().status_code) == (503, "1", 503)
    postgres.start()

    stream.until(lambda event: event.name == "reset")
    wait_until(lambda: one.http.post("/api/v1/spans", json={"spans": [root("after")]}).is_success, "a write to work")
    stream.until(lambda event: event.name == "turn" and event.data["id"] == "after")
    assert other.wait_for_turn(turn_id)["final_text"] == "Half way there"
    assert turn_ids(other) == ["after", turn_id, "before"]


def test_export_and_import_move_a_sqlite_store_across(start_server, model, postgres_url, cli):
    def contents(server):
        turns = [server.turn(turn_id) for turn_id in turn_ids(server)]
        spans = [server.span(turn["id"], span["id"]) for turn in turns for span in turn.pop("spans")]
        return [{**it, "revision": None} for it in turns + spans]

    model.script(call("pay", amount=5), "Paid the invoice.", "Five.")
    source = start_server(PAYING_AGENT)
    approve(source, source.send("Pay")["id"])
    source.post_spans(root(input="Hi"), child("big", output="lamp " * 50_000, cost_usd=0.5))
    source.post("/v1/traces", otlp_request("a" * 32, {"gen_ai.operation.name": "invoke_agent"}))
    expected = contents(source)
    source.stop()

    assert cli("export", "--data-dir", source.data_dir, "--output", "turns.jsonl").returncode == 0
    for _ in range(2):
        assert cli("import", "--database-url", postgres_url, "turns.jsonl").returncode == 0
    target = start_server(PAYING_AGENT, database=postgres_url)
    assert contents(target) == expected
    assert wait_until_found(target, "lamp") == ["t1"]
    target.send("How much?")
    assert "Paid the invoice." in json.dumps(model.requests[-1].messages)


def test_no_replica_replays_a_deleted_conversation(replicas):
    one, other = replicas
    stream = other.events()
    one.post_spans(root("first"))
    position = stream.until(lambda event: event.name == "turn")[-1].id
    one.post_spans(root("private", conversation_id="c9", input="a confidential matter"))
    one.http.delete("/api/v1/conversations/c9")
    stream.until(lambda event: event.name == "reset")
    one.post_spans(root("last"))
    resumed = other.events(headers={"Last-Event-ID": position})
    seen = resumed.until(lambda event: event.name == "turn" and event.data["id"] == "last")
    assert "confidential" not in "".join(event.text for event in seen)
