"""What a restart keeps, and what it must not do again."""

from support import Call, Reply, call, wait_until
from support.agents import column, decide, only, steps


def test_a_restart_keeps_turns_history_and_state(serve, model, database):
    scopes = ("bot", "user", "conversation")
    model.script(Reply(calls=[Call("set_state", {"scope": scope, "key": "k", "value": scope}) for scope in scopes]))
    model.script("Saved.", "Still here.")
    server = serve('state = true\nwritable_scopes = ["bot", "user", "conversation"]')
    turn = server.send("Remember", user_id="u1")

    assert server.restart(kill=True).turn(turn["id"]) == turn
    server.send("And now?")
    system, *history = model.requests[2].messages
    assert all(f'"{scope}":{{"k":"{scope}"}}' in system["content"] for scope in scopes)
    assert history[:-2] == model.requests[1].messages[1:]


def test_a_run_that_was_cut_off_is_incomplete_and_is_not_run_again(serve, model, tools):
    model.script(call("lookup", id="1"), "Next.")
    hold = tools.hold("lookup")
    server = serve()
    turn = server.send("Go", wait=False)
    hold.wait()

    turn = server.restart(kill=True).wait_for_turn(turn["id"])
    assert (turn["status"], turn["error"]) == ("incomplete", "The server stopped while this was running.")
    assert only(server, turn, "tool")["status"] == "incomplete"
    assert server.send("Again")["final_text"] == "Next."
    assert (len(tools.runs), len(model.requests)) == (1, 2)


def test_a_tool_cut_off_beside_a_paused_one_is_not_run_again(serve, model, tools):
    model.script(Reply(calls=[Call("lookup", {"id": "1"}), Call("refund", {"id": "1"})]), "Done.")
    hold = tools.hold("lookup")
    server = serve()
    turn = server.send("Go", wait=False)
    hold.wait()
    wait_until(lambda: "paused" in column(steps(server.turn(turn["id"]), "tool"), "status"), "the pause")

    server.restart(kill=True)
    turn = decide(server, only(server, server.turn(turn["id"]), "tool", "refund"))
    assert turn["status"] == "ok"
    assert "outcome is unknown" in model.requests[1].messages[-2]["content"]
    assert [name for name, _ in tools.runs] == ["lookup", "refund"]


def test_after_a_crash_the_model_still_knows_what_its_tools_did(serve, model, tools):
    model.script(call("lookup", id="1"), call("track", id="1"), "Next.")
    server, hold = serve(), tools.hold("track")
    turn = server.send("Go", wait=False)
    hold.wait()
    server.restart(kill=True).wait_for_turn(turn["id"])
    server.send("Again")
    *known, asked, unanswered, _ = model.requests[2].messages
    assert known == model.requests[1].messages
    assert asked["tool_calls"][0]["function"]["name"] == "track" and "stopped" in unanswered["content"]
