"""Retention with wrong clocks, with turns that it may not delete, and with readers that it need not disturb."""

import re
from datetime import datetime, timedelta, timezone

from support import wait_until
from support.operating import root, turn_ids
from support.waiting import PAST_A_REST

from .tools import PATIENCE, noise

NEW = [f"new{number}" for number in range(10)]


def send_excess(server, **fields):
    """3 MB in 30 turns."""
    for number in range(30):
        server.post_spans(root(f"odd{number}", output=noise(number, 100_000), **fields))


def send_new_turns_and_limit_to_two_megabytes(server):
    for turn_id in NEW:
        server.post_spans(root(turn_id, output=noise(turn_id, 10_000)))
    server.args = ["--keep-megabytes", "2"]
    server.restart()


def deleted_by_retention(server):
    return sum(map(int, re.findall(r"retention deleted old turns turns=(\d+)", server.log)))


def test_turns_dated_2099_go_before_those_that_arrived_later(start_server, database):
    server = start_server()
    send_excess(server, started_at="2099-01-01T00:00:00Z")
    send_new_turns_and_limit_to_two_megabytes(server)
    wait_until(lambda: "retention deleted" in server.log, "retention to delete something", PATIENCE)
    kept = set(turn_ids(server))
    assert kept > set(NEW) and "odd29" in kept and "odd0" not in kept


def test_the_age_limit_counts_a_turn_dated_2099_from_its_arrival(start_server):
    server = start_server(args=["--keep-days", str(1 / 86_400)])
    server.post_spans(root(started_at="2099-01-01T00:00:00Z"))
    wait_until(lambda: turn_ids(server) == [], "the turn to go", PAST_A_REST)


def test_a_limit_that_paused_turns_exceed_is_reported_and_other_turns_get_its_room_on_top(start_server, database):
    server = start_server()
    send_excess(server, status="paused")
    send_new_turns_and_limit_to_two_megabytes(server)
    wait_until(lambda: "the size limit cannot be met" in server.log, "the log to say so")
    assert len(turn_ids(server)) == 40

    for number in range(30):
        server.post_spans(root(f"more{number}", output=noise(f"more{number}", 100_000)))
    # A round that falls among those requests may delete only a turn or two, and leave the others to the next.
    wait_until(lambda: deleted_by_retention(server) > 5, "retention to delete the excess", 2 * PAST_A_REST)
    assert len(turn_ids(server, status="paused")) == 30
    kept = turn_ids(server, status="ok")
    assert kept[0] == "more29" and 5 <= len(kept) < 35 and "new0" not in kept


def test_only_readers_of_a_deleted_turn_are_told_to_load_again(start_server, database):
    server = start_server(args=["--keep-days", "7"])
    # On PostgreSQL, they read from another replica.
    reader = start_server() if database else server
    quiet, affected, everything = reader.events(conversation="quiet"), reader.events(conversation="c1"), reader.events()
    long_ago = (datetime.now(timezone.utc) - timedelta(days=8)).isoformat()
    server.post_spans(root("old", conversation_id="c1", started_at=long_ago))
    for stream in (affected, everything):
        stream.until(lambda event: event.name == "reset", PAST_A_REST)

    server.post_spans(root("private", conversation_id="c2"))
    assert server.http.delete("/api/v1/conversations/c2").json() == {"deleted_turns": 1}
    server.post_spans(root("news", conversation_id="quiet"))
    assert [event.name for event in quiet.until(lambda event: event.name == "turn")] == ["span", "turn"]
