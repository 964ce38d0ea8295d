"""Running on from a finished step, with something changed."""

import pytest

from support import Call, Hold, Reply, call, say
from support.agents import act, cancel, column, decide, details, fork, only, refusal, steps


@pytest.fixture
def original(serve, model):
    """A server, and its turn that looked up, tracked and answered."""
    model.script(call("lookup", id="1"), call("track", id="1"), "Original.")
    server = serve()
    return server, server.send("Where is 1?")


def test_an_edited_result_runs_on_without_running_or_billing_earlier_steps(database, original, model, tools):
    server, turn = original
    model.script("Forked.")
    forked = fork(server, steps(turn, "tool")[1], output={"lost": True})

    assert (len(model.requests), len(tools.runs)) == (4, 2)
    assert model.requests[3].messages[:-1] == model.requests[2].messages[:-1]
    assert model.requests[3].messages[-1]["content"] == '{"lost":true}'
    assert column(steps(forked, "llm"), "reused") == [True, True, None]
    assert [(card["reused"], card.get("note")) for card in steps(forked, "tool")] == [
        (True, None),
        (True, "result edited"),
    ]
    assert (forked["final_text"], forked["input_tokens"]) == ("Forked.", 100)
    assert forked["cost_usd"] == pytest.approx(turn["cost_usd"] / 3)


def test_the_two_link_to_each_other_and_the_original_is_untouched(original, model):
    server, turn = original
    model.script("Forked.", "More.", "More.")
    forked = fork(server, steps(turn, "tool")[0], output="Lost")
    assert forked["forked_from"] == turn["id"]
    assert server.turn(turn["id"]) == {**turn, "forks": [forked["id"]]}

    server.send("And?", forked["conversation_id"])
    server.send("And?")
    assert [request.messages[-2]["content"] for request in model.requests[-2:]] == ["Forked.", "Original."]


def test_later_tools_really_run_and_step_mode_holds_them(original, model, tools):
    server, turn = original
    model.script(call("track", id="9"), "Forked.")
    forked = fork(server, steps(turn, "tool")[0], output="Moved to 9", step_mode=True)
    assert (forked["status"], len(tools.runs)) == ("paused", 2)
    forked = decide(server.restart(kill=True), steps(forked, "tool")[-1])
    assert (forked["final_text"], forked["input_tokens"], tools.runs[2:]) == ("Forked.", 200, [("track", {"id": "9"})])


def test_a_new_message_from_the_root_reuses_nothing(original, model):
    server, turn = original
    model.script("Forked.")
    forked = fork(server, steps(turn, "handler")[0], message="Where is 2?")
    assert column(model.requests[3].messages, "content") == ["Be brief.", "Where is 2?"]
    assert (forked["user_message"], any(column(forked["spans"], "reused"))) == ("Where is 2?", False)


@pytest.mark.parametrize("kind", ["llm", "message", "iteration"])
def test_new_instructions_and_another_model_apply_from_that_step(original, model, tools, kind):
    server, turn = original
    model.script("Forked.")
    forked = fork(server, steps(turn, kind)[-1], instructions="Be bold.", model="anthropic:claude-sonnet-4-5")
    assert (len(model.requests), len(tools.runs)) == (4, 2)
    assert (model.requests[3].path, model.requests[3].body["system"][0]["text"]) == ("/v1/messages", "Be bold.")
    assert column(steps(forked, "llm"), "model") == ["gpt-4o", "gpt-4o", "claude-sonnet-4-5"]
    assert details(server, forked, "llm")[0]["input"] == details(server, turn, "llm")[0]["input"]


def test_history_and_state_are_as_they_were_and_the_fork_has_its_own_copy(serve, model):
    def remember(value):
        model.script(call("set_state", scope="user", key="k", value=value), "Saved.")

    server = serve("state = true")
    remember("first")
    server.send("One")
    model.script("Middle.")
    turn = server.send("Two")
    remember("later")
    server.send("Three")

    remember("forked")
    forked = fork(server, steps(turn, "llm")[0])
    assert model.requests[-2].messages == model.requests[2].messages
    for conversation, value in [("c1", "later"), ("c2", "later"), (forked["conversation_id"], "forked")]:
        model.script("Seen.")
        server.send("Look", conversation)
        assert f'"user":{{"k":"{value}"}}' in model.requests[-1].messages[0]["content"]


def test_a_failed_call_can_be_given_a_result_and_its_siblings_are_reused(serve, model, tools):
    model.script(Reply(calls=[Call("lookup", {}), Call("track", {"id": "1"})]), "Sorry.", "Forked.")
    server = serve()
    forked = fork(server, steps(server.send("Go"), "tool")[0], output="Found")
    assert (column(steps(forked, "tool"), "status"), forked["error_count"], len(tools.runs)) == (["ok", "ok"], 0, 1)


def test_an_approved_call_is_not_asked_about_or_run_again_in_a_fork_of_a_fork(serve, model, tools):
    model.script(call("refund", id="1"), "Done.", "Second.", "Third.")
    server = serve()
    turn = decide(server, only(server, server.send("Go"), "tool"), input={"id": "2"})
    second = fork(server, steps(turn, "tool")[0], output="Declined")
    third = fork(server, steps(second, "llm")[-1])
    card = only(server, third, "tool")
    assert (third["final_text"], card["input"], card["output"], len(tools.runs)) == (
        "Third.",
        {"id": "2"},
        "Declined",
        1,
    )


def test_a_fork_from_a_direct_message_does_not_run_its_tool_again(serve, model, tools):
    tools.answers["lookup"] = {"result": "Found", "direct_message": "One moment."}
    model.script(call("lookup", id="1"), "Done.", "Forked.")
    server = serve()
    forked = fork(server, steps(server.send("Go"), "message")[0])
    assert (forked["final_text"], len(tools.runs)) == ("Forked.", 1)


def test_reused_steps_do_not_count_toward_the_cost_limit(serve, model):
    model.script(Reply(calls=[Call("lookup", {"id": "1"})], input_tokens=1_000_000), say("Forked."))
    server = serve("max_cost_usd = 1")
    turn = server.send("Go")
    assert turn["status"] == "error"
    assert fork(server, steps(turn, "tool")[0])["status"] == "ok"


def test_a_team_runs_on_from_a_members_tool(serve_team, team, tools):
    team.first["finder"] = [call("lookup", id="1")]
    server = serve_team()
    turn = server.send("Go")
    team.calls.clear()
    forked = fork(server, steps(turn, "tool")[0], output="Other companies")

    assert team.counts() == {"finder": 1, "inspector": 4, "orchestrator": 2, "scorer": 1, "response_generator": 1}
    assert team.calls["finder"][0][-1]["content"] == "Other companies"
    assert (forked["status"], forked["input_tokens"], len(tools.runs)) == ("ok", 900, 1)


def test_a_fork_that_cannot_be_made_says_why(original, model):
    server, turn = original
    tool, llm = steps(turn, "tool")[0], steps(turn, "llm")[0]
    assert "not a tool call" in refusal(act(server, llm, "fork", output="x"), 400)
    assert "not a model" in refusal(act(server, tool, "fork", model="gpt-4o"), 400)
    assert "empty" in refusal(act(server, tool, "fork", message=""), 400)
    assert "`result`" in refusal(act(server, tool, "fork", result="x"), 400)

    model.script(call("refund", id="1"))
    assert "not finished" in refusal(act(server, steps(server.send("Go"), "tool")[0], "fork"), 409)
    outside = {"turn_id": "outside", "id": "a", "kind": "tool", "status": "ok"}
    server.post_spans(outside)
    assert "no model call" in refusal(act(server, outside, "fork", output="x"), 409)
    assert len(server.turns()) == 3


def test_a_fork_from_a_stopped_model_call_does_not_run_the_tool_before_it_again(serve, model, tools):
    hold = Hold()
    model.script(call("lookup", id="1"), say("One two three", hold=hold), "Forked.")
    server = serve()
    turn = server.send("Go", wait=False)
    hold.wait()
    forked = fork(server, steps(cancel(server, turn), "llm")[-1])
    assert (forked["final_text"], len(tools.runs), len(model.requests)) == ("Forked.", 1, 3)


def test_a_stopped_tool_can_be_given_a_result(serve, model, tools):
    model.script(call("lookup", id="1"), "Forked.")
    server, hold = serve(), tools.hold("lookup")
    turn = server.send("Go", wait=False)
    hold.wait()
    forked = fork(server, steps(cancel(server, turn), "tool")[0], output="Found")
    assert (forked["final_text"], len(tools.runs), model.requests[1].messages[-1]["content"]) == ("Forked.", 1, "Found")


def test_null_replaces_a_result_too(original, model):
    server, turn = original
    model.script("Forked.")
    forked = fork(server, steps(turn, "tool")[1], output=None)
    assert steps(forked, "tool")[1]["note"] == "result edited"
    assert model.requests[3].messages[-1]["content"] != model.requests[2].messages[-1]["content"]
