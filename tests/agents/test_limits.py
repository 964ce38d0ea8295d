"""Limits on iterations, time and cost."""

import time

import pytest

from support import Call, Hold, Reply, call, say, wait_until
from support.agents import column, decide, only, steps


@pytest.fixture
def serve_warm(serve, model):
    """A server's first model call is slow, so an agent with no time limit makes it."""

    def start(settings):
        server = serve(f'{settings}\n[agents.unhurried]\nmodel = "openai:gpt-4o"')
        model.script("Ready.")
        assert server.send("Hi", "warm-up", agent="unhurried")["status"] == "ok"
        model.requests.clear()
        return server

    return start


def test_the_iteration_limit_ends_the_turn_on_a_tool_call(serve, model, tools):
    model.respond(lambda _: call("lookup", id="1"))
    turn = serve("max_iterations = 3").send("Go")
    assert turn["status"] == "error"
    assert "3 iterations (`max_iterations`)" in turn["error"]
    assert column(steps(turn, "iteration"), "exit_reason") == ["continued", "continued", "tool_called"]
    assert (len(model.requests), len(tools.runs)) == (3, 3)


def test_an_answer_in_the_last_iteration_is_within_the_limit(serve, model):
    model.script(call("lookup", id="1"), "Done.")
    assert serve("max_iterations = 2").send("Go")["status"] == "ok"


def test_the_cost_limit_stops_before_the_next_model_call(serve, model):
    model.respond(lambda _: Reply(calls=[Call("lookup", {"id": "1"})], input_tokens=100_000, output_tokens=0))
    turn = serve("max_cost_usd = 0.4").send("Go")
    assert (turn["status"], turn["cost_usd"], len(model.requests)) == ("error", 0.5, 2)
    assert "`max_cost_usd`" in turn["error"]


def test_the_time_limit_ends_every_step_and_hangs_up_on_the_model(serve_warm, model):
    server = serve_warm("max_seconds = 2")
    model.script(say("One two three", hold=Hold()))
    turn = server.send("Go")
    assert "`max_seconds`" in turn["error"]
    assert set(column(turn["spans"], "status")) == {"error"}
    assert column(steps(turn, "iteration"), "exit_reason") == ["errored"]
    wait_until(lambda: model.requests[0].disconnected, "the model's connection to close")


def test_time_spent_paused_does_not_count(serve_warm, model):
    server = serve_warm("max_seconds = 3")
    model.script(call("refund", id="1"), "Done.")
    paused = only(server, server.send("Go"), "tool")
    time.sleep(3.2)  # The passing of time is what is tested.
    assert decide(server, paused)["status"] == "ok"
