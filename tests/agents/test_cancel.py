"""Stopping a turn."""

from support import Call, Hold, Reply, call, say, wait_until
from support.agents import act, cancel, column, only, refusal, steps


def test_stopping_hangs_up_on_the_model_and_keeps_the_text_so_far(serve, model, provider):
    model.script(say("One two three", hold=Hold()), "Next.")
    server = serve()
    events = server.events(conversation="c1")
    turn = server.send("Go", wait=False)
    events.until(lambda event: event.name == "delta")

    turn = cancel(server, turn)
    assert set(column(turn["spans"], "status")) == {"cancelled"}
    assert turn["error_count"] == 0
    assert only(server, turn, "message")["output"] == "One"
    wait_until(lambda: model.requests[0].disconnected, "the model's connection to close")
    assert server.send("Again")["final_text"] == "Next."


def test_stopping_during_a_tool_leaves_no_unanswered_call_in_the_history(serve, model, tools):
    model.script(call("lookup", id="1"), "Next.")
    hold = tools.hold("lookup")
    server = serve()
    turn = server.send("Go", wait=False)
    hold.wait()

    assert only(server, cancel(server, turn), "tool")["status"] == "cancelled"
    server.send("Again")
    messages = model.requests[1].messages
    assert sum(len(message.get("tool_calls", [])) for message in messages) == column(messages, "role").count("tool")
    assert len(tools.runs) == 1


def test_stopping_a_paused_turn_never_runs_its_tool(serve, model, tools):
    model.script(call("refund", id="1"), "Next.")
    server = serve()
    turn = cancel(server, server.send("Go"))
    assert turn["status"] == "cancelled"
    refusal(act(server, only(server, turn, "tool"), "decision", decision="approve"), 409)
    assert (server.send("Again")["final_text"], tools.runs) == ("Next.", [])


def test_only_a_turn_in_progress_can_be_stopped(serve, model):
    model.script("Done.")
    server = serve()
    turn = server.send("Go")
    assert "already ended" in refusal(server.http.post(f"/api/v1/turns/{turn['id']}/cancel"), 409)
    assert "no turn" in refusal(server.http.post("/api/v1/turns/nothing/cancel"), 404)


def test_a_tool_that_finished_before_the_stop_is_remembered(serve, model, tools):
    model.script(Reply(calls=[Call("lookup", {"id": "1"}), Call("track", {"id": "1"})]), "Next.")
    tools.hold("lookup")
    tools.answers["track"] = {"result": "In Lisbon", "state": {"conversation": {"city": "Lisbon"}}}
    server = serve()
    turn = server.send("Go", wait=False)
    wait_until(lambda: "ok" in column(steps(server.turn(turn["id"]), "tool"), "status"), "one tool to finish")

    assert only(server, cancel(server, turn), "state")["output"] == {"city": "Lisbon"}
    server.send("Again")
    stopped, finished = column(model.requests[1].messages[-3:-1], "content")
    assert "stopped" in stopped and finished == "In Lisbon"


def test_a_stopped_turn_cannot_be_saved_as_a_test(serve, model):
    model.script(call("refund", id="1"))
    server = serve()
    turn = cancel(server, server.send("Go"))
    assert "cut short" in refusal(server.http.get(f"/api/v1/turns/{turn['id']}/test"), 409)
