"""One agent as another's tool."""

import pytest

from support import Call, Hold, Reply, call, fail, say, wait_until
from support.agents import cancel, column, decide, ends_turn, fork, only, steps

BILLING = """
[tools.ask]
agent = "billing"
{tool}
[agents.billing]
description = "Knows every invoice."
model = "openai:gpt-4o"
instructions = "You do the billing."
tools = ["lookup", "refund", "check"]
{agent}
[tools.check]
agent = "auditor"
[agents.auditor]
model = "openai:gpt-4o"
"""
ASK = call("ask", task="Settle order 1")


@pytest.fixture
def serve_billing(serve):
    """`helper` has `billing` as its tool `ask`, and `billing` has `auditor` as its tool `check`."""
    return lambda helper="", tool="", agent="": serve(helper + BILLING.format(tool=tool, agent=agent), uses=["ask"])


def remember(key, value):
    return call("set_state", scope="conversation", key=key, value=value)


def test_it_sees_only_its_task_and_its_answer_is_the_result(serve_billing, model):
    model.script(ASK, call("lookup", id="1"), "It is paid.", "All settled.", "Bye.")
    server = serve_billing()
    stream = server.events(conversation="c1", content_only=True)
    turn = server.send("A private question")
    assert (turn["status"], turn["final_text"], turn["flags"]) == ("ok", "All settled.", [])

    [offered] = column(model.requests[0].body["tools"], "function")
    assert (offered["description"], offered["parameters"]["required"]) == ("Knows every invoice.", ["task"])
    assert column(model.requests[1].messages, "content") == ["You do the billing.", "Settle order 1"]
    assert model.requests[3].messages[-1]["content"] == "It is paid."
    tool, agent = only(server, turn, "tool", "ask"), only(server, turn, "agent")
    assert (agent["parent_id"], agent["input"], agent["output"]) == (tool["id"], "Settle order 1", "It is paid.")
    events = stream.until(ends_turn)
    assert "".join(event.data["text"] for event in events if event.name == "delta") == "All settled."

    server.send("Thanks")
    assert column(model.requests[-1].messages, "role") == ["system", "user", "assistant", "tool", "assistant", "user"]


def test_each_call_of_nested_agents_is_counted_once(serve_billing, model, tools):
    tools.answers["lookup"] = {"result": "Found.", "cost_usd": 0.25}
    model.script(ASK, call("lookup", id="1"), call("check", task="Check it"), "Correct.", "Paid.", "Settled.")
    server = serve_billing()
    turn = server.send("Go")
    calls = steps(turn, "llm")
    assert column(calls, "agent") == ["helper", "billing", "billing", "auditor", "billing", "helper"]
    assert (turn["llm_calls"], turn["input_tokens"], turn["flags"]) == (6, 600, [])
    assert turn["cost_usd"] == pytest.approx(0.25 + sum(column(calls, "cost_usd")))
    assert server.get("/api/v1/conversations/c1/stats")["cost_usd"] == pytest.approx(turn["cost_usd"])


def test_the_callers_cost_limit_covers_it(serve_billing, model, tools):
    tools.answers["lookup"] = {"result": "Found.", "cost_usd": 2}
    model.script(ASK)
    model.respond(lambda _: call("lookup", id="1"))
    turn = serve_billing("max_cost_usd = 1").send("Go")
    assert (turn["status"], len(tools.runs), len(model.requests)) == ("error", 1, 2)
    assert "max_cost_usd" in turn["error"]


def test_its_failure_is_a_failed_call_that_the_caller_is_told_of(serve_billing, model):
    model.script(ASK, fail(400, "No such invoice."), ASK, call("lookup", id="1"), "Sorry.")
    server = serve_billing(agent="max_iterations = 1")
    turn = server.send("Go")
    assert (turn["status"], turn["final_text"]) == ("ok", "Sorry.")
    assert column(steps(turn, "tool", "ask") + steps(turn, "agent"), "status") == ["error"] * 4
    assert "No such invoice." in model.requests[2].messages[-1]["content"]
    assert "max_iterations" in model.requests[4].messages[-1]["content"]


def test_two_tasks_at_once_each_get_their_own_answer(serve_billing, model):
    model.script(Reply(calls=[Call("ask", {"task": "One"}), Call("ask", {"task": "Two"})]))
    model.respond(lambda request: f"Did {request.messages[-1]['content']}")
    serve_billing().send("Go")
    assert column(model.requests[-1].messages[-2:], "content") == ["Did One", "Did Two"]


def test_a_pause_inside_it_survives_a_restart_and_nothing_runs_twice(serve_billing, model, tools):
    model.script(ASK, call("lookup", id="1"), call("refund", id="1"), "Refunded.", "Settled.")
    server = serve_billing()
    paused = server.send("Go")
    assert paused["status"] == "paused"

    turn = decide(server.restart(kill=True), only(server, paused, "tool", "refund"), input={"id": "2"})
    assert (turn["final_text"], len(model.requests)) == ("Settled.", 5)
    assert tools.runs == [("lookup", {"id": "1"}), ("refund", {"id": "2"})]
    assert set(column(turn["spans"], "status")) == {"ok"}


def test_an_edited_task_holds_through_a_second_pause(serve_billing, model):
    model.script(ASK, call("refund", id="2"), "Refunded.", "Settled.")
    server = serve_billing(tool="approve = true")
    paused = decide(server, only(server, server.send("Go"), "tool"), input={"task": "Settle order 2"})
    assert paused["waiting_calls"] == ["refund"]

    turn = decide(server.restart(), only(server, paused, "tool", "refund"))
    assert turn["final_text"] == "Settled."
    assert [request.messages[1]["content"] for request in model.requests[1:3]] == ["Settle order 2"] * 2


def test_stopping_the_turn_stops_it(serve_billing, model):
    hold = Hold()
    model.script(ASK, say("Still working", hold=hold), "Hello.")
    server = serve_billing()
    running = server.send("Go", wait=False)
    hold.wait()
    assert cancel(server, running)["status"] == "cancelled"
    assert "running" not in column(server.turn(running["id"])["spans"], "status")
    assert server.send("Hi")["final_text"] == "Hello."


def test_a_fork_inside_it_reaches_the_caller_and_a_fork_of_it_skips_it(serve_billing, model, tools):
    model.script(ASK, call("lookup", id="1"), "Paid.", "Settled.")
    server = serve_billing()
    turn = server.send("Go")
    model.respond(lambda request: f"Heard {request.messages[-1]['content']}")

    inside = fork(server, only(server, turn, "tool", "lookup"), output="unpaid")
    assert inside["final_text"] == "Heard Heard unpaid"
    whole = fork(server, only(server, turn, "tool", "ask"), output="disputed")
    assert (whole["final_text"], steps(whole, "agent")) == ("Heard disputed", [])
    assert len(tools.runs) == 1


def test_a_fork_from_its_card_runs_it_again(serve_billing, model):
    model.script(ASK, "Paid.", "Settled.")
    server = serve_billing()
    turn = server.send("Go")
    model.respond(lambda request: f"Heard {request.messages[-1]['content']}")
    assert fork(server, only(server, turn, "agent"))["final_text"] == "Heard Heard Settle order 1"


def test_a_fork_inside_it_does_not_repeat_a_slower_call_made_along_with_it(serve, model, tools):
    model.script(Reply(calls=[Call("ask", {"task": "Look"}), Call("track", {"id": "1"})]), call("lookup", id="1"))
    model.respond(lambda _: "Done.")
    hold = tools.hold("track")
    server = serve(BILLING.format(tool="", agent=""), uses=["ask", "track"])
    running = server.send("Go", wait=False)
    wait_until(lambda: len(model.requests) == 3, "the agent to have its result")
    hold.release()
    turn = server.wait_for_turn(running["id"])

    fork(server, only(server, turn, "tool", "lookup"), output="unpaid")
    assert sorted(name for name, _ in tools.runs) == ["lookup", "track"]


def test_a_fork_after_it_shows_its_steps_and_keeps_what_it_last_wrote(serve_billing, model):
    model.script(ASK, *(remember("count", count) for count in range(1, 12)), "Counted.", "Settled.", "Again.")
    server = serve_billing("state = true", agent="state = true\nmax_iterations = 12")
    turn = server.send("Go")
    assert only(server, turn, "state")["output"] == {"count": 11}

    forked = fork(server, steps(turn, "llm")[-1])
    assert (forked["final_text"], only(server, forked, "state")["output"]) == ("Again.", {"count": 11})
    assert only(server, forked, "tool", "ask")["output"] == "Counted."


def test_its_turn_saved_as_a_test_passes_and_runs_no_real_tool(serve_billing, model, tools, cli, tmp_path):
    replies = [ASK, call("lookup", id="1"), "Paid.", "Settled."]
    model.script(*replies, *replies)
    server = serve_billing()
    turn = server.send("Go")
    (tmp_path / "case.toml").write_text(server.http.get(f"/api/v1/turns/{turn['id']}/test").text)
    for offline in ([], ["--offline"]):
        result = cli("test", "--config", server.config_path, *offline, "case.toml", env=model.env)
        assert result.returncode == 0, result.stdout + result.stderr
    assert (len(tools.runs), len(model.requests)) == (1, 8)
