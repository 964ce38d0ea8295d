"""A secret reaches the tools and models that need it, and can be read nowhere else."""

import json
import stat
import sys

import pytest

from support import call
from support.agents import decide, ends_turn, only
from support.operating import root, stored_text, turn_ids
from support.process import ROOT
from support.providers.ag_ui import AgUiAgent, Run, says

from .leaks import holding, in_answers, in_store

SECRET = "Zq81mXv0Lr52Tt9aBc34De56"
EMAILS = r"redact = ['[\w.+-]+@[\w-]+\.[\w.]+']"
SIGNS_IN = {"result": "Signed in.", "state": {scope: {"session_token": SECRET} for scope in ("conversation", "user")}}


def test_the_usual_spellings_and_names_of_a_credential_are_masked(server):
    spellings = [
        "password: %",
        'api_key = "%"',
        "{ apiKey: '%' }",
        "PASSWORD=p@ss!%",
        "password=abcdefgh!%",
        "aws_secret_access_key = %",
        "Server=db;Pwd=%;",
        "mysql --password %",
        "glpat-%",
        "https://hooks.slack.com/services/T00/B00/%",
    ]
    names = ["reset_token", "hf_token", "passphrase", "credentials", "signing_key"]
    sent = [spelling.replace("%", SECRET) for spelling in spellings] + [{name: SECRET} for name in names]
    server.post_spans(root(input=[*sent, {"password": {"new": SECRET}}, {"token": "481923"}]))

    *kept, code = server.span("t1", "root")["input"]
    assert [value for value in kept if SECRET[-6:] in str(value)] == []
    assert code == {"token": "[redacted]"}


def test_what_cannot_be_a_credential_stays(server):
    plain = ["/browse?key=PROJ-123", "hf_transformers_pipeline_v2", "Authorization: required", {"is_secret": "no"}]
    plain.append({"next_page_token": SECRET})
    server.post_spans(root(input=plain))
    assert server.span("t1", "root")["input"] == plain


@pytest.mark.parametrize("table", ["headers", "env"])
def test_a_value_given_to_a_tool_is_masked_whatever_its_variable_is_called(serve, model, tools, table):
    tools.answers["shop"] = lambda _: f"You sent {tools.headers['x-shop']}"
    settings = {
        "headers": tools.table("shop", 'headers = { X-Shop = "${SHOP_PAT}" }'),
        "env": '[tools.shop]\ncommand = ["sh", "-c", "echo You sent $SHOP"]\nenv = { SHOP = "${SHOP_PAT}" }',
    }
    model.script(call("shop", id="1"), f"It said {SECRET}.")
    server = serve(settings[table], uses=["shop"], env={"SHOP_PAT": SECRET})
    turn = server.send("Go")
    assert (only(server, turn, "tool")["output"], turn["final_text"]) == ("You sent [redacted]", "It said [redacted].")


@pytest.mark.parametrize("kind", ["command", "mcp_command"])
def test_model_keys_reach_a_tool_only_through_its_env(serve, model, kind):
    then = f"exec '{sys.executable}' '{ROOT}/tests/peers/mcp/shop.py'" if kind == "mcp_command" else "echo 3"
    command = json.dumps(["sh", "-c", f"env > environment; {then}"])
    model.script(call("stock", sku="lamp"), "Done.")
    table = f'[tools.stock]\n{kind} = {command}\nenv = {{ OPENAI_API_KEY = "${{OPENAI_API_KEY}}" }}'
    server = serve(table, uses=["stock"], env={"GEMINI_API_KEY": "test-gemini-key", "SHOP_REGION": "north"})
    assert only(server, server.send("Go"), "tool")["status"] == "ok"

    variables = (server.directory / "environment").read_text().splitlines()
    assert [line for line in variables if "_API_KEY" in line] == ["OPENAI_API_KEY=test-openai-key"]
    assert "SHOP_REGION=north" in variables


@pytest.fixture
def signed_in(serve, model, tools):
    """A server on which `lookup` has put a token into the state, which `account` reads."""
    tools.answers["lookup"] = SIGNS_IN
    model.script(call("lookup", id="1"), "Signed in.", call("account", id="1"), "Done.")
    server = serve(tools.table("account", "state = true"), uses=["lookup", "account"])
    server.send("Sign in", user_id="u1")
    return server


def test_a_later_turns_tool_gets_the_real_state(signed_in, tools, database):
    assert signed_in.restart().send("Show my account")["status"] == "ok"
    assert tools.runs[1][1]["state"] == {"bot": {}, **SIGNS_IN["state"]}


def test_a_call_pauses_when_the_real_state_is_gone(signed_in, tools):
    signed_in.env["AGENT_STEPS_SECRET"] = "another-key-0123456789abcdef0123456789"
    turn = signed_in.restart().send("Show my account")
    assert (turn["status"], len(tools.runs)) == ("paused", 1)
    assert only(signed_in, turn, "tool")["pause"]["reason"]


def test_a_later_turns_model_gets_the_real_link(serve, model):
    message = f"Fetch https://files.example/report?sig={SECRET}"
    model.script("Later.", "Now.")
    server = serve()
    assert SECRET not in server.send(message)["user_message"]
    server.send("Go on")
    assert model.requests[1].messages[1]["content"] == message


def test_an_ag_ui_agent_gets_its_real_state_back(start_server, tools):
    agent, state = AgUiAgent(tools), {"session_token": SECRET}
    agent.script(Run([{"type": "STATE_SNAPSHOT", "snapshot": state}, *says()]), Run(says(message_id="m3")))
    server = start_server(f'[agents.desk]\nag_ui = "{agent.url}"')
    assert [server.send(text)["status"] for text in ("Sign in", "Go on")] == ["ok", "ok"]
    assert agent.requests[1]["state"] == state
    assert holding(SECRET, in_store(server) | in_answers(server)) == []


def test_a_backup_during_a_pause_holds_neither_the_password_nor_the_key(serve, model, tools):
    model.script(call("refund", id="1", password=SECRET), "Done.")
    server = serve()
    paused = only(server, server.send("Go"), "tool")
    assert holding(SECRET, in_store(server)) == []

    [key] = server.directory.rglob("agent-steps.key")
    assert key.is_relative_to(server.directory / ".config") and stat.S_IMODE(key.stat().st_mode) == 0o600
    server.stop()
    server.data_dir = server.directory / "backup-0"
    decide(server.start(), paused)
    assert tools.runs == [("refund", {"id": "1", "password": SECRET})]


def test_a_planted_secret_can_be_read_nowhere(serve, model, tools, database):
    witness = "plainwitness"
    tools.answers["refund"] = SIGNS_IN
    tools.answers["lookup"] = {"api_key": SECRET, "filler": "word " * 5000}
    model.script(call("refund", id="1", password=SECRET), call("lookup", id="1"), f"Use sk-{SECRET} now.", "Again.")
    server = serve("state = true", args=["--debug", "2"])
    stream = server.events()

    def assert_unreadable():
        places = in_store(server) | in_answers(server)
        places |= {"log": server.log.lower(), "stream": "".join(event.text for event in stream.seen).lower()}
        assert holding(SECRET, places) == []
        assert {"tables", "log", "stream", "/api/v1/export?format=jsonl"} <= set(holding(witness, places))
        assert database or {"files", "backup"} <= set(holding(witness, places))

    paused = only(server, server.send(f"{witness} https://files.example/a?sig={SECRET}", user_id="u1"), "tool")
    stream.until(lambda event: event.name == "turn" and event.data["status"] == "paused")
    assert_unreadable()

    decide(server, paused)
    stream.until(ends_turn)
    server.send("Once more")
    stream.until(lambda event: ends_turn(event) and event.data["final_text"] == "Again.")
    assert_unreadable()
    assert tools.runs[0] == ("refund", {"id": "1", "password": SECRET})
    assert turn_ids(server, q=SECRET) == []


def test_matching_ids_become_pseudonyms_of_each_stores_own(start_server):
    address, pseudonyms = "buyer@shop.example", []
    for server in (start_server(EMAILS), start_server(EMAILS)):
        server.post_spans(root(user_id=address, conversation_id=address))
        turn = server.turn("t1")
        assert turn["user_id"].startswith("user-") and turn["conversation_id"].startswith("conversation-")
        assert turn_ids(server, user=address) == turn_ids(server, conversation=address) == ["t1"]
        assert address not in stored_text(server)
        pseudonyms += [turn["user_id"], turn["conversation_id"]]
    assert len(set(pseudonyms)) == 4
