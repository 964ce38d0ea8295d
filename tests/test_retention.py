"""Deleting by age and by size."""

import random
from datetime import datetime, timedelta, timezone

from support import wait_until
from support.operating import RELAY, child, disk_use, root, stored_text, turn_ids, wait_until_found
from support.waiting import PAST_A_REST


def days_ago(days):
    return (datetime.now(timezone.utc) - timedelta(days=days)).isoformat()


def test_nothing_is_deleted_by_default_and_old_turns_go_when_asked(start_server, database):
    server = start_server()
    shared = random.Random(1).randbytes(20_000).hex()
    for turn_id, age in [("ancient", 3650), ("old", 8), ("recent", 6)]:
        server.post_spans(root(turn_id, started_at=days_ago(age), input=f"{turn_id}word"))
        server.post_spans(child("tool", turn_id, output=shared))
    server.post_spans(root("waiting", started_at=days_ago(9), status="paused"))
    assert wait_until_found(server.restart(), "ancientword") == ["ancient"]

    server.args = ["--keep-days", "7"]
    server.restart()
    wait_until(lambda: turn_ids(server) == ["recent", "waiting"], "the old turns to go")
    assert server.get("/api/v1/stats") == {"turns": 2, "spans": 3}
    assert server.span("recent", "tool")["output"] == shared
    assert turn_ids(server, q="ancientword") == []
    assert '"ancientword"' not in stored_text(server, without=RELAY)


def test_the_size_limit_deletes_the_oldest_in_the_background_and_frees_disk(start_server, database):
    server, noise = start_server(args=["--keep-megabytes", "3"]), random.Random(2)
    stream, ids = server.events(), [f"t{number:02}" for number in range(60)]
    for age, turn_id in reversed(list(enumerate(ids))):
        server.post_spans(root(turn_id, started_at=days_ago(age), input={"data": noise.randbytes(150_000).hex()}))

    stream.until(lambda event: event.name == "reset", PAST_A_REST)
    wait_until(lambda: len(turn_ids(server)) < 20, "the store to shrink", PAST_A_REST)
    kept = turn_ids(server)
    assert len(kept) >= 8 and kept == ids[: len(kept)]
    if not database:
        wait_until(lambda: disk_use(server) < 4_000_000, "the files to shrink", PAST_A_REST)


def test_a_retention_limit_must_be_above_zero(cli):
    for flag in ("--keep-days=0", "--keep-megabytes=-1", "--keep-days=week"):
        result = cli("serve", "--port", "0", flag)
        assert result.returncode == 2 and "above 0" in result.stderr
