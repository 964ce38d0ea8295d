"""A PostgreSQL connection that goes silent, a frozen database, and replicas that meet on one turn."""

import os
import signal
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from support import wait_until
from support.operating import child, connect, root, turn_ids

from .tools import COMMIT, COMMITTED, PATIENCE, health, insist, noise, offer, trap


def open_transactions(server):
    query = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'"
    with connect(server) as db:
        return {pid for (pid,) in db.execute(query)}


@pytest.mark.parametrize("lost", [COMMIT, COMMITTED], ids=["the commit", "its answer"])
def test_a_connection_that_goes_silent_in_a_commit_gives_503_and_is_replaced(wired, wire, lost):
    spans = root("unlucky"), child("a", "unlucky")
    caught = trap(wire, b"unlucky", lost)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(offer, wired, *spans)
        link = caught()
        wait_until(lambda: health(wired) == 503, "/healthz to show the stuck writer")
        assert (answer.result().status_code, answer.result().headers["retry-after"]) == (503, "1")
    # Nobody can tell whether such a commit happened.
    assert "nothing was changed" not in answer.result().text

    insist(wired, root("next"))
    wait_until(lambda: link.abandoned, "the silent connection to be closed")
    insist(wired, *spans)
    wait_until(lambda: health(wired) == 200, "/healthz to recover")
    assert wired.get("/api/v1/stats") == {"turns": 2, "spans": 3}


def test_a_frozen_database_gives_503_to_writers_readers_and_healthz_until_it_thaws(wired, wire):
    wired.post_spans(root("before"))
    caught = trap(wire, b"during", COMMIT)
    with ThreadPoolExecutor() as pool:
        answers = [pool.submit(offer, wired, root("during"))]
        caught()
        wire.watch = lambda link, _: link.silence()
        answers += [pool.submit(wired.http.get, path) for path in ("/healthz", "/api/v1/turns")]
        answers.append(pool.submit(offer, wired, root("during")))
        assert [answer.result().status_code for answer in answers] == [503] * 4

    wire.watch = lambda *_: None
    for link in list(wire.links):
        link.resume()
    insist(wired, root("during"))
    wait_until(lambda: health(wired) == 200, "/healthz to recover")
    assert turn_ids(wired) == ["during", "before"]


def test_a_frozen_replica_holds_up_only_its_own_turn_and_not_for_ever(wired, direct, wire):
    direct.post_spans(root("contested"))
    caught = trap(wire, b"frozenspan", COMMIT)
    with ThreadPoolExecutor() as pool:
        frozen_answer = pool.submit(offer, wired, child("frozenspan", "contested"))
        link = caught()
        os.kill(wired.process.pid, signal.SIGSTOP)
        try:
            held = open_transactions(direct)
            refused = pool.submit(offer, direct, child("late", "contested"))
            others = [offer(direct, root(f"free{number}")).status_code for number in range(10)]
            assert (others, refused.result().status_code) == ([200] * 10, 503)
            assert held & open_transactions(direct), "the others went on only once the frozen transaction had ended"
            insist(direct, child("late", "contested"))
        finally:
            os.kill(wired.process.pid, signal.SIGCONT)
            link.resume()
        assert frozen_answer.result().status_code == 503

    insist(wired, child("frozenspan", "contested"))
    assert {span["id"] for span in direct.turn("contested")["spans"]} == {"root", "late", "frozenspan"}
    assert direct.get("/api/v1/stats") == {"turns": 11, "spans": 13}


def test_a_silent_listen_connection_loses_no_event_and_is_replaced(start_server, postgres, postgres_url, wire, direct):
    listeners = []

    def watch(link, piece):
        if b'LISTEN "agent_steps_' in piece and b"UNLISTEN" not in piece and b"_check_" not in piece:
            listeners.append(link)

    wire.watch = watch
    deaf = start_server(database=postgres_url.replace(f":{postgres.port}/", f":{wire.port}/"))
    stream = deaf.events()
    direct.post_spans(root("before"))
    stream.until(lambda event: event.name == "turn")
    silent = wait_until(lambda: listeners, "the replica to listen")[-1]
    silent.silence()

    sent = [f"t{number}" for number in range(16)]
    for number, turn_id in enumerate(sent):
        (deaf if number % 4 == 0 else direct).post_spans(root(turn_id))
    wait_until(lambda: listeners[-1] is not silent, "another connection to listen", PATIENCE)
    direct.post_spans(root("after"))
    events = stream.until(lambda event: event.name == "turn" and event.data["id"] == "after")
    assert sorted(event.data["id"] for event in events if event.name == "turn") == sorted([*sent, "after"])


def test_each_turns_events_come_in_order_when_two_replicas_write_it(start_server, postgres_url):
    replicas, turns = [start_server(database=postgres_url) for _ in range(2)], ("a", "b", "c")
    streams = [server.events() for server in replicas]

    def send(number):
        # Some requests name the same two turns in opposite orders.
        pair = turns[number % 3], turns[(number + 1 + number // 3 % 2) % 3]
        spans = [span for it in pair for span in (root(it, name=f"n{number}"), child(f"s{number}", it))]
        insist(replicas[number % 2], *spans)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(send, range(60)))
    stored = {turn_id: replicas[0].turn(turn_id) for turn_id in turns}
    assert [turn["span_count"] for turn in stored.values()] == [41, 41, 41]
    replicas[0].post_spans(root("end"))

    for stream in streams:
        revisions, latest = defaultdict(list), {}
        for event in stream.until(lambda event: event.name == "turn" and event.data["id"] == "end"):
            assert event.name != "reset"
            turn_id = event.data["turn_id" if event.name == "span" else "id"]
            revisions[turn_id].append(event.data["revision"])
            latest[turn_id, event.data["id"]] = event.data
        for turn_id, turn in stored.items():
            assert revisions[turn_id] == sorted(revisions[turn_id])
            assert latest[turn_id, turn_id]["span_count"] == 41
            assert [latest[turn_id, span["id"]]["name"] for span in turn["spans"]] == [
                span["name"] for span in turn["spans"]
            ]


@pytest.mark.parametrize("first", ["writing", "deleting"])
def test_a_payload_survives_when_its_last_turn_is_deleted_as_another_replica_stores_it(wired, direct, wire, first):
    payload = noise(1, 20_000)
    direct.post_spans(root("old", output=payload))

    def write(server):
        insist(server, root("newcomer", output=payload))

    def delete(server):
        wait_until(lambda: server.http.delete("/api/v1/turns/old").status_code != 503, "the deletion", PATIENCE)

    held, other, marker = (write, delete, b"newcomer") if first == "writing" else (delete, write, b"DELETE FROM turns")
    caught = trap(wire, marker, COMMIT)
    with ThreadPoolExecutor() as pool:
        earlier = pool.submit(held, wired)
        link = caught()
        later = pool.submit(other, direct)
        # It may finish first, or wait for the commit that is held back.
        wait([later], timeout=1.5)
        link.resume()
        earlier.result()
        later.result()
    assert turn_ids(direct) == ["newcomer"]
    assert direct.span("newcomer", "root")["output"] == payload


def test_two_replicas_that_keep_deleting_and_storing_one_payload_lose_none_of_it(start_server, postgres_url):
    replicas, payload = [start_server(database=postgres_url) for _ in range(2)], noise(1, 10_000)

    def churn(server):
        for number in range(25):
            turn_id = f"{server.port}-{number}"
            insist(server, root(turn_id, output=payload))
            assert server.span(turn_id, "root")["output"] == payload
            assert server.http.delete(f"/api/v1/turns/{turn_id}").json() == {"deleted_turns": 1}

    with ThreadPoolExecutor() as pool:
        list(pool.map(churn, replicas))
    assert replicas[0].get("/api/v1/stats") == {"turns": 0, "spans": 0}
    with connect(replicas[0]) as db:
        assert db.execute("SELECT COUNT(*) FROM chunks").fetchone() == (0,)
