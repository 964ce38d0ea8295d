"""The agents in examples/, offline and on a real model's wire format."""

import json
import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from support import call
from support.agents import act, column, decide, details, fork, only, steps
from support.process import ROOT
from support.server import run_cli
from support.traces import wait_for_span

# So that `python3` is the one with the MCP SDK.
OWN_PYTHON = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def example(start_server):
    return lambda name, *args: start_server(
        args=["--config", ROOT / "examples" / name / "agent-steps.toml", *args], env=OWN_PYTHON
    )


def test_the_tool_agent_reserves_stock_and_answers_from_its_article(example):
    server = example("tool-agent")
    decide(server, only(server, server.send('Reserve 2 of "desk lamp"'), "tool", "reserve"))
    assert '"available": 10' in server.send('Check the stock of "desk lamp"', "c2")["final_text"]
    assert "gate 2" in server.send("When can I collect my lamps?")["final_text"]
    event = {"type": "stock.low", "payload": {"item": "floor lamp"}}
    assert '"available": 3' in server.post("/api/v1/triggers", event, wait=True)["turns"][0]["final_text"]


def test_the_mcp_agent_calls_its_servers_tools(example):
    server = example("mcp-agent")
    assert "Tuesday" in server.send('What weekday is "2030-01-01"?')["final_text"]
    assert "59" in server.send('How many days are between "2030-01-01" and "2030-03-01"?')["final_text"]


def test_the_team_joins_its_members_results(example):
    turn = example("team").send('Plan a day in "Lisbon": check the weather and find sights')
    assert (column(turn["plan"], "status"), turn["error_count"]) == (["done", "done"], 0)
    assert "Sunny" in turn["final_text"]
    assert "Oceanarium" in turn["final_text"]


@pytest.mark.parametrize(
    ("name", "replies", "result"),
    [
        ("tool-agent", [call("check_stock", item="Bulb")], "240"),
        ("mcp-agent", [call("weekday", day="2030-01-01")], "Tuesday"),
        (
            "team",
            [
                json.dumps({"tasks": [{"task": "Get the weather", "worker": "forecaster"}]}),
                '{"assignments": [{"task": 1}]}',
                call("weather", city="Bergen"),
                "It rains.",
                '{"approved": true}',
                '{"assignments": []}',
            ],
            "Rain",
        ),
    ],
    ids=["tool-agent", "mcp-agent", "team"],
)
def test_each_runs_on_the_model_that_the_flag_names(example, model, name, replies, result):
    model.script(*replies, "The answer.")
    server = example(name, "--model", "openai:gpt-4o-mini")
    turn = server.send("Go")
    assert (turn["final_text"], set(column(steps(turn, "llm"), "model"))) == ("The answer.", {"gpt-4o-mini"})
    assert result in str(only(server, turn, "tool")["output"])


@pytest.fixture
def library(tmp_path):
    """A copy, since its tool writes beside it."""
    return shutil.copytree(ROOT / "examples/program", tmp_path / "program", ignore=shutil.ignore_patterns("loans.txt"))


def loans(library):
    return (library / "loans.txt").read_text().splitlines()


def test_the_program_is_paused_edited_forked_and_tested_with_no_key(start_server, library):
    server = start_server(args=["--config", library / "agent-steps.toml"], env=OWN_PYTHON)
    find, lend = server.get("/api/v1/agents")["agents"][0]["prompts"]
    assert '"shelf": "A3"' in server.send(find)["final_text"]

    paused = server.send(lend, step_mode=True)
    assert (paused["status"], (library / "loans.txt").exists()) == ("paused", False)
    turn = decide(server, only(server, paused, "tool", "lend_book"), input={"title": "Emma", "days": 14})
    assert (turn["status"], loans(library)) == ("ok", ["Emma, 14 days"])
    assert "Dracula" in str(details(server, turn, "llm")[0]["input"])

    forked = fork(server, only(server, turn, "tool"), output={"error": "Already on loan"})
    assert "Already on loan" in forked["final_text"]
    assert loans(library) == ["Emma, 14 days"] * 2

    (library / "loan.toml").write_text(server.http.get(f"/api/v1/turns/{turn['id']}/test").text)
    passed = run_cli("test", "--offline", "loan.toml", cwd=library, env=OWN_PYTHON)
    assert passed.returncode == 0, passed.stdout
    program = library / "agent.py"
    program.write_text(program.read_text().replace("answer briefly", "answer at length"))
    failed = run_cli("test", "--offline", "loan.toml", cwd=library, env=OWN_PYTHON)
    assert (failed.returncode, "answer at length" in failed.stdout) == (1, True)


@pytest.mark.parametrize(("words", "stdin"), [(['Find "Emma"'], ""), ([], 'Find "Emma"')], ids=["arguments", "stdin"])
def test_the_program_is_watched_under_run(server, library, words, stdin):
    result = run_cli("run", "--url", server.url, "--", sys.executable, "agent.py", *words, cwd=library, stdin=stdin)
    assert '"shelf": "B1"' in result.stdout, result.stderr
    [turn] = server.turns()
    assert (turn["status"], turn["user_message"]) == ("ok", 'Find "Emma"')


def test_the_program_asks_a_real_model_once_it_has_a_key(server, model, library):
    model.script(call("lend_book", title="Ulysses", days=7), "We do not have it.")
    result = run_cli("run", "--url", server.url, "--", sys.executable, "agent.py", "Go", cwd=library, env=model.env)
    assert result.stdout == "We do not have it.\n", result.stderr
    turn = server.turn(server.turns()[0]["id"])
    assert column(steps(turn, "llm"), "name") == ["gpt-4o-mini"] * 2
    assert "Ulysses" in only(server, turn, "tool")["output"]["error"]
    assert not (library / "loans.txt").exists()


def test_the_sdk_program_of_the_readme_is_paused_and_edited_with_no_key(server, cli):
    command = ["python3", ROOT / "examples/sdk/library.py", 'Lend me "Emma" for 90 days']
    with ThreadPoolExecutor() as pool:
        running = pool.submit(cli, "run", "--url", server.url, "--step", "--", *command, env=OWN_PYTHON)
        paused = wait_for_span(server, "tool", "paused")
        act(server, paused, "decision", wait=False, decision="approve", input={"title": "Emma", "days": 14})
    assert "Lent Emma for 14 days" in running.result().stdout
