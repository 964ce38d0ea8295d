"""Agno workflows that pause or lose a step, imported from AgentOS's stream or watched in the program."""

import runpy

import pytest
from agno.db.in_memory import InMemoryDb

from agent_steps import watch
from support.process import ROOT
from support.traces import pick

STREAM = {"stream": True, "stream_events": True}


@pytest.fixture
def imported(server, features):
    def run(name):
        stream = features.post(f"/workflows/{name}/runs", data={"message": "Hi", "stream": "true"})
        server.post("/api/v1/import", stream.raise_for_status().content)
        (turn,) = server.turns()
        return server.turn(turn["id"])

    return run


@pytest.fixture(scope="module")
def workflow():
    return runpy.run_path(str(ROOT / "tests/peers/agno/features.py"))["workflow"]


def steps(turn):
    return {span["name"]: span for span in turn["spans"] if span.get("note") == "workflow step"}


@pytest.mark.parametrize("name", ["confirmation", "review", "pause-on-error"])
def test_a_paused_workflow_is_paused_at_its_step(imported, name):
    turn = imported(name)
    assert turn["status"] == "paused"
    assert [span["name"] for span in turn["spans"] if span["status"] == "paused" and span["parent_id"]] == ["pack"]


@pytest.mark.parametrize("name", ["raises", "skipped", "reports", "parallel"])
def test_a_failed_step_has_its_error_and_the_others_are_ok(server, imported, name):
    turn = imported(name)
    others = steps(turn)
    assert pick(server.span(turn["id"], others.pop("pack")["id"]), "status", "error") == ("error", "No stock.")
    assert {step["status"] for step in others.values()} == {"ok"}
    assert pick(turn, "status", "error_count") == ("ok", 1)


@pytest.mark.parametrize(
    ("name", "answer", "ran"),
    [
        ("confirmation", "confirm", ["pack", "send"]),
        ("confirmation", "reject", ["send"]),
        ("review", "confirm", ["pack", "send"]),
    ],
)
def test_a_watched_workflow_pauses_and_goes_on_in_the_same_turn(server, workflow, name, answer, ran):
    flow = workflow(name, InMemoryDb())
    first, *_ = watch(flow.run("Hi", session_id="s1", **STREAM), "Hi", url=server.url)
    assert server.wait_for_turn(first.run_id, "paused", "error", "incomplete")["status"] == "paused"
    run = flow.get_last_run_output("s1")
    getattr(run.step_requirements[0], answer)()
    list(watch(flow.continue_run(run, **STREAM), url=server.url))
    turn = server.wait_for_turn(first.run_id)
    assert pick(turn, "status", "user_message", "final_text") == ("ok", "Hi", "Done.")
    assert list(steps(turn)) == ran
    assert {span["status"] for span in turn["spans"]} == {"ok"}
