"""A person reads, edits and resets the state."""

import json

from support import Hold, call, say
from support.agents import column, decide, fork, only, refusal, steps
from support.operating import turn_ids


def read(server, conversation="c1", **whose):
    return server.get(f"/api/v1/conversations/{conversation}/state", **whose)


def try_edit(server, scope, conversation="c1", **body):
    return server.http.post(f"/api/v1/conversations/{conversation}/state", json={"scope": scope, **body})


def edit(server, scope, conversation="c1", **body):
    response = try_edit(server, scope, conversation, **body)
    assert response.is_success, response.text
    return response.json()


def seen(server, model, conversation="c1", **fields):
    model.script("Seen.")
    server.send("Look", conversation, **fields)
    return json.loads(model.requests[-1].messages[0]["content"].rpartition("changes: ")[2])


def test_an_edit_of_each_scope_reaches_as_far_as_that_scope(serve, model, database):
    server = serve("state = true")
    seen(server, model, user_id="u1")
    for scope in ("bot", "user", "conversation"):
        edited = edit(server, scope, values={scope: 1.5})
    whole = {"bot": {"bot": 1.5}, "user": {"user": 1.5}, "conversation": {"conversation": 1.5}}
    whose = {"agent": "helper", "user_id": "u1", "isolated": False, "writable_scopes": ["user", "conversation"]}
    assert edited == read(server.restart(kill=True)) == {**whole, **whose}

    assert seen(server, model) == whole
    assert column(model.requests[-1].messages[1:], "content") == ["Look", "Seen.", "Look"]
    assert seen(server, model, "c2", user_id="u1") == {**whole, "conversation": {}}
    assert seen(server, model, "c3", user_id="u2") == {**whole, "user": {}, "conversation": {}}


def test_an_edit_merges_null_removes_and_a_reset_empties(serve, model):
    server = serve("state = true")
    edit(server, "user", values={"a": 1, "b": {"c": None}, "d": 3}, user_id="u1")
    assert edit(server, "user", values={"a": None, "d": 4})["user"] == {"b": {"c": None}, "d": 4}
    assert edit(server, "user", values={"e": 5}, reset=True)["user"] == {"e": 5}
    assert read(server, "new", user_id="u1")["user"] == {"e": 5}
    assert edit(server, "user", reset=True)["user"] == seen(server, model, "c2", user_id="u1")["user"] == {}


def test_an_edit_has_a_card_and_an_audit_entry_unless_it_changes_nothing(serve):
    server = serve("state = true")
    for body in ({"values": {"plan": "gold"}}, {"values": {"plan": "gold"}}, {"reset": True}):
        edit(server, "conversation", **body)
    reset, edited = (server.turn(turn_id) for turn_id in turn_ids(server, conversation="c1"))
    for turn, words, change in [(edited, "edited", ({}, {"plan": "gold"})), (reset, "reset", ({"plan": "gold"}, {}))]:
        card = only(server, turn, "state")
        assert (turn["status"], turn["flags"], (card["input"], card["output"])) == ("ok", [], change)
        assert f"A person {words} the conversation state" in server.http.get(f"/api/v1/turns/{turn['id']}/audit").text


def test_an_edit_is_neither_forked_nor_saved_as_a_test_and_exports_whole(serve, start_server):
    server = serve("state = true")
    edit(server, "conversation", values={"plan": "gold"})
    [turn_id] = turn_ids(server)
    assert server.http.post(f"/api/v1/turns/{turn_id}/spans/root/fork", json={}).is_client_error
    assert server.http.get(f"/api/v1/turns/{turn_id}/test").is_client_error

    copy = start_server()
    assert copy.post("/api/v1/import", server.http.get("/api/v1/export").content)["problems"] == []
    assert only(copy, copy.turn(turn_id), "state")["output"] == {"plan": "gold"}


def test_a_running_or_paused_conversation_can_be_read_but_not_edited(serve, model):
    hold = Hold()
    model.script(say("Half way", hold=hold), call("refund", id="1"), "Refunded.")
    server = serve("state = true")
    edit(server, "conversation", values={"plan": "gold"})
    running = server.send("Hi", wait=False)
    hold.wait()
    assert "busy" in refusal(try_edit(server, "conversation", reset=True), 409)
    hold.release()
    server.wait_for_turn(running["id"])

    paused = server.send("Refund")
    assert "busy" in refusal(try_edit(server, "bot", values={"a": 1}), 409)
    assert read(server)["conversation"] == {"plan": "gold"}
    decide(server, only(server, paused, "tool"))
    assert (len(turn_ids(server)), read(server)["bot"]) == (3, {})


def test_a_secret_is_served_masked_and_a_mask_left_in_place_keeps_it(start_server, model):
    server = start_server("redact = ['\\S+@\\S+']\n[agents.helper]\nmodel = 'openai:gpt-4o'\nstate = true")
    real = {"password": "open-sesame", "contact": {"mail": "a@shop.example", "times": 1}}
    shown = edit(server, "user", values=real, user_id="a@shop.example")
    assert shown["user"] == {"password": "[redacted]", "contact": {"mail": "[redacted]", "times": 1}}
    assert "@" not in shown["user_id"]

    edit(server, "user", values={**shown["user"], "contact": {"mail": "[redacted]", "times": 2}}, reset=True)
    assert "[redacted]" in refusal(try_edit(server, "user", values={"other": "[redacted]"}), 400)
    assert read(server, user_id=shown["user_id"]) == read(server)
    export = server.http.get("/api/v1/export").text
    assert "open-sesame" not in export and "shop.example" not in export
    assert seen(server, model)["user"] == {**real, "contact": {"mail": "a@shop.example", "times": 2}}


def test_an_edit_in_a_fork_stays_in_the_fork(serve, model):
    model.script("Hi.", "Again.")
    server = serve("state = true")
    forked = fork(server, steps(server.send("Hi"), "llm")[0])["conversation_id"]
    assert edit(server, "bot", forked, values={"a": 1})["isolated"]
    assert (seen(server, model, forked)["bot"], seen(server, model)["bot"]) == ({"a": 1}, {})


def test_an_edit_that_cannot_work_is_refused_with_its_cause(serve):
    server = serve('state = true\n[agents.script]\ncommand = ["cat"]')
    assert "bot, user, conversation" in refusal(try_edit(server, "users"), 400)
    assert "did you mean `helper`" in refusal(try_edit(server, "bot", agent="helpr"), 404)
    assert "keeps its `user` state itself" in refusal(try_edit(server, "user", agent="script"), 409)
    assert "1 MiB" in refusal(try_edit(server, "bot", values={"text": "word " * 300_000}), 413)
    assert turn_ids(server) == []


def test_deleting_a_user_removes_what_a_person_wrote_for_them(serve):
    server = serve("state = true")
    edit(server, "user", values={"plan": "gold"}, user_id="u1")
    assert server.http.delete("/api/v1/users/u1").is_success
    assert (read(server, "c2", user_id="u1")["user"], turn_ids(server)) == ({}, [])
