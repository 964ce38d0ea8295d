"""Compare marks the first cause, shows every change, and ignores what is only chance."""

import subprocess
import sys
from pathlib import Path

from support import Hold, call, fail, say, wait_until
from support.agents import column, fork, steps
from support.process import clean_env
from support.team import plan
from support.traces import FIXTURES


def compare(server, left, right):
    return server.get(f"/api/v1/turns/{left['id']}/compare/{right['id']}")


def first_cause(result):
    pair = result["pairs"][result["first_divergence"]]
    return column(pair["steps"], "name"), column(pair["differences"], "label")


def differing(result):
    return [pair for pair in result["pairs"] if pair["differences"] or None in pair["steps"]]


def changed(difference):
    return [" ".join(piece["text"] for piece in side if piece["differs"]) for side in difference["sides"]]


def test_the_mark_is_on_a_members_edited_result_and_not_on_the_member(serve_team, team):
    team.first["finder"] = [call("lookup", id="1"), "Found three.", "Found none."]
    server = serve_team()
    turn = server.send("Go")
    result = compare(server, turn, fork(server, steps(turn, "tool")[0], output="None"))
    assert first_cause(result) == (["lookup", "lookup"], ["Result"])


def test_the_mark_is_on_an_agno_members_tool_and_not_on_what_encloses_it(server):
    recording = (FIXTURES / "formats/agno/os_team.sse").read_text()
    [first] = server.post("/api/v1/import", recording.encode())["turn_ids"]
    other = recording.replace(first, "another-run").replace("shipped", "lost")
    [second] = server.post("/api/v1/import", other.encode())["turn_ids"]
    result = compare(server, {"id": first}, {"id": second})
    assert first_cause(result) == (["lookup_order", "lookup_order"], ["Result"])


def test_members_that_finish_in_another_order_make_no_difference(serve_team, team):
    def run(last):
        hold = Hold(after=0)
        team.first["mentalist"] = [plan(in_parallel=True)]
        team.first[last] = [say(f"From the {last}.", hold=hold)]
        turn = server.send("Go", last, wait=False)
        wait_until(
            lambda: column(steps(server.turn(turn["id"]), "review"), "status") == ["ok", "ok"],
            "the other member's result to be reviewed",
        )
        hold.release()
        return server.wait_for_turn(turn["id"], "ok")

    server = serve_team()
    result = compare(server, run("finder"), run("scorer"))
    assert (differing(result), result["first_divergence"]) == ([], None)


def test_langgraph_runs_differ_in_their_history_and_not_in_their_message_ids(server, tmp_path):
    program = Path(__file__).with_name("langgraph_runs.py")
    subprocess.run([sys.executable, program, server.url], env=clean_env(tmp_path), check=True, timeout=100)
    other, again, first = server.turns()

    alike = compare(server, first, again)
    assert (differing(alike), alike["first_divergence"], alike["history"]) == ([], None, None)
    assert [side.strip() for side in changed(compare(server, first, other)["history"])] == ["lamp", "bulb"]


def test_another_history_is_a_difference(serve, model):
    model.respond(lambda _: "Noted.")
    server = serve()
    for item in ("lamp", "bulb"):
        server.send(f"I ordered a {item}", item)
    result = compare(server, server.send("Where is it?", "lamp"), server.send("Where is it?", "bulb"))
    assert [side.strip() for side in changed(result["history"])] == ["lamp", "bulb"]


def test_every_edit_of_a_long_result_shows_and_nothing_else(serve, model, tools):
    rows = [{"row": number, "item": "desk lamp", "status": "shipped"} for number in range(200)]
    tools.answers["lookup"] = rows
    model.script(call("lookup", id="1"), "Done.", "Done.")
    server = serve()
    turn = server.send("Go")
    edits = {3: "lost", 150: "returned"}
    edited = [{**row, "status": edits.get(row["row"], "shipped")} for row in rows]
    [pair] = differing(compare(server, turn, fork(server, steps(turn, "tool")[0], output=edited)))

    [difference] = pair["differences"]
    assert [side.split() for side in changed(difference)] == [['"shipped"', '"shipped"'], ['"lost"', '"returned"']]


def test_each_turns_own_error_is_compared(serve, model):
    model.script(call("lookup", id="1"), fail(400, "Too long."))
    server = serve("max_iterations = 1")
    result = compare(server, server.send("Go"), server.send("Go", "c2"))
    limit, refused = ("".join(column(side, "text")) for side in result["error"]["sides"])
    assert "max_iterations" in limit
    assert "Too long." in refused
