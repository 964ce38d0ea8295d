"""What a tool says beside its result: its cost, and its standard error."""

import json

import pytest

from support import call
from support.agents import column, fork, only, steps

SECRET = "sk-made-up-for-a-test-0123456789abcdef"


def test_a_tools_cost_is_in_the_totals_and_is_not_shown_to_the_model(serve, model, tools):
    tools.answers["lookup"] = {"result": "Found.", "cost_usd": 0.02}
    model.script(call("lookup", id="1"), "Done.", "Again.", "Replaced.")
    server = serve()
    turn = server.send("Go")
    assert only(server, turn, "tool")["cost_usd"] == 0.02
    assert model.requests[1].messages[-1]["content"] == "Found."
    assert turn["cost_usd"] == pytest.approx(0.02 + sum(column(steps(turn, "llm"), "cost_usd")))
    assert server.get("/api/v1/insights")["total"]["cost_usd"] == pytest.approx(turn["cost_usd"])

    reused = fork(server, steps(turn, "llm")[-1])
    replaced = fork(server, only(server, turn, "tool"), output="Lost.")
    assert reused["cost_usd"] == replaced["cost_usd"] == steps(turn, "llm")[-1]["cost_usd"]


def test_a_tools_cost_counts_towards_the_limit(serve, model, tools):
    tools.answers["lookup"] = {"result": "Found.", "cost_usd": 0.6}
    model.respond(lambda _: call("lookup", id="1"))
    turn = serve("max_cost_usd = 1").send("Go")
    assert (turn["status"], len(tools.runs)) == ("error", 2)
    assert "max_cost_usd" in turn["error"]


def test_a_cost_that_is_no_tools_own_is_not_counted(serve, model, tools):
    server = serve()
    answers = [{"result": "Found.", "cost_usd": -5}, {"item": "lamp", "cost_usd": 30}]
    for answer, output in zip(answers, ["Found.", answers[1]], strict=True):
        tools.answers["lookup"] = answer
        model.script(call("lookup", id="1"), "Done.")
        card = only(server, server.send("Go"), "tool")
        assert (card.get("cost_usd"), card["output"]) == (None, output)


def test_the_end_of_standard_error_is_kept_masked_and_from_the_model(serve, model):
    script = f"seq 100000 >&2; echo 'slow cache, key {SECRET}' >&2; echo found"
    model.script(call("run"), "Done.")
    server = serve(f"[tools.run]\ncommand = {json.dumps(['sh', '-c', script])}", uses=["run"])
    card = only(server, server.send("Go"), "tool")
    stderr = card["attributes"]["stderr"]
    assert (card["status"], card["output"]) == ("ok", "found")
    assert stderr.startswith("…\n") and stderr.endswith("100000\nslow cache, key sk-[redacted]")
    assert "tool_call_id" in card["attributes"]
    assert "slow cache" not in str(model.requests[1].messages)
    assert SECRET not in server.http.get("/api/v1/export").text
