"""Commands that are cut short, that meet each other, or that may not write."""

import json
import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from benchmarks.wire import Wire

from support import Hold, Server, call, say, wait_until
from support.agents import ToolServer
from support.operating import root, turn_ids
from support.process import Process, clean_env
from support.server import binary

from .tools import noise

AGENT = '[agents.helper]\nmodel = "openai:gpt-4o"\n'
# Longer than a run's lease of 8 seconds.
PAST_THE_LEASE = 10


@contextmanager
def chatting(tmp_path, model, config):
    (tmp_path / "agent-steps.toml").write_text(config)
    command = [binary(), "chat", "--data-dir", "data", "--conversation", "c1", "Go"]
    chat = Process(command, tmp_path, clean_env(tmp_path, model.env), tmp_path / "chat.log")
    try:
        yield chat
    finally:
        chat.kill()


def test_the_turn_of_a_killed_chat_ends_with_its_lease(cli, model, tmp_path):
    hold = Hold()
    model.script(say("Never ends", hold=hold), "Back again.")
    with chatting(tmp_path, model, AGENT):
        hold.wait()

    def statuses():
        return [turn["status"] for turn in json.loads(cli("traces", "--json", "--data-dir", "data").stdout)["turns"]]

    time.sleep(PAST_THE_LEASE)
    assert statuses() == ["incomplete"]
    again = cli("chat", "--data-dir", "data", "--conversation", "c1", "--content-only", "Hi", env=model.env)
    assert (again.returncode, again.stdout) == (0, "Back again.\n"), again.stderr


def test_a_server_that_starts_leaves_the_run_of_a_live_chat_alone(model, tmp_path):
    model.script(call("lookup", id="7"), "It shipped.")
    with closing(ToolServer()) as tools, closing(Server(tmp_path, env=model.env)) as server:
        hold = tools.hold("lookup")
        with chatting(tmp_path, model, f'{AGENT}tools = ["lookup"]\n{tools.table("lookup")}') as chat:
            hold.wait()
            (turn,) = server.start().turns()
            assert turn["status"] == "running"
            time.sleep(PAST_THE_LEASE)
            assert server.turn(turn["id"])["status"] == "running"
            hold.release()
            wait_until(lambda: not chat.running, "the chat to end")
            assert chat.stop() == 0 and "It shipped." in chat.output
        turn = server.turn(turn["id"])
        assert (turn["status"], turn["final_text"], len(tools.runs)) == ("ok", "It shipped.", 1)


def test_a_command_tool_and_its_children_end_with_the_server(start_server, model):
    script = "sleep 40 & echo $$ $! > pids.tmp; mv pids.tmp pids; wait"
    model.script(call("run"))
    server = start_server(f'{AGENT}tools = ["run"]\n[tools.run]\ncommand = ["sh", "-c", "{script}"]\n')
    server.send("Go", wait=False)
    wait_until((server.directory / "pids").exists, "the tool to start")
    pids = ",".join((server.directory / "pids").read_text().split())

    def have_ended():
        states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True).stdout
        return all(state.startswith("Z") for state in states.split())

    assert not have_ended()
    # The server alone, and not its process group.
    server.process.stop(signal.SIGKILL)
    wait_until(have_ended, "the tool to end")


def test_an_export_that_is_cut_short_leaves_the_earlier_file(server, cli, tmp_path):
    server.post_spans(*(root(f"t{number}", output=noise(number, 2_000)) for number in range(150)))
    (tmp_path / "exports").mkdir()
    earlier = tmp_path / "exports/turns.jsonl"
    earlier.write_text("the earlier export")
    passed = bytearray()

    def kill_part_way(link, piece):
        if len(passed) > 100_000:
            server.kill()
            link.cut()
        passed.extend(piece)

    with closing(Wire(server.port)) as wire:
        wire.watch = kill_part_way
        result = cli("export", "--url", f"http://127.0.0.1:{wire.port}", "--output", earlier)
    assert result.returncode == 1 and not server.running
    assert {path: path.read_text() for path in earlier.parent.iterdir()} == {earlier: "the earlier export"}


@pytest.mark.parametrize("where", ["between lines", "within a line"])
def test_importing_a_cut_export_warns_and_keeps_its_whole_turns(server, start_server, cli, tmp_path, where):
    server.post_spans(*(root(f"t{number}") for number in range(5)))
    lines = server.http.get("/api/v1/export").text.splitlines(keepends=True)
    (tmp_path / "whole.jsonl").write_text("".join(lines))
    (tmp_path / "cut.jsonl").write_text("".join(lines[:3]) + (lines[3][:40] if where == "within a line" else ""))

    target = start_server()
    cut = cli("import", "--url", target.url, "cut.jsonl")
    assert "cut off" in cut.stdout + cut.stderr and len(turn_ids(target)) == 3
    assert "cut off" in target.http.post("/api/v1/import", content=(tmp_path / "cut.jsonl").read_bytes()).text
    whole = cli("import", "--url", target.url, "whole.jsonl")
    assert whole.returncode == 0 and "cut off" not in whole.stdout + whole.stderr
    assert len(turn_ids(target)) == 5


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_reading_needs_no_right_to_write(server, cli, mount, tmp_path, ending):
    server.post_spans(root(input="Refund the lamp"))
    # After a kill, the turn is only in SQLite's log.
    getattr(server, ending)()
    directory, temporary = server.data_dir, tmp_path / "temporary"
    temporary.mkdir()
    if os.geteuid() == 0:
        # Permissions do not stop root.
        directory = tmp_path / "read-only"
        mount(directory, "--bind", "-o", "ro", server.data_dir)
    else:
        for path in [*directory.iterdir(), directory]:
            path.chmod(0o500)

    for command in (["traces"], ["traces", "lamp"], ["show", "t1"], ["export"]):
        result = cli(*command, "--data-dir", directory, env={"TMPDIR": str(temporary)})
        assert result.returncode == 0 and "Refund the lamp" in result.stdout, result.stderr
    assert list(temporary.iterdir()) == []
    refused = cli("serve", "--port", "0", "--data-dir", directory)
    assert refused.returncode == 1 and "cannot write to the data directory" in refused.stderr


def test_four_imports_at_once_into_a_new_store_all_succeed(database, cli, tmp_path):
    files = [tmp_path / f"t{number}.json" for number in range(4)]
    for file in files:
        file.write_text(json.dumps({"spans": [root(file.stem)]}))
    places = [["--database-url", database]] if database else [["--data-dir", f"data{number}"] for number in range(3)]
    for place in places:
        with ThreadPoolExecutor(4) as pool:
            results = [pool.submit(cli, "import", file, *place) for file in files]
        assert [it.result().stderr for it in results if it.result().returncode] == []
        assert len(json.loads(cli("traces", "--json", *place).stdout)["turns"]) == 4
