"""A tool runs only as it was asked to, and its secrets go nowhere else."""

import json
from contextlib import closing

import pytest

from support import Call, Reply, call, wait_until
from support.agents import Raw, ToolServer, act, cancel, column, decide, fork, only, refusal, steps


def test_a_secret_masked_on_a_tools_card_is_masked_in_the_models_messages_too(serve, model, tools):
    tools.answers["lookup"] = {"token": "plainsecret", "headers": [{"name": "X-Api-Key", "value": "othersecret"}]}
    model.script(call("lookup", id="1", password=48291377), "Done.", "Again.")
    server = serve()
    server.send("Go", debug=2)
    assert "plainsecret" in model.requests[1].messages[-1]["content"]
    kept = server.http.get("/api/v1/export").text + server.log
    assert [secret for secret in ("plainsecret", "othersecret", "48291377") if secret in kept] == []
    server.send("And?")
    assert json.loads(model.requests[2].messages[2]["tool_calls"][0]["function"]["arguments"])["id"] == "1"


def test_an_edit_gives_each_secret_back_to_its_owner_or_is_refused(serve, model, tools):
    users = [{"name": "first", "password": "one"}, {"name": "second", "password": "two"}]
    model.script(call("refund", id="1", users=users, link="/v1?token=abc123def"), "Done.")
    server = serve()
    paused = only(server, server.send("Go"), "tool")
    shown = paused["input"]
    moved = {**shown, "link": shown["link"].replace("v1", "v2")}
    assert "unclear" in refusal(act(server, paused, "decision", decision="approve", input=moved), 400)
    decide(server, paused, input={**shown, "users": shown["users"][1:]})
    assert tools.runs == [("refund", {"id": "1", "users": users[1:], "link": "/v1?token=abc123def"})]


def test_a_mask_from_the_model_waits_for_a_person(serve, model, tools):
    model.script(call("pay", amount="[redacted]"), "Done.")
    schema = '{ properties = { amount = { type = "integer" } } }'
    server = serve(f'[tools.pay]\nhttp = "{tools.url}/pay"\nparameters = {schema}', uses=["pay"])
    assert only(server, server.send("Go"), "tool")["pause"]["sends_mask"]
    assert tools.runs == []


def test_a_call_cut_off_before_its_arguments_does_not_run_without_them(serve, model, tools):
    model.script(Reply(calls=[Call("wipe", "")], finish_reason="length"), "Done.")
    server = serve(f'[tools.wipe]\nhttp = "{tools.url}/wipe"', uses=["wipe"])
    assert "token limit" in server.send("Go")["error"]
    assert tools.runs == []


def test_a_fork_does_not_run_again_a_call_that_was_stopped_beside_its_own(serve, model, tools):
    model.script(Reply(calls=[Call("lookup", {"id": "1"}), Call("track", {"id": "1"})]), "Forked.")
    server, hold = serve(), tools.hold("track")
    turn = server.send("Go", wait=False)
    hold.wait()
    wait_until(lambda: "ok" in column(steps(server.turn(turn["id"]), "tool"), "status"), "the lookup")
    forked = fork(server, steps(cancel(server, turn), "tool")[0])
    assert (forked["final_text"], len(tools.runs)) == ("Forked.", 2)
    assert "outcome is unknown" in model.requests[1].messages[-1]["content"]


@pytest.mark.parametrize(
    ("status", "is_same_server", "outcome"), [(307, True, "ok"), (307, False, "error"), (302, True, "error")]
)
def test_a_redirect_is_followed_only_as_a_post_to_the_same_server(serve, model, tools, status, is_same_server, outcome):
    with closing(ToolServer()) as other:
        tools.answers["lookup"] = Raw(b"", status, location=f"{(tools if is_same_server else other).url}/moved")
        model.script(call("lookup", id="1"), "Done.")
        server = serve()
        card = only(server, server.send("Go"), "tool")
    assert (card["status"], other.runs) == (outcome, [])
    assert outcome == "ok" or f"HTTP {status}" in card["error"]
