"""Instructions that live in a file of their own."""

import codecs

import pytest

from support.agents import only
from support.team import TEAM

AGENT = '[agents.helper]\nmodel = "openai:gpt-4o"\ninstructions_file = "../prompt.md"\n'
TEXT = "Sei höflich.\n\nAnswer briefly."


@pytest.fixture
def prompt(tmp_path):
    path = tmp_path / "prompt.md"
    path.write_text("Be brief.\n")
    return path


def sent(server, model):
    """The system prompt of a new turn, and its version."""
    model.script("Yes.")
    turn = server.send("Hi")
    return model.requests[-1].messages[0]["content"], turn["prompt"]


def test_an_edit_applies_to_the_next_turn_as_a_new_version(start_server, model, prompt):
    server = start_server(AGENT)
    first, first_version = sent(server, model)
    prompt.write_text("Be thorough.")
    second, second_version = sent(server, model)
    assert (first, second) == ("Be brief.", "Be thorough.")
    assert first_version != second_version
    assert only(server, server.turn(server.turns()[-1]["id"]), "handler")["attributes"]["instructions"] == "Be brief."


def test_it_reads_the_same_however_an_editor_saved_it(start_server, model, prompt):
    server = start_server(AGENT)
    windows = TEXT.replace("\n", "\r\n") + "\r\n"
    saved = [TEXT.encode(), codecs.BOM_UTF8 + windows.encode(), windows.encode("utf-16")]
    results = set()
    for content in saved:
        prompt.write_bytes(content)
        results.add(sent(server, model))
    assert [text for text, _ in results] == [TEXT]


def test_the_last_good_text_serves_while_the_file_is_empty_or_gone(start_server, model, prompt):
    server = start_server(AGENT)
    for spoil in (lambda: prompt.write_text(""), prompt.unlink):
        spoil()
        assert sent(server, model)[0] == "Be brief."
        assert "prompt.md" in server.get("/api/v1/agents")["config_error"]
    prompt.write_text("Be kind.")
    assert sent(server, model)[0] == "Be kind."
    assert server.get("/api/v1/agents")["config_error"] is None


def test_a_team_has_one_too(start_server, team, tools, prompt):
    tables = tools.table("lookup") + tools.table("refund")
    start_server(TEAM.format(settings='instructions_file = "../prompt.md"') + tables).send("Go")
    assert "Be brief." in str(team.calls["mentalist"])
