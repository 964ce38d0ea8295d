"""PostgreSQL as it is deployed: behind a pooler, with TLS, in a schema, and with the URLs that libpq takes."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path
from urllib.parse import quote

import psycopg
import pytest

from support.operating import root, wait_until_found
from support.process import Process, clean_env, free_port

# Without this PgBouncer refuses some drivers, which would hide what a test is about.
LENIENT = "ignore_startup_parameters = extra_float_digits"


@pytest.fixture
def folder():
    """One that PgBouncer's user can enter, unlike pytest's."""
    with tempfile.TemporaryDirectory(prefix="agent-steps-pgbouncer-") as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.fixture
def pooler(postgres, postgres_url, folder):
    """Starts PgBouncer with these settings, and gives the URL of the test's database through it."""
    program = shutil.which("pgbouncer") or shutil.which("/usr/sbin/pgbouncer")
    if program is None:
        # A skip in CI would pass unnoticed.
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed")

    with ExitStack() as stack:

        def start(*settings):
            port = free_port()
            lines = ["[databases]", f"* = host=127.0.0.1 port={postgres.port} user=postgres", "[pgbouncer]"]
            lines += ["listen_addr = 127.0.0.1", f"listen_port = {port}", "unix_socket_dir =", "auth_type = any"]
            (folder / "pgbouncer.ini").write_text("\n".join([*lines, *settings, ""]))
            user = ["--user", "postgres"] if os.geteuid() == 0 else []
            process = Process([program, *user, "pgbouncer.ini"], folder, clean_env(folder), folder / "log")
            stack.callback(process.kill)
            process.wait_ready(lambda: "process up" in process.output)
            return postgres_url.replace(f":{postgres.port}/", f":{port}/")

        yield start


def assert_works(server):
    server.post_spans(root(input="订单"))
    assert wait_until_found(server, "订单") == ["t1"]


def test_replicas_work_through_pgbouncer_in_session_mode(start_server, pooler):
    url = pooler("pool_mode = session", "default_pool_size = 40")
    writer, reader = start_server(database=url), start_server(database=url)
    stream = reader.events()
    assert_works(writer)
    assert stream.until(lambda event: event.name == "turn")[-1].data["id"] == "t1"


def test_a_pooler_in_transaction_mode_is_refused_at_the_start(refused_start, pooler):
    assert "session" in refused_start(database=pooler("pool_mode = transaction", LENIENT))


def make_certificate(folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes", "-keyout", f"{name}.key"]
    command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    (folder / f"{name}.key").chmod(0o644)


def test_a_root_certificate_is_checked_with_sslmode_require(start_server, refused_start, pooler, folder):
    make_certificate(folder, "right")
    make_certificate(folder, "wrong")
    leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", "subjectAltName=IP:127.0.0.1"]
    make_certificate(folder, "server", "-CA", "right.pem", "-CAkey", "right.key", *leaf)
    tls = ["client_tls_sslmode = require", "client_tls_cert_file = server.pem", "client_tls_key_file = server.key"]
    url = f"{pooler(LENIENT, *tls)}?sslmode=require&sslrootcert={folder}"

    assert start_server(database=f"{url}/right.pem").turns() == []
    assert "certificate" in refused_start(database=f"{url}/wrong.pem")


@pytest.mark.parametrize("name", ["channel_binding", "sslmod"])
def test_a_safeguard_in_the_url_is_never_ignored(refused_start, postgres_url, name):
    assert name in refused_start(database=f"{postgres_url}?{name}=require")


def test_the_first_host_of_a_list_that_answers_is_used(start_server, postgres_url):
    with socket.socket() as down:
        down.bind(("127.0.0.1", 0))
        assert_works(start_server(database=postgres_url.replace("@", f"@127.0.0.1:{down.getsockname()[1]},")))


def test_a_database_that_is_not_utf8_is_refused_at_the_start(refused_start, postgres, postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as db:
        db.execute("CREATE DATABASE western ENCODING 'LATIN1' TEMPLATE template0")
    url = f"{postgres_url.rpartition('/')[0]}/western"
    try:
        message = refused_start(database=url)
    finally:
        postgres.drop_database(url)
    assert "LATIN1" in message and "UTF8" in message


def test_stores_in_two_schemas_do_not_hear_each_other(start_server, postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as db:
        db.execute("CREATE SCHEMA ours; CREATE SCHEMA theirs")
    ours, replica, theirs = (
        start_server(database=f"{postgres_url}?options={quote(f'-csearch_path={schema}')}")
        for schema in ("ours", "ours", "theirs")
    )
    stream = ours.events()
    replica.post_spans(root("first"))
    for number in range(3):
        theirs.post_spans(root(f"other{number}"))
    # Notifications come in commit order, so this one comes after any from the other store.
    replica.post_spans(root("last"))
    events = stream.until(lambda event: event.name == "turn" and event.data["id"] == "last")
    assert [event.name for event in events] == ["span", "turn", "span", "turn"]
