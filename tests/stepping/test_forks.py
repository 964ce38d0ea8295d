"""What a fork reuses, undoes and takes from today's configuration."""

import pytest

from support import Call, Hold, Reply, call, wait_until
from support.agents import column, fork, only, steps
from support.team import TEAM, plan


def test_another_members_parallel_tool_is_reused(start_server, team, tools):
    hold = Hold(after=0)
    team.first["mentalist"] = [plan(in_parallel=True)]
    team.first["finder"] = [call("lookup", id="1")]
    team.first["scorer"] = [Reply(calls=[Call("track", {"id": "1"})], hold=hold)]
    tables = "".join(map(tools.table, ["lookup", "refund", "track"]))
    server = start_server(TEAM.format(settings="") + 'tools = ["track"]\n' + tables)
    turn = server.send("Go", wait=False)
    wait_until(lambda: column(steps(server.turn(turn["id"]), "tool"), "status") == ["ok"], "the finder's lookup")
    hold.release()
    turn = server.wait_for_turn(turn["id"])

    team.first["scorer"] = [call("track", id="1")]
    forked = fork(server, only(server, turn, "tool", "lookup"), output="Other companies")
    assert [name for name, _ in tools.runs] == ["lookup", "track"]
    assert (forked["status"], only(server, forked, "tool", "track")["reused"]) == ("ok", True)


@pytest.mark.parametrize(("change", "is_kept"), [({}, True), ({"drop_effects": True}, False)], ids=["kept", "dropped"])
def test_a_replaced_results_effects_can_be_dropped(serve, model, tools, change, is_kept):
    tools.answers["lookup"] = {"result": "Found", "state": {"conversation": {"seen": "order-1"}}}
    tools.answers["track"] = {"result": "Paid", "state": {"conversation": {"paid": "refund-1"}}}
    model.script(call("lookup", id="1"), call("track", id="1"), "Paid.", "Declined.", "Nothing else.")
    server = serve("state = true")
    forked = fork(server, only(server, server.send("Go"), "tool", "track"), output="The bank declined", **change)
    assert ("paid" in only(server, forked, "state")["output"]) == is_kept

    server.send("And?", forked["conversation_id"])
    system = model.requests[-1].messages[0]["content"]
    assert ("order-1" in system, "refund-1" in system) == (True, is_kept)


def test_a_limit_that_was_raised_applies_to_the_fork(serve, model):
    model.script(call("lookup", id="1"), "Done.")
    server = serve("max_iterations = 1")
    turn = server.send("Go")
    assert "max_iterations" in turn["error"]

    server.config_path.write_text(server.config.replace("max_iterations = 1", "max_iterations = 10"))
    forked = fork(server, steps(turn, "tool")[0])
    assert (forked["error"], forked["final_text"]) == (None, "Done.")
