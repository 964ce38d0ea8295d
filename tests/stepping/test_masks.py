"""Redaction hides secrets, and changes nothing that a model or a tool needs."""

import json
import re

import pytest

from support import Call, Reply, call, fail
from support.agents import act, decide, details, fork, only, refusal, steps
from support.process import free_port

EMAIL = r"[\w.]+@[\w.]+\w"
INSTRUCTIONS = "Copy in desk@example.com."
SECRET = "opensesame42"


@pytest.fixture
def serve_masked(start_server, model, tools):
    def start(pattern, uses=("lookup", "email"), **options):
        agent = f'[agents.helper]\nmodel = "openai:gpt-4o"\ninstructions = "{INSTRUCTIONS}"\ntools = {json.dumps(uses)}'
        return start_server(f"redact = ['{pattern}']\n{agent}\n{''.join(map(tools.table, uses))}", **options)

    return start


@pytest.fixture
def looked_up(serve_masked, model):
    """A server, and the lookup of a turn that sent no email. From now on the model mails whoever the user named."""
    model.script(call("lookup", id="1"), "Not found.")
    server = serve_masked(EMAIL, env={"AGENT_STEPS_SECRET": "a" * 32})
    card = only(server, server.send("Mail user@example.com"), "tool")
    model.respond(
        lambda request: (
            call("email", id=request.messages[1]["content"].split()[1]) if len(request.messages) == 4 else "Sent."
        )
    )
    return server, card


def everything_served(server, turn):
    spans = [server.span(turn["id"], span["id"]) for span in turn["spans"]]
    return json.dumps([turn, spans, server.turns()]) + server.http.get("/api/v1/export").text


def test_a_key_that_the_model_server_repeats_is_masked(serve, model):
    model.script(fail(401, f"Incorrect key provided: {SECRET}."))
    server = serve(env={"OPENAI_API_KEY": SECRET})
    turn = server.send("Go")
    assert "Incorrect key provided" in turn["error"]
    assert SECRET not in everything_served(server, turn)


def test_a_password_in_the_base_url_is_masked(serve):
    server = serve(env={"OPENAI_BASE_URL": f"http://user:{SECRET}@127.0.0.1:{free_port()}/v1"})
    turn = server.send("Go")
    assert "127.0.0.1" in turn["error"]
    assert SECRET not in everything_served(server, turn)


def test_a_fork_gives_the_model_and_its_tools_the_real_values(looked_up, model, tools):
    server, card = looked_up
    forked = fork(server, card, output="Found")
    assert tools.runs[1:] == [("email", {"id": "user@example.com"})]
    assert model.requests[-1].messages[0]["content"] == INSTRUCTIONS
    assert not re.search(EMAIL, everything_served(server, forked))


def test_a_mask_whose_value_is_lost_pauses_the_call_and_says_why(looked_up, model, tools):
    server, card = looked_up
    server.env["AGENT_STEPS_SECRET"] = "b" * 32
    forked = fork(server.restart(), card, output="Found")
    assert (tools.runs[1:], forked["status"]) == ([], "paused")
    assert model.requests[-1].messages[0]["content"] == INSTRUCTIONS

    paused = only(server, forked, "tool", "email")
    assert "[redacted]" in paused["pause"]["reason"]
    decide(server, paused, input={"id": "other@example.com"})
    assert tools.runs[1:] == [("email", {"id": "other@example.com"})]


@pytest.mark.parametrize("field", ["message", "instructions"])
def test_a_fork_refuses_text_that_holds_a_mask(looked_up, field):
    server, card = looked_up
    response = act(server, {**card, "id": "root"}, "fork", **{field: "Mail [redacted]"})
    assert "[redacted]" in refusal(response, 400)


def test_a_pattern_leaves_call_ids_alone(serve_masked, model):
    call_id = "call_Zq81mXv0Lr52Tt9aBc34De56"
    model.script(Reply(calls=[Call("lookup", {"id": "1"}, id=call_id)]), "Done.", "Again.")
    server = serve_masked("[A-Za-z0-9]{24,}")
    server.send("Go")
    second = server.send("More")

    for messages in (model.requests[2].messages, details(server, second, "llm")[0]["input"]["messages"]):
        asked, answered = messages[2:4]
        assert (asked["tool_calls"][0]["id"], answered["tool_call_id"]) == (call_id, call_id)


def test_a_tool_named_after_a_credential_does_not_hide_the_next_one_from_a_fork(serve_masked, model):
    model.script("Done.", "Forked.")
    server = serve_masked(EMAIL, uses=("reset-password", "email"))
    fork(server, steps(server.send("Go"), "llm")[0])
    assert [tool["function"]["name"] for tool in model.requests[1].body["tools"]] == ["reset-password", "email"]
