"""The decision `answer`: a person gives a paused call's result, and nothing runs."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from support import call
from support.agents import act, column, decide, fork, only, refusal, steps
from support.operating import child, root


@pytest.fixture
def waiting(serve, model):
    """A server, and its paused refund."""
    model.script(call("refund", id="1"))
    model.respond(lambda _: "Done.")
    server = serve()
    return server, only(server, server.send("Go"), "tool")


def told(model):
    return model.requests[-1].messages[-1]["content"]


def test_the_model_gets_the_result_and_the_tool_does_not_run(database, waiting, model, tools):
    server, paused = waiting
    turn = decide(server, paused, "answer", output={"refunded": False})
    assert (turn["status"], turn["error_count"], tools.runs) == ("ok", 0, [])
    assert told(model).startswith('{"refunded":false}')

    card = only(server, turn, "tool")
    assert (card["status"], card["input"], card["output"]) == ("ok", {"id": "1"}, {"refunded": False})
    assert (paused["pause"]["output"], card.get("pause")) == ("allowed", None)
    events = server.get(f"/api/v1/turns/{turn['id']}/audit")["events"]
    [decided] = [event["data"] for event in events if event["event"] == "decided"]
    assert (decided["decision"], decided["output"]) == ("answer", {"refunded": False})


@pytest.mark.parametrize("output", [None, False, 0, "", []], ids=repr)
def test_an_empty_value_is_a_result(waiting, tools, output):
    server, paused = waiting
    card = only(server, decide(server, paused, "answer", output=output), "tool")
    assert (card["status"], card.get("output"), card["decision"]["output"], tools.runs) == ("ok", output, output, [])


def test_a_bad_answer_is_refused_and_the_call_stays_paused(waiting, tools):
    server, paused = waiting
    for choice in [
        {"decision": "answer"},
        {"decision": "approve", "output": "Paid"},
        {"decision": "reject", "output": "Paid"},
    ]:
        assert "`output`" in refusal(act(server, paused, "decision", **choice), 400)
    assert (server.turn(paused["turn_id"])["status"], tools.runs) == ("paused", [])


def test_of_answers_and_approvals_at_once_one_wins(database, waiting, model, tools):
    server, paused = waiting
    choices = [{"decision": "answer", "output": "By hand"}, {"decision": "approve"}] * 3
    with ThreadPoolExecutor(len(choices)) as pool:
        statuses = list(pool.map(lambda choice: act(server, paused, "decision", **choice).status_code, choices))
    assert sorted(statuses) == [200, *[409] * 5]
    is_answered = choices[statuses.index(200)]["decision"] == "answer"
    assert (len(tools.runs), told(model).startswith("By hand")) == (0 if is_answered else 1, is_answered)


def test_a_secret_in_an_answer_reaches_the_model_and_is_served_masked(waiting, model):
    server, paused = waiting
    turn = decide(server.restart(kill=True), paused, "answer", output={"password": "open-sesame"})
    assert "open-sesame" in told(model)
    for path in ("export", f"turns/{turn['id']}/audit", f"turns/{turn['id']}/spans/{paused['id']}"):
        assert "open-sesame" not in server.http.get(f"/api/v1/{path}").text


def test_a_fork_reuses_an_answer(waiting, model, tools):
    server, paused = waiting
    turn = decide(server, paused, "answer", output="By hand")
    forked = fork(server, steps(turn, "llm")[-1])
    assert (forked["status"], only(server, forked, "tool")["output"], tools.runs) == ("ok", "By hand", [])


@pytest.mark.parametrize(("decision", "result", "runs"), [("answer", "First", 1), ("approve", "Second", 2)])
def test_a_call_that_a_fork_repeats_can_reuse_its_result_or_run(serve, model, tools, decision, result, runs):
    model.script(call("lookup", id="1"), "Done.", call("lookup", id="1"), "Done.")
    server = serve()
    tools.answers["lookup"] = "First"
    turn = server.send("Go")
    tools.answers["lookup"] = "Second"
    paused = only(server, fork(server, steps(turn, "handler")[0]), "tool")
    assert (paused["status"], len(tools.runs)) == ("paused", 1)
    assert paused["pause"]["reusable"]

    card = only(server, decide(server, paused, decision), "tool")
    assert (card["output"], len(tools.runs)) == (result, runs)
    assert told(model).startswith(result)


def test_a_program_that_waits_for_approval_cannot_be_answered(server):
    paused = child("pay", status="paused", input={"amount": 5})
    server.post_spans(root(status="running"), paused)
    assert "approve or reject" in refusal(act(server, paused, "decision", decision="answer", output="Paid"), 409)
    assert column(steps(server.turn("t1"), "tool"), "status") == ["paused"]


def test_a_saved_answer_stays_an_answer_with_real_tools(serve, model, tools, cli, tmp_path):
    model.script(*[call("lookup", id="1"), "Done."] * 2)
    server = serve()
    turn = decide(server, only(server, server.send("Go", step_mode=True), "tool"), "answer", output="By hand")
    (tmp_path / "turn.toml").write_text(server.http.get(f"/api/v1/turns/{turn['id']}/test").text)

    result = cli("test", "--config", server.config_path, "--real-tools", "turn.toml", env=model.env)
    assert result.returncode == 0, result.stdout + result.stderr
    assert (tools.runs, len(model.requests), told(model).startswith("By hand")) == ([], 4, True)
