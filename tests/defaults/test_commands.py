"""A command acts on what was typed, and a slip of the hand loses nothing."""

import json
from xml.etree import ElementTree

import pytest

from support import call
from support.agents import decide, only, refusal
from support.operating import root, turn_ids

PASSING = 'agent = "support"\nmessage = "Hello"\n[expect]\n'


@pytest.mark.parametrize("variable", ["AGENT_STEPS_URL", "AGENT_STEPS_DATABASE_URL"])
def test_a_typed_data_directory_beats_a_variable(start_server, cli, request, variable):
    database = request.getfixturevalue("postgres_url") if "DATABASE" in variable else None
    shared = start_server(database=database)
    env, spans = {variable: database or shared.url}, json.dumps({"spans": [root(input="Scratch work")]})
    assert cli("import", "-", "--data-dir", "scratch", env=env, stdin=spans).returncode == 0
    assert turn_ids(shared) == []
    assert "Scratch work" in cli("traces", "--data-dir", "scratch").stdout


@pytest.mark.parametrize("command", [["traces"], ["show", "t1"], ["export"], ["mcp"]], ids=lambda it: it[0])
def test_a_command_that_only_reads_makes_no_store(cli, tmp_path, command):
    cli(*command, "--data-dir", "typo")
    assert not (tmp_path / "typo").exists()


def test_an_export_that_fails_leaves_the_last_one(cli, tmp_path):
    (tmp_path / "turns.jsonl").write_text("The last export")
    result = cli("export", "--data-dir", "typo", "-o", "turns.jsonl")
    assert (result.returncode, (tmp_path / "turns.jsonl").read_text()) == (1, "The last export")
    assert "typo" in result.stderr


def test_an_export_with_a_misspelt_filter_is_refused(server):
    server.post_spans(root(conversation_id="c2"))
    assert "conversaton" in refusal(server.http.get("/api/v1/export?conversaton=c1"), 400)


def test_chat_refuses_a_server_that_runs_another_folders_configuration(serve, model, cli, tmp_path):
    model.respond(lambda _: "Hello.")
    server = serve()
    (tmp_path / "agent-steps.toml").write_text('[agents.helper]\nmodel = "demo"')
    result = cli("chat", "Go", "--data-dir", server.data_dir)
    assert (result.returncode, model.requests) == (1, [])
    assert str(server.config_path) in result.stderr and str(tmp_path / "agent-steps.toml") in result.stderr
    assert "Hello." in cli("chat", "Go", "--data-dir", server.data_dir, cwd=server.directory).stdout


@pytest.fixture
def rerun_refund(serve, model, tools, cli, tmp_path):
    """Saves a turn whose refund of 500 got this decision, runs it with real tools, and gives what they ran with."""

    def rerun(decision, *flags):
        model.script(*[call("refund", id="500"), "Done."] * 2)
        server = serve()
        turn = decide(server, only(server, server.send("Go"), "tool"), **decision)
        (tmp_path / "turn.toml").write_text(server.http.get(f"/api/v1/turns/{turn['id']}/test").text)
        tools.runs.clear()
        result = cli("test", "turn.toml", "--config", server.config_path, "--real-tools", *flags, env=model.env)
        assert result.returncode == 0, result.stdout + result.stderr
        return [arguments["id"] for _, arguments in tools.runs]

    return rerun


@pytest.mark.parametrize(
    "decision", [{"decision": "reject"}, {"input": {"id": "5"}}, {}], ids=["rejected", "edited", "approved"]
)
def test_real_tools_leave_out_one_that_needs_approval(rerun_refund, decision):
    assert rerun_refund(decision) == []


@pytest.mark.parametrize(
    ("decision", "runs"),
    [({"decision": "reject"}, []), ({"input": {"id": "5"}}, ["5"]), ({}, ["500"])],
    ids=["rejected", "edited", "approved"],
)
def test_a_tool_that_a_flag_approves_runs_as_it_was_decided(rerun_refund, decision, runs):
    assert rerun_refund(decision, "--approve", "refund") == runs


def junit_suite(path):
    return ElementTree.parse(path).find("testsuite").attrib


def test_a_junit_report_gets_its_folder_and_counts_errors(cli, tmp_path):
    (tmp_path / "t.toml").write_text(PASSING)
    result = cli("test", "t.toml", "--junit", "reports/r.xml")
    assert result.returncode == 0, result.stderr
    assert junit_suite(tmp_path / "reports/r.xml").items() >= {"tests": "1", "failures": "0", "errors": "0"}.items()


def test_a_broken_configuration_replaces_the_last_green_report(cli, tmp_path):
    (tmp_path / "t.toml").write_text(PASSING)
    assert cli("test", "t.toml", "--junit", "r.xml").returncode == 0
    (tmp_path / "agent-steps.toml").write_text("[agents.helper")
    assert cli("test", "t.toml", "--junit", "r.xml").returncode == 1
    assert "agent-steps.toml" in (tmp_path / "r.xml").read_text()
    assert junit_suite(tmp_path / "r.xml")["errors"] == "1"
