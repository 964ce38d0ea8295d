"""Agno tools that wait for values, a choice or a result."""

import pytest

from support.agents import act, decide
from support.traces import of_kind, pick

TEAMS = ["teams/pauses", "teams/member-pauses", "teams/quiet-pauses"]
EVERYONE = ["agents/pauses", *TEAMS]


def card(server, turn, name):
    (span,) = (span for span in of_kind(turn, "tool") if span["name"] == name)
    return server.span(turn["id"], span["id"])


@pytest.fixture
def pause(chat):
    def start(path, tool):
        server, turn = chat(path, tool)
        assert turn["status"] == "paused"
        return server, card(server, turn, tool)

    return start


@pytest.mark.parametrize("path", EVERYONE)
def test_typed_values_reach_the_tool_which_does_not_run_without_them(pause, ledger, path):
    server, call = pause(path, "ship")
    assert act(server, call, "decision", decision="approve").status_code == 400
    assert call["input"] == {"order_id": "123", "address": None}
    turn = decide(server, call, input={"order_id": "123", "address": "Oslo"})
    assert ledger("tools") == [["ship", "123", "Oslo"]]
    assert pick(turn, "status", "input_tokens") == ("ok", 100 * len(ledger("models")))
    assert pick(card(server, turn, "ship"), "status", "output") == ("ok", "Shipped 123 to Oslo.")


def test_an_agent_takes_an_edit_of_a_value_that_the_model_gave(pause, ledger):
    server, call = pause("agents/pauses", "ship")
    decide(server, call, input={"order_id": "456", "address": "Oslo"})
    assert ledger("tools") == [["ship", "456", "Oslo"]]


@pytest.mark.parametrize("path", TEAMS)
def test_a_team_would_ignore_that_edit_so_it_is_refused(pause, ledger, path):
    server, call = pause(path, "ship")
    response = act(server, call, "decision", decision="approve", input={"order_id": "456", "address": "Oslo"})
    assert (response.status_code, ledger("tools")) == (400, [])
    assert decide(server, call, input={"order_id": "123", "address": "Oslo"})["status"] == "ok"


@pytest.mark.parametrize("path", EVERYONE)
def test_an_external_tool_needs_a_result_and_the_model_gets_it(pause, ledger, path):
    server, call = pause(path, "locate")
    assert act(server, call, "decision", decision="approve").status_code == 400
    assert call["pause"]["output"] == "required"
    turn = decide(server, call, "answer", output="In Oslo.")
    assert turn["status"] == "ok" and turn["final_text"].endswith("In Oslo.")
    assert pick(card(server, turn, "locate"), "status", "output") == ("ok", "In Oslo.")
    assert ledger("tools") == []


@pytest.mark.parametrize("path", EVERYONE)
def test_a_question_takes_one_of_its_options(pause, path):
    server, call = pause(path, "ask_user")
    turn = decide(server, call, "answer", output={"Which carrier?": ["Courier"]})
    assert turn["status"] == "ok" and '"selected": ["Courier"]' in turn["final_text"]
    assert card(server, turn, "ask_user")["status"] == "ok"


@pytest.mark.parametrize("path", EVERYONE)
def test_fields_that_the_model_asks_for_are_filled_in(pause, path):
    server, call = pause(path, "get_user_input")
    turn = decide(server, call, input={"city": "Oslo"})
    assert turn["status"] == "ok" and '"value": "Oslo"' in turn["final_text"]
    assert card(server, turn, "get_user_input")["status"] == "ok"


@pytest.mark.parametrize("tool", ["ship", "locate", "ask_user", "get_user_input"])
@pytest.mark.parametrize("path", ["agents/pauses", "teams/pauses", "teams/member-pauses"])
def test_a_rejection_runs_nothing(pause, ledger, path, tool):
    server, call = pause(path, tool)
    turn = decide(server, call, "reject", reason="Too late")
    assert ledger("tools") == []
    if path in TEAMS and tool == "ship":
        # A team goes on only once the fields are filled, and then runs the tool whatever else it is told.
        assert turn["status"] == "cancelled"
    else:
        assert turn["status"] == "ok" and "Too late" in turn["final_text"]
    assert card(server, turn, tool)["status"] == "cancelled"
    assert server.send("Hi", turn["conversation_id"], user_id="u1")["status"] == "ok"
