"""Damage to the store is noticed, named, and kept to the turns that it touches."""

import json
import os
import random
from datetime import datetime, timedelta, timezone

import httpx
import pytest

from support import wait_until
from support.operating import child, connect, root, turn_ids, wait_until_found

from .tools import PATIENCE, noise, offer

PAGE = 8192
# Oldest first, and more than an export reads at once.
TURNS = [f"turn{number:03}" for number in range(240)]


def bodies(server, table, turn_id):
    """The keys and bodies of a turn's rows in `turns` or `spans`."""
    owner = "key" if table == "turns" else "key >> 24"
    query = f"SELECT key, body FROM {table} WHERE {owner} = (SELECT key FROM turns WHERE id = '{turn_id}') ORDER BY key"
    with connect(server) as db:
        return db.execute(query).fetchall()


def overwrite(server, table, column, rows):
    """Each row is a body, and its value in `column`."""
    mark = "%s" if server.database else "?"
    with connect(server) as db:
        db.execute("BEGIN")
        db.cursor().executemany(f"UPDATE {table} SET body = {mark} WHERE {column} = {mark}", rows)
        db.execute("COMMIT")


def garble(server, table, turn_id):
    key, body = bodies(server, table, turn_id)[-1]
    overwrite(server, table, "key", [(bytes(len(body)), key)])


def zero_page(server, table, turn_id):
    _, body = bodies(server, table, turn_id)[-1]
    with (server.data_dir / "agent-steps.db").open("r+b") as file:
        content = file.read()
        # A page that was split may still have a copy of the row in its free space.
        for start in range(0, len(content), PAGE):
            if body in content[start : start + PAGE]:
                file.seek(start)
                file.write(bytes(PAGE))


def flip(body, chance):
    changed = bytearray(body)
    changed[chance.randrange(len(changed))] ^= 1 << chance.randrange(8)
    return bytes(changed)


def assert_names_damage(response):
    assert response.status_code == 500, response.text
    error = response.json()["error"]
    assert "damaged" in error and "operating.md" in error and "try again" not in error


def unreadable(server):
    responses = {turn_id: server.http.get(f"/api/v1/turns/{turn_id}") for turn_id in TURNS}
    failed = {turn_id: response for turn_id, response in responses.items() if response.status_code != 200}
    for response in failed.values():
        assert_names_damage(response)
    return set(failed)


@pytest.fixture
def stocked(server):
    """A stopped server whose turns are 1 to 240 days old."""
    now, spans = datetime.now(timezone.utc), []
    for age, turn_id in zip(range(len(TURNS), 0, -1), TURNS, strict=True):
        started_at = (now - timedelta(days=age)).isoformat()
        spans.append(root(turn_id, input=f"word{turn_id}", started_at=started_at))
        spans.append(child("tool", turn_id, output=noise(turn_id, 300), started_at=started_at))
    server.post_spans(*spans)
    wait_until_found(server, f"word{TURNS[-1]}")
    assert server.stop() == 0
    return server


@pytest.mark.parametrize("table", ["spans", "turns"])
def test_export_and_import_recover_all_but_the_turns_on_a_zeroed_page(stocked, start_server, cli, tmp_path, table):
    server = stocked
    zero_page(server, table, TURNS[120])
    offline = cli("export", "--data-dir", server.data_dir)
    damaged = unreadable(server.start())
    assert TURNS[120] in damaged and len(damaged) < 60
    intact = set(TURNS) - damaged
    assert intact <= set(turn_ids(server))

    through_server = cli("export", "--url", server.url, "--output", "rest.jsonl")
    for result, text in [(offline, offline.stdout), (through_server, (tmp_path / "rest.jsonl").read_text())]:
        assert result.returncode == 1 and "damaged" in result.stderr
        assert {turn_id for turn_id in TURNS if turn_id in result.stderr} == damaged
        assert {json.loads(line)["turn"]["id"] for line in text.splitlines() if '"turn":' in line} == intact
    with pytest.raises(httpx.RemoteProtocolError):
        server.http.get("/api/v1/export")

    recovered = start_server()
    assert cli("import", "--url", recovered.url, "rest.jsonl").returncode == 0
    assert recovered.get("/api/v1/stats") == {"turns": len(intact), "spans": 2 * len(intact)}


def test_a_backup_names_the_damage_and_leaves_no_copy(stocked, cli, tmp_path):
    zero_page(stocked, "spans", TURNS[120])
    result = cli("backup", "copy", "--data-dir", stocked.data_dir)
    assert result.returncode == 1 and "damaged" in result.stderr and "operating.md" in result.stderr
    assert not (tmp_path / "copy/agent-steps.db").exists()


@pytest.mark.parametrize("table", ["spans", "turns"])
def test_retention_goes_past_a_zeroed_page_and_says_so(stocked, table):
    server = stocked
    zero_page(server, table, TURNS[60])
    server.args = ["--keep-days", "40.5"]
    server.start()
    # SQLite cannot delete from a page whose neighbour is damaged either, so some more may stay.
    wait_until(lambda: "retention deleted" in server.log, "retention to delete something", PATIENCE)
    gone = [turn_id for turn_id in TURNS if server.http.get(f"/api/v1/turns/{turn_id}").status_code == 404]
    assert {TURNS[0], TURNS[199]} <= set(gone) <= set(TURNS[:200]) and len(gone) >= 100
    assert "damaged" in server.log
    server.post_spans(root("new"))


@pytest.mark.parametrize("table", ["spans", "turns"])
def test_an_unreadable_running_turn_fails_alone_and_can_be_deleted(start_server, database, table):
    server = start_server()
    for turn_id in ("broken", "silent"):
        server.post_spans(root(turn_id, status="running"), child("tool", turn_id, status="running"))
    server.kill()
    garble(server, table, "broken")
    server.start()

    answer = offer(server, child("tool", "broken"), root("sound", input="lamp"))
    assert answer.status_code == 200 and "damaged" in answer.text
    assert (answer.json()["accepted"], answer.json()["rejected"]) == (1, 1)
    assert server.wait_for_turn("silent")["stale"]
    assert wait_until_found(server, "lamp") == ["sound"]
    assert_names_damage(server.http.get("/api/v1/turns/broken"))
    assert {"sound", "silent"} <= set(turn_ids(server))

    assert server.http.delete("/api/v1/turns/broken").json() == {"deleted_turns": 1}
    assert server.get("/api/v1/stats") == {"turns": 2, "spans": 3}


def test_a_flipped_bit_is_never_served_as_data(start_server, database):
    server, chance = start_server(), random.Random(1)
    # One in ten is large enough to be stored apart from its span.
    sent = {f"t{number}": noise(number, 200 if number % 10 else 5_000) for number in range(200)}
    server.post_spans(*(root(turn_id, output=output) for turn_id, output in sent.items()))
    before = {turn_id: server.span(turn_id, "root") for turn_id in sent}
    server.stop()
    with connect(server) as db:
        small = "SELECT key, body FROM spans WHERE key >> 24 NOT IN (SELECT turn_key FROM chunk_uses) ORDER BY key"
        spans, chunks = db.execute(small).fetchall(), db.execute("SELECT hash, body FROM chunks").fetchall()
    overwrite(server, "spans", "key", [(flip(body, chance), key) for key, body in spans])
    overwrite(server, "chunks", "hash", [(flip(body, chance), key) for key, body in chunks])

    server.start()
    for turn_id, span in before.items():
        response = server.http.get(f"/api/v1/turns/{turn_id}/spans/root")
        # A few bits of a frame mean nothing.
        if response.status_code != 200 or response.json() != span:
            assert_names_damage(response)


@pytest.mark.parametrize("command", ["serve --port 0", "backup copy", "traces"])
def test_a_cut_off_file_is_called_damaged_and_left_as_it_is(server, cli, command):
    server.post_spans(root(output=noise(1, 100_000)))
    server.stop()
    file = server.data_dir / "agent-steps.db"
    os.truncate(file, file.stat().st_size // 2)
    before = file.read_bytes()
    result = cli(*command.split(), "--data-dir", server.data_dir)
    assert result.returncode == 1 and "damaged" in result.stderr and "operating.md" in result.stderr
    assert "cannot write" not in result.stderr.lower()
    assert file.read_bytes() == before
