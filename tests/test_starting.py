"""The flags a server starts with, what it refuses to start on, and what it says."""

import random
import shutil
import socket
import stat
from datetime import datetime, timedelta, timezone

import pytest

from support import wait_until
from support.operating import connect, root, turn_ids


def test_a_port_in_use_is_named(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = cli("serve", "--port", port)
    assert result.returncode == 1
    assert f"port {port} is already in use" in result.stderr and "--port" in result.stderr


def test_an_unwritable_data_directory_is_named(cli, tmp_path):
    # Permissions do not stop root, but a file in the way does.
    (tmp_path / "file").touch()
    result = cli("serve", "--port", "0", "--data-dir", "file/data")
    assert result.returncode == 1
    assert "file/data" in result.stderr and "--data-dir" in result.stderr


def test_a_file_that_is_no_store_is_refused_untouched(cli, tmp_path):
    junk = b"not a database " * 1000
    (tmp_path / "agent-steps.db").write_bytes(junk)
    result = cli("serve", "--port", "0", "--data-dir", tmp_path)
    assert result.returncode == 1 and "not a database" in result.stderr
    assert (tmp_path / "agent-steps.db").read_bytes() == junk


def test_a_database_that_does_not_exist_is_named_without_its_password(cli, postgres_url):
    url = postgres_url.replace("postgres@", "postgres:hunter2hunter2@") + "_missing"
    result = cli("serve", "--port", "0", "--database-url", url)
    assert result.returncode == 1
    assert "does not exist" in result.stderr and "hunter2" not in result.stderr + result.stdout


def test_a_second_server_on_the_same_directory_is_refused(server, cli):
    result = cli("serve", "--port", "0", "--data-dir", server.data_dir)
    assert result.returncode == 1 and server.url in result.stderr
    server.post_spans(root())
    assert turn_ids(server) == ["t1"]


def test_a_store_from_a_newer_version_is_refused_untouched(start_server, database, cli):
    server = start_server()
    server.post_spans(root())
    server.stop()
    with connect(server) as db:
        db.execute(
            "INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)"
            " SELECT 9999, description, success, checksum, 0 FROM _sqlx_migrations WHERE version = 1"
        )
    files = {path: path.read_bytes() for path in server.data_dir.glob("*.db")}
    location = ["--database-url", database] if database else ["--data-dir", server.data_dir]
    for command in ("serve", "traces"):
        result = cli(command, *location, *(["--port", "0"] if command == "serve" else []))
        assert result.returncode == 1 and "newer agent-steps" in result.stderr
    assert {path: path.read_bytes() for path in files} == files
    with connect(server) as db:
        db.execute("DELETE FROM _sqlx_migrations WHERE version = 9999")
    assert turn_ids(server.start()) == ["t1"]


def test_a_new_data_directory_is_for_its_owner_alone_whichever_command_makes_it(server, cli, tmp_path):
    server.post_spans(root())
    (tmp_path / "turns.jsonl").write_bytes(server.http.get("/api/v1/export").content)
    assert cli("import", "turns.jsonl", "--data-dir", "imported").returncode == 0
    assert cli("backup", "copy", "--data-dir", server.data_dir).returncode == 0
    folders = (server.data_dir, tmp_path / "imported", tmp_path / "copy")
    modes = {folder.name: stat.filemode(folder.stat().st_mode) for folder in folders}
    assert modes == dict.fromkeys(("data", "imported", "copy"), "drwx------")


def test_a_stopped_store_is_one_file_that_can_be_moved(server, start_server):
    server.post_spans(root())
    other = start_server()
    assert (server.stop(), other.stop()) == (0, 0)
    shutil.copy(server.data_dir / "agent-steps.db", other.data_dir)
    assert turn_ids(other.start()) == ["t1"]


def restart_with(server, before, after=""):
    """Runs `agent-steps BEFORE serve … AFTER`."""
    server.launcher, server.args = ["sh", "-c", f'exec "$0" {before} "$@"'], after.split()
    server.restart()


def test_hosts_on_both_sides_of_serve_are_allowed(server):
    restart_with(server, "--allow-host before.example", "--allow-host after.example")
    hosts = ("before.example", "after.example", "other.example")
    assert [server.http.get("/api/v1/turns", headers={"Host": it}).status_code for it in hosts] == [200, 200, 403]


def test_an_age_limit_before_serve_applies_unless_one_follows(server):
    now = datetime.now(timezone.utc)
    server.post_spans(*(root(f"t{age}", started_at=(now - timedelta(days=age)).isoformat()) for age in (1, 10, 100)))
    restart_with(server, "--keep-days 5", "--keep-days 50")
    wait_until(lambda: "t100" not in turn_ids(server), "the oldest turn to go")
    assert turn_ids(server) == ["t1", "t10"]
    restart_with(server, "--keep-days 5")
    wait_until(lambda: turn_ids(server) == ["t1"], "the next turn to go")


@pytest.mark.parametrize("sides", [("--keep-days 50", ""), ("", "--keep-days 50")], ids=["before", "after"])
def test_a_flag_beats_its_variable_on_either_side_of_serve(server, sides):
    now = datetime.now(timezone.utc)
    server.post_spans(*(root(f"t{age}", started_at=(now - timedelta(days=age)).isoformat()) for age in (10, 100)))
    server.env["AGENT_STEPS_KEEP_DAYS"] = "5"
    restart_with(server, *sides)
    wait_until(lambda: "t100" not in turn_ids(server), "the oldest turn to go")
    assert turn_ids(server) == ["t10"]


def test_a_size_limit_before_serve_applies(server):
    noise = random.Random(1)
    server.post_spans(*(root(f"t{n}", input={"data": noise.randbytes(150_000).hex()}) for n in range(20)))
    restart_with(server, "--keep-megabytes 1")
    wait_until(lambda: len(turn_ids(server)) < 20, "the store to shrink")


def test_an_option_of_every_command_may_stand_before_serve(cli, tmp_path):
    (tmp_path / "file").touch()
    result = cli("--port", "0", "--data-dir", "file/data", "serve")
    assert result.returncode == 1 and "file/data" in result.stderr
