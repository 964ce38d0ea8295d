"""Syncing, a full disk, and a reader that holds SQLite's log."""

import itertools
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from support import Server, wait_until
from support.operating import connect, disk_use, root, turn_ids
from support.waiting import PAST_A_REST

from .tools import PATIENCE, insist, noise, offer


@pytest.fixture
def cramped(tmp_path, mount):
    """A server, not yet started, with a disk of 8 MB."""
    with closing(Server(tmp_path / "server")) as server:
        mount(server.data_dir, "-t", "tmpfs", "-o", "size=8m", "tmpfs")
        yield server
        print(server.log)


def bulky(number):
    return root(f"t{number}", conversation_id=f"c{number // 20}", input=f"word{number}", output=noise(number, 60_000))


def fill(server, first=0):
    """Returns the number of the turn that found no room."""
    for number in itertools.count(first):
        response = offer(server, bulky(number))
        if not response.is_success:
            assert response.status_code == 503 and "disk is full" in response.json()["error"]
            return number


def test_a_conversation_can_be_deleted_on_a_full_disk_again_and_again(cramped):
    server = cramped.start()
    assert (server.data_dir / "reserve").exists()
    refused = 0
    for conversation in ("c0", "c1"):
        refused = fill(server, refused)
        assert refused > 40
        assert server.http.delete(f"/api/v1/conversations/{conversation}").json() == {"deleted_turns": 20}
        insist(server, root(f"after-{conversation}", output=noise(conversation, 60_000)))
        assert turn_ids(server, conversation=conversation) == []


def test_a_conversation_can_be_deleted_when_another_program_has_taken_the_last_byte(cramped):
    server = cramped.start()
    for number in range(40):
        server.post_spans(bulky(number))
    with pytest.raises(OSError, match="No space"):
        (server.data_dir / "other").write_bytes(bytes(9 << 20))
    assert server.http.delete("/api/v1/conversations/c0").json() == {"deleted_turns": 20}
    insist(server, root("after"))
    assert server.get("/api/v1/stats") == {"turns": 21, "spans": 21}


def test_a_restart_with_a_size_limit_empties_a_full_disk(cramped):
    server = cramped.start()
    stored = fill(server)
    server.args = ["--keep-megabytes", "2"]
    server.restart(kill=True)
    wait_until(lambda: len(turn_ids(server)) < 35 and disk_use(server) < 5_000_000, "retention to free room", PATIENCE)
    insist(server, root("after"))
    assert turn_ids(server)[:2] == ["after", f"t{stored - 1}"]


def test_a_sender_that_outpaces_the_size_limit_is_only_delayed(cramped):
    cramped.args = ["--keep-megabytes", "4"]
    server = cramped.start()
    for number in range(140):
        insist(server, bulky(number))
    assert turn_ids(server)[0] == "t139"


@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_each_commit_is_synced_before_it_is_acknowledged(server):
    server.stop()
    calls = server.directory / "system-calls"
    traced = "trace=fsync,fdatasync,write,writev,sendto,sendmsg"
    server.launcher = ["strace", "-f", "--seccomp-bpf", "-y", "-o", str(calls), "-e", traced]
    server.start()
    for number in range(20):
        server.post_spans(root(f"t{number}"))
    wait_until(lambda: calls.read_text().count("HTTP/1.1 200") == 20, "strace to write out the answers")

    for before_an_answer in calls.read_text().split("HTTP/1.1 200")[:-1]:
        assert any("sync(" in line and "agent-steps.db-wal" in line for line in before_an_answer.splitlines())


def test_a_deletion_does_not_wait_for_another_process_to_stop_reading_and_is_cleared_out_later(server):
    def files_hold_it():
        return any(b"confidential" in path.read_bytes() for path in server.data_dir.glob("agent-steps.db*"))

    def delete_and_write():
        assert server.http.delete("/api/v1/conversations/confidential").json() == {"deleted_turns": 1}
        server.post_spans(root("next"))

    server.post_spans(root(conversation_id="confidential"))
    with ThreadPoolExecutor() as pool, connect(server) as db:
        db.execute("BEGIN")
        db.execute("SELECT COUNT(*) FROM turns").fetchall()
        # Just short of the 10 seconds that SQLite would wait for the reader.
        pool.submit(delete_and_write).result(timeout=9)
        assert db.execute("SELECT id FROM turns").fetchall() == [("t1",)]
    wait_until(lambda: not files_hold_it(), "the deleted turn to leave the files", PAST_A_REST)
