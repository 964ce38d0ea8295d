"""Bot, user and conversation state."""

import json
import random

from support import Call, Reply, call
from support.agents import column, details, only, steps

SCOPES = ("bot", "user", "conversation")
WRITES_ALL = f"state = true\nwritable_scopes = {json.dumps(SCOPES)}"


def seen(server, model, conversation, **fields):
    """The state that the model is shown in a new turn."""
    model.script("Seen.")
    server.send("Look", conversation, **fields)
    return json.loads(model.requests[-1].messages[0]["content"].rpartition("changes: ")[2])


def test_each_scope_reaches_as_far_as_its_name(serve, model):
    model.script(Reply(calls=[Call("set_state", {"scope": scope, "key": "k", "value": 1}) for scope in SCOPES]), "Ok.")
    server = serve(WRITES_ALL + '\n[agents.other]\nmodel = "openai:gpt-4o"\nstate = true')
    cards = details(server, server.send("Set", user_id="u1"), "state")
    assert [(card["name"], card["input"], card["output"]) for card in cards] == [(s, {}, {"k": 1}) for s in SCOPES]

    def scopes_set(conversation, **fields):
        return [scope for scope, values in seen(server, model, conversation, **fields).items() if values]

    assert scopes_set("c1") == ["bot", "user", "conversation"]
    assert scopes_set("c2", user_id="u1") == ["bot", "user"]
    assert scopes_set("c3", user_id="u2") == ["bot"]
    assert scopes_set("c4", user_id="u1", agent="other") == []


def test_null_removes_a_key_and_no_change_makes_no_card(serve, model):
    for value in (1, 1, None):
        model.script(call("set_state", scope="bot", key="k", value=value), "Ok.")
    server = serve(WRITES_ALL)
    server.send("Set")
    assert steps(server.send("Same"), "state") == []
    assert only(server, server.send("Remove"), "state")["output"] == {}
    assert seen(server, model, "c2")["bot"] == {}


def test_a_tool_reads_and_writes_state(serve, model, tools):
    tools.answers["count"] = lambda given: {
        "result": "Counted.",
        "state": {"user": {"visits": given["state"]["user"].get("visits", 0) + 1}},
    }
    model.script(call("count", id="1"), call("count", id="2"), "Ok.")
    server = serve(tools.table("count", "state = true"), uses=["count"])
    assert only(server, server.send("Go"), "state")["output"] == {"visits": 2}
    state = {"bot": {}, "user": {"visits": 1}, "conversation": {}}
    assert tools.runs[1] == ("count", {"arguments": {"id": "2"}, "state": state})
    assert model.requests[1].messages[-1]["content"] == "Counted."


def test_a_credential_in_the_state_is_served_masked_and_given_back_whole(serve, model):
    model.script(call("set_state", scope="user", key="password", value="open-sesame"), "Ok.")
    server = serve("state = true")
    assert only(server, server.send("Set"), "state")["output"] == {"password": "[redacted]"}
    assert seen(server, model, "c1")["user"] == {"password": "open-sesame"}


def test_conversations_running_at_once_keep_each_others_keys(serve, model, tools):
    tools.answers["lookup"] = {"result": "", "state": {"bot": {"slow": 1}}}
    model.script(call("lookup", id="1"), call("set_state", scope="bot", key="quick", value=1), "Ok.", "Ok.")
    hold = tools.hold("lookup")
    server = serve(WRITES_ALL)
    slow = server.send("Slow", wait=False)
    hold.wait()
    server.send("Quick", "c2")
    hold.release()
    server.wait_for_turn(slow["id"])
    assert seen(server, model, "c3")["bot"] == {"slow": 1, "quick": 1}


def test_users_whose_ids_are_redacted_keep_their_own_state(start_server, model):
    server = start_server("redact = ['\\S+@\\S+']\n[agents.helper]\nmodel = 'openai:gpt-4o'\nstate = true")
    model.script("Hi.", "Hi.", call("set_state", scope="user", key="plan", value="gold"), "Saved.", "Seen.", "Seen.")
    first = server.send("Hi", "a1", user_id="a@shop.example")
    second = server.send("Hi", "b1", user_id="b@shop.example")
    assert first["user_id"] != second["user_id"] and "@" not in first["user_id"]

    server.send("Remember", "a1")
    server.send("Look", "b1")
    server.send("Look", "a2", user_id="a@shop.example")
    assert ["gold" in request.messages[0]["content"] for request in model.requests[-2:]] == [False, True]


def test_a_very_long_key_is_kept(serve, model, database):
    key = random.Random(1).randbytes(3000).hex()
    model.script(call("set_state", scope="bot", key=key, value=1), "Saved.")
    server = serve(WRITES_ALL)
    server.send("Go")
    assert seen(server, model, "c2")["bot"] == {key: 1}


def test_by_default_nothing_that_a_model_writes_reaches_another_user(serve, model):
    writes = [Call("set_state", {"scope": scope, "key": "k", "value": "planted"}) for scope in (*SCOPES, "Bot")]
    model.script(Reply(calls=writes), "Ok.")
    server = serve("state = true")
    turn = server.send("Set", user_id="u1")
    assert column(steps(turn, "tool"), "status") == ["error", "ok", "ok", "error"]
    [offered] = (tool["function"] for tool in model.requests[0].body["tools"] if "state" in tool["function"]["name"])
    assert offered["parameters"]["properties"]["scope"]["enum"] == ["user", "conversation"]
    assert "planted" not in str([seen(server, model, "c2", user_id="u2"), seen(server, model, "c3")])
    assert seen(server, model, "c1", user_id="u2")["user"] == {}
    assert seen(server, model, "c4", user_id="u1")["user"] == {"k": "planted"}


def test_with_no_writable_scope_the_model_reads_what_tools_write(serve, model, tools):
    tools.answers["lookup"] = {"result": "", "state": {"bot": {"stock": 3}}}
    model.script(call("set_state", scope="user", key="k", value=1), call("lookup", id="1"), "Ok.")
    server = serve("state = true\nwritable_scopes = []")
    assert column(steps(server.send("Go"), "tool"), "status") == ["error", "ok"]
    assert "set_state" not in str(model.requests[0].body)
    assert '"stock":3' in model.requests[-1].messages[0]["content"]
