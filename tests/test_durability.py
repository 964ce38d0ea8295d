"""What was acknowledged outlives a crash, a shutdown and a full disk."""

import itertools
import json
import os
import random
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import httpx
import pytest

from support import Hold, Server, say, wait_until
from support.operating import PAYING_AGENT, child, connect, root, turn_ids, wait_until_found

SPANS = ("root", "a", "b", "c", "d")


@contextmanager
def load(server, name, acknowledged):
    """Three senders post whole turns until the server goes away, which the body must bring about."""

    def send(sender):
        with httpx.Client(base_url=server.url, timeout=60, trust_env=False, verify=False) as client:
            for number in itertools.count():
                turn_id = f"{name}s{sender}n{number}"
                spans = [root(turn_id, input=turn_id), *(child(it, turn_id, input=turn_id) for it in SPANS[1:])]
                try:
                    client.post("/api/v1/spans", json={"spans": spans}).raise_for_status()
                except httpx.TransportError:
                    return
                acknowledged.append(turn_id)

    with ThreadPoolExecutor() as pool:
        senders, before = [pool.submit(send, sender) for sender in range(3)], len(acknowledged)
        try:
            wait_until(lambda: len(acknowledged) > before + 20, "the load to build up")
            yield
        finally:
            server.kill()
        for sender in senders:
            sender.result()


def assert_whole(server, acknowledged):
    stored, cursor = {}, ""
    while cursor is not None:
        page = server.get("/api/v1/turns", limit=1000, cursor=cursor)
        stored.update((turn["id"], turn["span_count"]) for turn in page["turns"])
        cursor = page["next_cursor"]
    assert set(acknowledged) <= set(stored)
    # A request that was cut off is there whole or not at all.
    assert set(stored.values()) == {len(SPANS)}
    assert server.get("/api/v1/stats") == {"turns": len(stored), "spans": len(stored) * len(SPANS)}
    assert server.http.get("/api/v1/export").text.count('"parent_id":"root"') == len(stored) * (len(SPANS) - 1)
    assert acknowledged[-1] in wait_until_found(server, acknowledged[-1])


def test_twenty_kills_under_load_lose_no_acknowledged_span(server):
    acknowledged = []
    for round_number in range(20):
        with load(server, f"r{round_number}", acknowledged):
            server.kill()
        server.start()
    assert_whole(server, acknowledged)
    with connect(server) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


def test_sigterm_under_load_exits_cleanly_and_loses_nothing(start_server, database):
    server, acknowledged = start_server(), []
    stream = server.events(conversation="idle")
    with load(server, "r", acknowledged):
        assert server.stop() == 0
    assert stream.until_closed() == []
    assert_whole(server.start(), acknowledged)


def test_sigterm_lets_a_run_finish_and_answers_its_request(start_server, model):
    hold = Hold()
    model.script(say("All done", hold=hold))
    server = start_server(PAYING_AGENT)
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(server.send, "Hi")
        hold.wait()
        exit_code = pool.submit(server.stop)
        wait_until(lambda: "stopping" in server.log, "the server to begin stopping")
        hold.release()
        assert (answer.result()["final_text"], exit_code.result()) == ("All done", 0)
    assert server.start().turns()[0]["status"] == "ok"


def test_a_second_signal_stops_at_once_and_the_run_is_cut_off(start_server, model):
    hold = Hold()
    model.script(say("Never ends", hold=hold))
    server = start_server(PAYING_AGENT)
    turn = server.send("Hi", wait=False)
    hold.wait()
    os.kill(server.process.pid, signal.SIGINT)
    wait_until(lambda: "stopping" in server.log, "the server to begin stopping")
    assert server.stop() == 0
    turn = server.start().turn(turn["id"])
    assert turn["status"] == "incomplete" and "server stopped" in turn["error"]


@pytest.fixture
def small_disk(tmp_path):
    """A server with about 3 MB of room, and a function that gives it more."""
    with closing(Server(tmp_path / "server")) as server:
        server.data_dir.mkdir()
        mount = ["mount", "-t", "tmpfs", "-o", "size=3m", "tmpfs", server.data_dir]
        if subprocess.run(mount, capture_output=True).returncode == 0:
            grow = ["mount", "-o", "remount,size=64m", server.data_dir]
            try:
                yield server.start(), lambda: subprocess.run(grow, check=True)
            finally:
                server.close()
                subprocess.run(["umount", server.data_dir], check=True)
        else:
            # Without the right to mount, a limit on file size fails the same writes. The shell ignores SIGXFSZ.
            server.launcher = ["sh", "-c", 'trap "" XFSZ; exec prlimit --fsize=3000000:unlimited "$@"', "sh"]
            grow = ["prlimit", "--fsize=unlimited", f"--pid={server.start().process.pid}"]
            yield server, lambda: subprocess.run(grow, check=True)


def test_a_full_disk_answers_503_and_recovers(small_disk):
    server, make_room = small_disk
    noise, acknowledged = random.Random(3), []
    for number in range(200):
        body = json.dumps({"spans": [root(f"t{number}", input=f"word{number}", task=noise.randbytes(50_000).hex())]})
        response = server.http.post("/api/v1/spans", content=body)
        if not response.is_success:
            break
        acknowledged.insert(0, f"t{number}")
    assert (response.status_code, response.headers.get("retry-after")) == (503, "1")
    assert "disk" in response.json()["error"]
    assert acknowledged and turn_ids(server) == acknowledged

    make_room()
    assert server.http.post("/api/v1/spans", content=body).status_code == 200
    assert wait_until_found(server, f"word{number}") == [f"t{number}"]
    assert turn_ids(server.restart(kill=True)) == [f"t{number}", *acknowledged]
