"""Only the configuration names commands: no trace, import or test file can make another one run."""

import json

import pytest

from support.agents import act, fork, refusal, steps
from support.providers import ANSWER

from .hosts import PYTHON, Program, source, tool_runs
from .reading import QUESTION, exported, printed, the_turn

MARKS = ["touch", "marked"]


def with_command(value):
    """The same JSON, with a command put in each of its objects that is about an agent."""
    if isinstance(value, list):
        return [with_command(item) for item in value]
    if not isinstance(value, dict):
        return value
    extra = {"command": MARKS} if {"agent", "program", "name", "recipe"} & set(value) else {}
    return {name: with_command(item) for name, item in value.items()} | extra


def test_a_fork_of_a_turn_from_run_does_not_start_its_program(start_run, server, tmp_path):
    (tmp_path / "agent.py").write_text(source("print(chat().ask(message(), really))"))
    assert start_run("--url", server.url, "--", *PYTHON, tmp_path / "agent.py").end(b"Go") == 0
    forked = fork(server, steps(the_turn(server), "tool")[0], output="Lost")
    assert (forked["status"], forked["origin"], forked["final_text"]) == ("ok", "built_in", ANSWER)
    assert (len(tool_runs(tmp_path)), tool_runs(server.directory)) == (1, [])


def test_a_fork_of_a_proxied_turn_does_not_start_an_agent_whose_name_it_bears(connect, install, server):
    program = install()
    connect(server).chat(headers={"X-Agent-Steps-Project": "program"}).ask(QUESTION)
    forked = fork(server, steps(the_turn(server), "tool")[0], output="Lost")
    assert (forked["origin"], program.ran) == ("built_in", [])


def test_neither_an_export_nor_a_saved_test_holds_the_command_or_its_variables(install, server):
    program = install()
    kept = program.save(server.send(QUESTION)).read_text() + exported(server)
    assert ("agent.py" in kept, "TEST_STREAM" in kept) == (False, False)


def test_a_fork_runs_todays_command(install, server):
    program = install()
    turn = server.send(QUESTION)
    program.configure('command = ["echo", "The new command"]')
    assert fork(server, steps(turn, "handler")[0])["final_text"] == "The new command"


def test_a_fork_starts_no_command_that_was_taken_out_of_the_configuration(install, server):
    program = install()
    turn = server.send(QUESTION)
    server.config_path.write_text('[agents.other]\ncommand = ["true"]')
    response = act(server, steps(turn, "tool")[0], "fork", output="Lost")
    assert response.status_code < 500
    assert len(program.ran) == 1


@pytest.mark.parametrize("has_agent", [False, True], ids=["no such agent", "an agent of that name"])
def test_an_import_cannot_name_a_command(install, server, serve, wire, has_agent):
    install()
    turn = server.send(QUESTION)
    lines = [json.dumps(with_command(json.loads(line))) for line in exported(server).splitlines()]
    other = serve()
    if has_agent:
        Program(other, wire, 'print("From the configuration")')
    assert other.http.post("/api/v1/import", content="\n".join(lines)).status_code < 500
    assert act(other, steps(turn, "handler")[0], "fork").status_code < 500
    assert not (other.directory / "marked").exists()


@pytest.mark.parametrize(
    "line",
    [f"command = {json.dumps(MARKS)}", f"agents.program.command = {json.dumps(MARKS)}", 'env = { A = "b" }'],
    ids=["command", "agent table", "env"],
)
def test_a_test_file_cannot_name_a_command(install, server, line):
    program = install()
    path = program.save(server.send(QUESTION))
    path.write_text(f"{line}\n{path.read_text()}")
    printed(program.test("--offline"), 1)
    assert ((server.directory / "marked").exists(), len(program.ran)) == (False, 1)


def test_an_agents_name_is_never_taken_for_a_command(install, server):
    program = install()
    program.save(server.send(QUESTION))
    assert "touch marked" in printed(program.test("--agent", "touch marked"), 1)
    assert not (server.directory / "marked").exists()


def test_a_message_or_a_fork_cannot_name_a_command(install, server):
    install()
    turn = server.send(QUESTION)
    refusal(server.http.post("/api/v1/conversations/c1/messages", json={"text": "Go", "command": MARKS}), 400)
    refusal(act(server, steps(turn, "handler")[0], "fork", command=MARKS), 400)
