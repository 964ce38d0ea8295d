"""A turn kept as a file, and `agent-steps test`."""

import json
from xml.etree import ElementTree

import pytest

from support import call, say
from support.agents import Raw, column, decide, fork, only, refusal, steps

TURN = (call("lookup", id="123"), "Order 123 has shipped.")


@pytest.fixture
def keep(cli, model, tmp_path):
    """Saves a turn and stops its server. Gives a function that runs the file, with these replies from the model."""

    def keep(server, turn):
        (tmp_path / "saved").mkdir()
        (tmp_path / "saved/turn.toml").write_text(server.http.get(f"/api/v1/turns/{turn['id']}/test").text)
        server.stop()

        def run(*replies, flags=()):
            model.script(*replies)
            return cli("test", "--config", server.config_path, *flags, "saved", env=model.env)

        return run

    return keep


@pytest.fixture
def run(serve, model, keep):
    model.script(*TURN)
    server = serve()
    return keep(server, server.send("Where is it?"))


def assert_passes(result):
    assert result.returncode == 0, result.stdout + result.stderr
    assert "1 passed, 0 failed" in result.stdout


def report(result):
    assert result.returncode == 1, result.stdout + result.stderr
    return [line.strip() for line in result.stdout.splitlines()]


def test_it_passes_with_no_server_and_tools_answer_from_the_recording(run, model, tools):
    assert_passes(run(*TURN))
    assert model.requests[3].messages[-1]["content"] == model.requests[1].messages[-1]["content"]
    assert (len(tools.runs), len(model.requests)) == (1, 4)


def test_tools_really_run_when_asked(run, tools):
    assert_passes(run(*TURN, flags=["--real-tools"]))
    assert len(tools.runs) == 2


def test_it_runs_against_todays_configuration(run, model, tmp_path):
    [config] = tmp_path.glob("*/agent-steps.toml")
    config.write_text(config.read_text().replace("Be brief.", "Be bold."))
    assert_passes(run(*TURN))
    assert model.requests[2].messages[0]["content"] == "Be bold."


@pytest.mark.parametrize(
    ("replies", "lines"),
    [
        ((call("lookup", id="9"), TURN[1]), ["tools called:", '- lookup {"id":"123"}', '+ lookup {"id":"9"}']),
        ((TURN[0], call("refund", id="1"), TURN[1]), ["iterations:", "- at most 2", '+ refund {"id":"1"}']),
        ((TURN[0], "Order 123 is lost."), ['- contains "shipped"', '+ "Order 123 is lost."']),
        ((TURN[0], say(TURN[1], finish_reason="length")), ["status:", "- ok"]),
        ((TURN[0], say(TURN[1], input_tokens=10_000)), ["cost:", "- at most $0.0018"]),
    ],
    ids=["arguments", "extra call", "answer", "status", "cost"],
)
def test_changed_behaviour_fails_with_a_diff(run, tools, replies, lines):
    assert set(lines) <= set(report(run(*replies)))
    assert len(tools.runs) == 1


def test_a_number_in_the_answer_must_match_whole(run):
    for number in ["9123", "1234", "123.5", "1,123"]:
        assert '- contains "123"' in report(run(TURN[0], f"Order {number} has shipped."))
    assert_passes(run(TURN[0], "Not 9123: we shipped #123."))


def test_a_failing_test_names_the_real_tool_that_failed(run, tools):
    tools.answers["lookup"] = Raw(b"Down for repairs", 500)
    notes = [line for line in report(run(TURN[0], "Sorry.", flags=["--real-tools"])) if line.startswith("note:")]
    assert len(notes) == 1 and "lookup failed" in notes[0] and "500" in notes[0]


def test_history_state_and_awkward_results_are_kept_exactly(serve, model, tools, keep):
    tools.answers["lookup"] = {"none": None, "big": 2**70, "mixed": [1, "2", {"a": []}], "text": "a\0'''\n"}
    tools.answers["track"] = Raw(b"Down", 500)
    replies = (call("lookup", id="1"), call("track", id="1"), "Done.")
    model.script(call("set_state", scope="user", key="name", value="Captain"), "Noted.", *replies)
    server = serve("state = true")
    server.send("Call me Captain")
    assert_passes(keep(server, server.send("Go"))(*replies))

    original, again = model.requests[4].messages, model.requests[7].messages
    # TOML lists plain values before tables, so an object's keys may come back in another order.
    assert json.loads(again.pop(7)["content"]) == json.loads(original.pop(7)["content"])
    assert column(again, "content") == column(original, "content")


def test_an_edited_call_and_its_fork_pass_without_pausing(serve, model, tools, keep):
    model.script(call("refund", id="1"), "Done.", "Declined.")
    server = serve()
    turn = decide(server, only(server, server.send("Go"), "tool"), input={"id": "2"})
    forked = fork(server, steps(turn, "tool")[0], output="No funds")
    assert_passes(keep(server, forked)(call("refund", id="1"), "Declined."))
    assert (model.requests[-1].messages[-1]["content"].splitlines()[0], len(tools.runs)) == ("No funds", 1)


def test_a_number_that_toml_can_hold_is_saved_plainly(serve, model, tools):
    tools.answers["lookup"] = Raw(b'{"total": 84.5}')
    model.script(*TURN)
    server = serve()
    assert "total = 84.5" in server.http.get(f"/api/v1/turns/{server.send('Go')['id']}/test").text


def test_a_triggers_turn_can_be_kept(serve, model, keep):
    model.script("Told.")
    server = serve('[triggers.t]\nevent = "e"\nagent = "helper"')
    [turn] = server.post("/api/v1/triggers", {"type": "e", "payload": {"id": 1}}, wait=True)["turns"]
    assert_passes(keep(server, turn)("Told."))
    assert model.requests[1].messages == model.requests[0].messages


def test_a_teams_turn_can_be_kept(serve_team, team, tools, keep):
    team.first["finder"] = [call("lookup", id="1")]
    server = serve_team()
    run = keep(server, server.send("Go"))
    team.first["finder"] = [call("lookup", id="1")]
    assert_passes(run())
    assert len(tools.runs) == 1


def test_expectations_can_be_written_by_hand(run, tmp_path):
    (tmp_path / "saved/turn.toml").write_text(
        'agent = "helper"\nmessage = "Go"\n[expect]\nanswer_lacks = ["sorry"]\ntools_in_order = false\n'
        'tools = [{ name = "track" }, { name = "lookup", arguments = { id = "1" } }]\n'
    )
    calls = call("lookup", id="1", extra=True), call("track", id="2")
    assert_passes(run(*calls, "Done."))
    assert '- lacks "sorry"' in report(run(*calls, "Sorry!"))


def test_junit_lists_each_file_and_a_broken_one_fails_alone(run, tmp_path):
    (tmp_path / "saved/<&>.toml").write_text('agent = "helper"\nmessage = "Go"\n[expect]\nstatsu = "ok"\n')
    assert "1 passed, 1 failed (1 with an error, and no verdict)" in report(run(*TURN, flags=["--junit", "junit.xml"]))
    suite = ElementTree.parse(tmp_path / "junit.xml").find("testsuite")
    broken, passed = suite
    assert (suite.get("tests"), suite.get("errors")) == ("2", "1")
    assert (broken.get("name"), passed.get("name"), list(passed)) == ("saved/<&>.toml", "saved/turn.toml", [])
    assert "line 4: unknown field `statsu`; did you mean `status`" in broken.find("error").text


def test_finding_no_test_is_an_error(cli):
    cli("init")
    for path, cause in [(".", "no test was found"), ("missing", "cannot read missing")]:
        result = cli("test", path)
        assert result.returncode == 1
        assert cause in result.stderr


def test_only_an_ended_turn_with_messages_can_be_kept(serve, model):
    model.script(call("refund", id="1"))
    server = serve()
    server.post_spans({"turn_id": "outside", "id": "a", "status": "ok"})
    assert "not ended" in refusal(server.http.get(f"/api/v1/turns/{server.send('Go')['id']}/test"), 409)
    assert "no model call" in refusal(server.http.get("/api/v1/turns/outside/test"), 409)
