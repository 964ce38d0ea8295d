"""Copying a store that is in use."""

import itertools
import threading
from concurrent.futures import ThreadPoolExecutor

from support import call, wait_until
from support.operating import PAYING_AGENT, approve, child, payments, root, turn_ids, wait_until_found


def test_a_backup_taken_under_load_is_whole_and_can_be_served(start_server, model, cli, tmp_path):
    model.script(call("pay", amount=5), "Paid.")
    server, sent, done = start_server(PAYING_AGENT), [], threading.Event()
    paused = server.send("Pay the invoice")

    def write():
        for number in itertools.takewhile(lambda _: not done.is_set(), range(900)):
            server.post_spans(root(f"t{number}"), child("a", f"t{number}"))
            sent.append(f"t{number}")

    with ThreadPoolExecutor() as pool:
        writer = pool.submit(write)
        wait_until(lambda: len(sent) > 20, "the load to build up")
        before = list(sent)
        result = cli("backup", "copy", "--data-dir", server.data_dir)
        done.set()
        writer.result()
    assert result.returncode == 0, result.stderr

    server.stop()
    server.data_dir = tmp_path / "copy"
    assert set(before) <= set(turn_ids(server.start()))
    assert {turn["span_count"] for turn in server.turns(limit=1000, status="ok")} == {2}
    assert wait_until_found(server, "invoice") == [paused["id"]]
    assert approve(server, paused["id"])["final_text"] == "Paid."
    assert payments(server) == [{"amount": 5}]


def test_a_backup_never_overwrites_a_store(server, cli):
    server.post_spans(root())
    result = cli("backup", server.data_dir, "--data-dir", server.data_dir)
    assert result.returncode == 1 and "already holds a store" in result.stderr
    assert turn_ids(server) == ["t1"]


def test_a_backup_of_nothing_is_an_error(cli, tmp_path):
    result = cli("backup", "copy", "--data-dir", "missing")
    assert result.returncode == 1 and "no store" in result.stderr
    assert not (tmp_path / "copy").exists()
