"""A program's turn kept as a file, and `agent-steps test`."""

import json
import re

import pytest

from support import Call
from support.agents import decide, steps

from .cases import each_api_alone, on_wires, only_run
from .hosts import ASKS_ONCE, Wire
from .reading import QUESTION, asks_for, printed, the_turn

WRAPS = "print(chat().ask(message(), wrapped))"


@pytest.fixture
def saved(install, server):
    """Installs a program, and saves one turn of it."""

    def saved(code=ASKS_ONCE):
        program = install(code)
        program.save(server.send(QUESTION))
        return program

    return saved


def header(program):
    return "\n".join(re.findall("^#.*", (program.server.directory / "saved.toml").read_text(), re.M))


@each_api_alone
def test_offline_it_passes_and_calls_no_model(saved, upstream):
    assert "1 passed, 0 failed" in printed(saved().test("--offline"), 0)
    assert len(upstream.exchanges) == 2


@on_wires(Wire("chat", True), Wire("gemini", False))
def test_a_plain_tool_runs_again_as_the_file_says_and_the_model_gets_the_recorded_result(saved, upstream):
    program = saved()
    assert "lookup" in header(program)
    printed(program.test(), 0)
    assert (len(program.ran), len(upstream.requests)) == (2, 4)
    assert json.loads(upstream.requests[3].results[0]) == {"order": "123", "run": 1}


def test_with_real_tools_the_model_gets_the_new_result_and_the_change_is_reported(saved, upstream):
    report = printed(saved().test("--real-tools"), 1)
    assert re.search(r"run\W+2", upstream.requests[3].results[0])
    assert re.search(r"\+ .*run\W+2", report)


def test_a_wrapped_tool_does_not_run_unless_asked(saved):
    program = saved(WRAPS)
    assert "lookup" not in header(program)
    printed(program.test(), 0)
    printed(program.test("--offline"), 0)
    assert len(program.ran) == 1
    program.test("--real-tools")
    assert len(program.ran) == 2


def test_a_wrapped_tool_with_no_recording_fails_and_does_not_run(saved, upstream):
    program = saved(WRAPS)
    upstream.script(asks_for(Call("lookup", {"id": "9"})))
    assert '"9"' in printed(program.test(), 1)
    assert len(program.ran) == 1


def test_a_change_in_the_programs_own_code_fails_the_test(saved):
    program = saved()
    program.write('chat().ask(message(), really); print("Something else")')
    assert "Something else" in printed(program.test("--offline"), 1)


def test_offline_a_changed_prompt_fails_with_the_difference(saved, upstream):
    program = saved()
    program.write('print(chat(system="You are a pirate.").ask(message()))')
    report = printed(program.test("--offline"), 1)
    assert re.search(r"- .*help desk", report) and re.search(r"\+ .*pirate", report), report
    assert len(upstream.exchanges) == 2


def test_offline_a_changed_date_passes_with_a_note(saved):
    dated = 'print(chat(system="Today is {}.").ask(message()))'
    program = saved(dated.format("2026-03-01"))
    program.write(dated.format("2026-04-17"))
    assert re.search(r"note:.*2026-04-17", printed(program.test("--offline"), 0), re.S)


def test_offline_a_route_that_is_not_recorded_does_not_reach_the_provider(saved, upstream):
    program = saved()
    program.write('send(os.environ["OPENAI_BASE_URL"] + "/embeddings", b"{}").read()\n' + ASKS_ONCE)
    program.test("--offline")
    assert len(upstream.exchanges) == 2


def test_the_earlier_conversation_is_saved_with_the_turn(install, server):
    program = install('print(chat().ask(Path(os.environ["AGENT_STEPS_MESSAGES"]).read_text()))')
    server.send("First")
    program.save(server.send("Second"))
    printed(program.test("--offline"), 0)


@pytest.mark.parametrize("flags", [("--offline",), ("--real-tools",)], ids=" ".join)
def test_a_call_that_was_rejected_does_not_run_in_the_test(install, server, flags):
    program = install()
    program.save(decide(server, steps(server.send(QUESTION, step_mode=True), "tool")[0], "reject"))
    printed(program.test(*flags), 0)
    assert program.ran == []


@only_run
def test_a_turn_that_no_agent_made_is_tested_against_a_named_one(proxy, install, server, upstream):
    proxy.chat().ask(QUESTION)
    program = install()
    assert not re.search("^agent =", program.save(the_turn(server)).read_text(), re.M)
    assert "--agent" in printed(program.test("--offline"), 1)
    assert program.ran == []

    printed(program.test("--offline", "--agent", "program"), 0)
    assert (len(program.ran), len(upstream.exchanges)) == (1, 2)


def test_a_built_in_agent_can_be_tested_offline_too(serve, upstream, cli, env, tmp_path):
    server = serve('[agents.a]\nmodel = "openai:gpt-4o"\ntools = ["lookup"]\n[tools.lookup]\ncommand = ["cat"]')
    turn = server.send(QUESTION)
    (tmp_path / "saved.toml").write_text(server.http.get(f"/api/v1/turns/{turn['id']}/test").text)
    printed(cli("test", "--config", server.config_path, "--offline", "saved.toml", env=env), 0)
    assert len(upstream.exchanges) == 2
