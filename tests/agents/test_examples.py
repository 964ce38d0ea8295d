"""The agents in examples/, offline and on a real model's wire format."""

import json
import os
import sys
from pathlib import Path

import pytest

from support import call
from support.agents import column, decide, only, steps
from support.process import ROOT


@pytest.fixture
def example(start_server):
    # So that `python3` is the one with the MCP SDK.
    env = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    return lambda name, *args: start_server(
        args=["--config", ROOT / "examples" / name / "agent-steps.toml", *args], env=env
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
