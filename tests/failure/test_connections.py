"""More connections than the server has files for, and connections that say nothing."""

import resource
import select
import time
from contextlib import ExitStack

import httpx
import pytest

from support import wait_until
from support.operating import raw_request, read_until, root

FILES = 1024
HALF_A_HEADER = "GET /healthz HTTP/1.1\r\nHost: local"
ONE_REQUEST = "GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n"
STREAM = "GET /api/v1/events HTTP/1.1\r\nHost: localhost\r\n\r\n"


@pytest.fixture
def sockets():
    """Closes what the test opens, and lets it open more files than the server can."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * FILES), hard))
    with ExitStack() as stack:
        yield stack
    resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def with_files(server, soft, hard):
    server.launcher = ["prlimit", f"--nofile={soft}:{hard}"]
    return server.restart()


def assert_serves_newcomers(server):
    # Well within the 30 seconds after which the idle connections would end anyway.
    with httpx.Client(base_url=server.url, timeout=15, trust_env=False, verify=False) as client:
        assert client.post("/api/v1/spans", json={"spans": [root()]}).status_code == 200
    with httpx.Client(base_url=server.url, timeout=15, trust_env=False, verify=False) as client:
        assert client.get("/healthz").status_code == 200
        assert client.get("/api/v1/turns/t1").status_code == 200


def is_closed(connection):
    poll = select.poll()
    poll.register(connection, select.POLLRDHUP)
    return bool(poll.poll(0))


def test_the_soft_limit_on_files_is_raised_to_the_hard_one(server):
    with_files(server, 256, FILES)
    assert resource.prlimit(server.process.pid, resource.RLIMIT_NOFILE) == (FILES, FILES)


@pytest.mark.parametrize("said", ["", HALF_A_HEADER, ONE_REQUEST], ids=["nothing", "half a header", "one request"])
def test_idle_connections_make_way_when_files_run_short(server, sockets, said):
    stream = with_files(server, FILES, FILES).events()
    for _ in range(FILES + 6):
        sockets.enter_context(raw_request(server, said))
    assert_serves_newcomers(server)
    assert "too many connections" in server.log
    stream.until(lambda event: event.name == "turn")


def test_streams_get_503_before_files_run_out(server, sockets):
    with_files(server, FILES, FILES)
    streams, statuses = [], []
    for _ in range(1050):
        streams.append(sockets.enter_context(raw_request(server, STREAM)))
        statuses.append(int(read_until(streams[-1], b"\r\n\r\n").split()[1]))
    allowed = (FILES - 128) * 3 // 4
    assert statuses == [200] * allowed + [503] * (1050 - allowed)
    assert_serves_newcomers(server)
    for stream in (streams[0], streams[allowed - 1]):
        read_until(stream, b"event: turn")


def test_a_first_request_has_30_seconds_and_an_idle_connection_65_while_a_stream_stays(server, sockets):
    stream, opened_at = server.events(), time.monotonic()
    mute, halting, idle = (sockets.enter_context(raw_request(server, it)) for it in ("", HALF_A_HEADER, ONE_REQUEST))

    wait_until(lambda: is_closed(mute) and is_closed(halting), "the connections without a request to end", 55)
    assert time.monotonic() - opened_at >= 29 and not is_closed(idle)
    wait_until(lambda: is_closed(idle), "the idle connection to end", 60)
    # Longer than the 60 seconds for which load balancers keep theirs.
    assert time.monotonic() - opened_at >= 64
    server.post_spans(root())
    stream.until(lambda event: event.name == "turn")
