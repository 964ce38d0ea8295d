"""Approving, editing and rejecting a tool call."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import Call, Reply, call, wait_until
from support.agents import act, column, decide, details, only, refusal, steps


@pytest.fixture
def pause(serve, model):
    """Gives a server and its paused refund, which follows a lookup."""

    def start(**arguments):
        model.script(call("lookup", id="1"), call("refund", id="1", **arguments), "Done.")
        server = serve()
        turn = server.send("Refund")
        assert turn["status"] == "paused"
        return server, only(server, turn, "tool", "refund")

    return start


def test_a_call_runs_only_once_approved_and_nothing_runs_twice(pause, model, tools):
    server, paused = pause()
    before = server.turn(paused["turn_id"])
    assert [span["id"] for span in before["spans"] if span["status"] == "paused"] == ["root", "i2", "i2.t0"]
    assert len(tools.runs) == 1
    refusal(server.http.post("/api/v1/conversations/c1/messages", json={"text": "Hello?"}), 409)

    turn = decide(server, paused)
    assert (turn["status"], turn["final_text"], turn["input_tokens"]) == ("ok", "Done.", 300)
    assert (len(model.requests), [name for name, _ in tools.runs]) == (3, ["lookup", "refund"])
    for key in ("started_at", "ended_at"):
        assert column(turn["spans"], key)[1:4] == column(before["spans"], key)[1:4]


def test_edited_arguments_are_run_told_to_the_model_and_audited(pause, model, tools):
    server, paused = pause()
    turn = decide(server, paused, input={"id": "2"})
    assert tools.runs[1:] == [("refund", {"id": "2"})]
    assert 'changed the arguments to {"id":"2"}' in model.requests[2].messages[-1]["content"]
    card = only(server, turn, "tool", "refund")
    assert (card["note"], card["input"]) == ("edited", {"id": "2"})

    log = [entry for entry in server.get(f"/api/v1/turns/{turn['id']}/audit")["events"] if entry["name"] == "refund"]
    assert column(log, "event") == ["started", "paused", "decided", "ended"]
    assert log[2]["data"] == {"decision": "approve", "original_input": {"id": "1"}, "input": {"id": "2"}}


def test_a_rejected_call_never_runs_and_the_model_sees_the_reason(pause, model, tools):
    server, paused = pause()
    turn = decide(server, paused, "reject", reason="Too much")
    assert (turn["status"], turn["error_count"], len(tools.runs)) == ("ok", 0, 1)
    assert model.requests[2].messages[-1]["content"] == "Error: The user rejected this call: Too much"
    card = only(server, turn, "tool", "refund")
    assert (card["status"], card["note"], card["decision"]["reason"]) == ("cancelled", "rejected", "Too much")


def test_a_bad_decision_is_refused_and_the_call_stays_paused(pause):
    server, paused = pause()
    assert "`id`" in refusal(act(server, paused, "decision", decision="approve", input={"id": 2}), 400)
    assert "`approve`, `reject`, `answer`" in refusal(act(server, paused, "decision", decision="maybe"), 400)
    refusal(act(server, {**paused, "id": "nothing"}, "decision", decision="approve"), 404)
    for other in ("root", "i2", "i1.t0"):
        refusal(act(server, {**paused, "id": other}, "decision", decision="approve"), 409)
    assert decide(server, paused)["status"] == "ok"


def test_edited_arguments_must_be_an_object_whatever_the_schema(serve, model, tools):
    model.script(call("loose"))
    table = f'[tools.loose]\nhttp = "{tools.url}/loose"\nparameters = {{ required = [] }}\napprove = true'
    server = serve(table, uses=["loose"])
    refusal(act(server, only(server, server.send("Go"), "tool"), "decision", decision="approve", input=[1]), 400)


def test_of_many_deciding_at_once_one_wins_and_the_tool_runs_once(pause, model, tools, database):
    server, paused = pause()
    with ThreadPoolExecutor(8) as pool:
        answers = pool.map(
            lambda n: act(server, paused, "decision", decision="approve", input={"id": f"{n}"}), range(8)
        )
        statuses = [response.status_code for response in answers]
    assert sorted(statuses) == [200, *[409] * 7]
    assert (tools.runs[1:], len(model.requests)) == ([("refund", {"id": str(statuses.index(200))})], 3)


@pytest.mark.parametrize("kill", [False, True], ids=["stop", "kill"])
def test_a_pause_survives_a_restart(pause, model, tools, kill):
    server, paused = pause()
    assert server.restart(kill=kill).turn(paused["turn_id"])["status"] == "paused"
    assert decide(server, paused)["final_text"] == "Done."
    assert (len(model.requests), len(tools.runs)) == (3, 2)


def test_a_decision_made_before_a_dead_servers_lease_ends_is_carried_out(serve, model, tools, postgres_url):
    model.script(Reply(calls=[Call("lookup", {"id": "1"}), Call("refund", {"id": "1"})]), "Done.")
    hold = tools.hold("lookup")
    server = serve(database=postgres_url)
    turn = server.send("Go")
    hold.wait()
    assert decide(server.restart(kill=True), steps(turn, "tool", "refund")[0])["final_text"] == "Done."
    assert [name for name, _ in tools.runs] == ["lookup", "refund"]


def test_a_pause_never_goes_stale(pause):
    server, paused = pause()
    time.sleep(6.5)  # Longer than the silence that makes a turn stale.
    turn = server.turn(paused["turn_id"])
    assert (turn["status"], turn["stale"]) == ("paused", False)


def test_a_masked_argument_reaches_the_tool_whole_after_a_restart_and_an_edit(pause, tools):
    server, paused = pause(password="open-sesame")
    assert paused["input"]["password"] != "open-sesame"
    decide(server.restart(kill=True), paused, input={**paused["input"], "id": "2"})
    assert tools.runs[1] == ("refund", {"id": "2", "password": "open-sesame"})


def test_edits_are_checked_although_the_schema_names_a_credential(serve, model, tools):
    model.script(call("login", user="a", password="open-sesame"), "Done.")
    schema = '{ properties = { user = { type = "string" }, password = { type = "string", minLength = 11 } } }'
    server = serve(f'[tools.login]\nhttp = "{tools.url}/login"\nparameters = {schema}\napprove = true', uses=["login"])
    paused = only(server, server.send("Go"), "tool")
    refusal(act(server, paused, "decision", decision="approve", input={**paused["input"], "user": 1}), 400)
    decide(server, paused, input={**paused["input"], "user": "b"})
    assert tools.runs == [("login", {"user": "b", "password": "open-sesame"})]


def test_a_rejection_holds_although_the_tool_no_longer_needs_approval(pause, tools):
    server, paused = pause()
    server.config_path.write_text(server.config.replace("approve = true", ""))
    decide(server, paused, "reject")
    assert len(tools.runs) == 1


def test_step_mode_pauses_before_each_call_of_that_turn(serve, model, tools):
    model.script(call("lookup", id="1"), call("track", id="1"), "Done.", call("lookup", id="2"), "Done.")
    server = serve()
    turn = server.send("Go", step_mode=True)
    for done in range(2):
        assert (turn["status"], len(tools.runs)) == ("paused", done)
        turn = decide(server, steps(turn, "tool")[-1])
    assert turn["status"] == server.send("Again")["status"] == "ok"


def test_parallel_calls_are_decided_one_by_one(serve, model, tools):
    model.script(Reply(calls=[Call("refund", {"id": "1"}), Call("refund", {"id": "2"}), Call("lookup", {"id": "3"})]))
    model.script("Done.")
    server = serve()
    turn = server.send("Go")

    def wait_for(*statuses):
        wait_until(lambda: tuple(column(steps(server.turn(turn["id"]), "tool"), "status")) == statuses, str(statuses))

    wait_for("paused", "paused", "ok")
    first, second, _ = details(server, server.turn(turn["id"]), "tool")
    decide(server, second)
    wait_for("paused", "ok", "ok")
    assert decide(server, first, "reject")["status"] == "ok"
    assert ([body["id"] for _, body in tools.runs], len(model.requests)) == (["3", "2"], 2)


def test_an_edit_under_the_wrong_name_is_refused_and_the_tool_does_not_run(pause, tools):
    server, paused = pause()
    path = f"/api/v1/turns/{paused['turn_id']}/spans/{paused['id']}/decision"
    response = server.http.post(path, json={"decision": "approve", "arguments": {"id": "2"}})
    assert "unknown field `arguments`" in refusal(response, 400)
    assert (server.turn(paused["turn_id"])["status"], len(tools.runs)) == ("paused", 1)
