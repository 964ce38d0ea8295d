"""A saved test fails when something broke, and says what it could not check."""

import pytest

from support import call, fail
from support.agents import Raw, fork, steps
from support.providers.ag_ui import CALL, RESULT, AgUiAgent, Run, says

TURN = (call("lookup", id="123"), "Order 123 has shipped.")


@pytest.fixture
def save(cli, model, tmp_path):
    """Saves a turn as turn.toml. Gives a function that runs it, with these replies from the model."""

    def save(server, turn):
        response = server.http.get(f"/api/v1/turns/{turn['id']}/test").raise_for_status()
        (tmp_path / "turn.toml").write_text(response.text)

        def run(*replies, flags=()):
            model.script(*replies)
            return cli("test", "--config", server.config_path, *flags, "turn.toml", env=model.env)

        return run

    return save


@pytest.fixture
def looked_up(serve, model, tools):
    tools.answers["lookup"] = "Shipped"
    model.script(*TURN)
    server = serve()
    return server, server.send("Where is it?")


def report(result, code):
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout


def notes(text):
    return [line for line in text.splitlines() if line.strip().startswith("note:")]


def test_numbers_reach_the_model_as_they_were_written(serve, model, tools, save):
    tools.answers["lookup"] = Raw(b'{"a": 84.50, "b": 129.00, "c": 1e3, "d": 0.1234567890123456789012}')
    model.script(*TURN)
    server = serve()
    report(save(server, server.send("Go"))(*TURN), 0)
    assert model.requests[3].messages[-1]["content"] == model.requests[1].messages[-1]["content"]


@pytest.mark.parametrize(("answer", "words"), [(Raw(b"Down", 500), "500"), ("Lost", "Lost")], ids=["fails", "differs"])
def test_a_broken_real_tool_fails_the_test_whatever_the_model_says(looked_up, tools, save, answer, words):
    run = save(*looked_up)
    tools.answers["lookup"] = answer
    assert words in report(run(*TURN, flags=["--real-tools"]), 1)


def test_a_tool_that_the_agent_no_longer_has_fails_the_test(looked_up, save):
    server, turn = looked_up
    run = save(server, turn)
    server.config_path.write_text(server.config.replace('["lookup", ', "["))
    assert "lookup" in report(run(*TURN), 1)


def test_a_saved_failure_passes_only_on_the_same_failure(serve, model, save):
    refused = fail(401, "Incorrect key provided.")
    model.script(refused)
    server = serve()
    run = save(server, server.send("Go"))
    report(run(refused), 0)
    assert "404" in report(run(fail(404, "No such model.")), 1)


@pytest.mark.parametrize(("answer", "code"), [("Shipped.", 0), ("Lost.", 1)], ids=["passes", "fails"])
def test_a_call_answered_from_a_recording_of_other_arguments_is_named(looked_up, save, tmp_path, answer, code):
    run = save(*looked_up)
    (tmp_path / "turn.toml").write_text(
        'agent = "helper"\nmessage = "Go"\n[expect]\nanswer_contains = ["shipped"]\n'
        '[[recorded]]\ntool = "lookup"\narguments = { id = "123" }\nresult = "Shipped"\n'
    )
    assert notes(report(run(call("lookup", id="123"), answer), code)) == []
    assert any(
        "lookup" in note and "999" in note for note in notes(report(run(call("lookup", id="999"), answer), code))
    )


def test_a_saved_fork_with_other_instructions_says_so_when_it_fails(looked_up, model, save):
    server, turn = looked_up
    model.script("Commande expédiée.")
    forked = fork(server, steps(turn, "llm")[-1], instructions="Answer in French.")
    assert any("instructions" in note for note in notes(report(save(server, forked)(*TURN), 1)))


def test_a_remote_agents_file_and_report_say_that_its_tools_really_run(start_server, tools, save, tmp_path):
    agent = AgUiAgent(tools)
    agent.script(*[Run([*CALL, RESULT, *says()])] * 2)
    server = start_server(f'agents.remote.ag_ui = "{agent.url}"')
    result = save(server, server.send("Go"))()

    text = (tmp_path / "turn.toml").read_text()
    assert "nothing real happens" not in text
    assert "really run" in text
    assert "really run" in report(result, 0) + result.stderr
