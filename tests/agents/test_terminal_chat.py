"""`agent-steps chat`."""

import json
import os
import pty
import signal
import subprocess
from contextlib import contextmanager

import pytest

from support import Hold, call, fail, say, wait_until
from support.agents import column
from support.process import clean_env
from support.server import binary


@pytest.fixture
def chat(cli, model, tools, tmp_path):
    """Runs it with no server."""
    agent = '[agents.helper]\nmodel = "openai:gpt-4o"\ntools = ["lookup", "refund"]\n'
    (tmp_path / "agent-steps.toml").write_text(agent + tools.table("lookup") + tools.table("refund", "approve = true"))
    return lambda *args, **options: cli("chat", *args, env=model.env, **options)


@pytest.fixture
def at_terminal(chat, model, tmp_path):
    """Starts it with a terminal for input. Gives the process, a way to type, and a way to wait for output."""

    @contextmanager
    def start(*args):
        keyboard, terminal = pty.openpty()
        log, env = tmp_path / "screen", clean_env(tmp_path, model.env)
        with log.open("wb") as screen:
            command = [binary(), "chat", *args]
            process = subprocess.Popen(command, cwd=tmp_path, env=env, stdin=terminal, stdout=screen, stderr=screen)
        try:
            yield (
                process,
                lambda line: os.write(keyboard, f"{line}\n".encode()),
                lambda words: wait_until(lambda: words in log.read_text(), f"{words!r} on the screen"),
            )
        finally:
            process.kill()
            process.wait()
            os.close(keyboard)
            os.close(terminal)

    return start


def test_it_prints_steps_the_answer_and_the_total(chat, model):
    model.script(call("lookup", id="7"), "It shipped.")
    result = chat("Where is 7?")
    assert result.returncode == 0
    assert '✓ tool lookup {"id":"7"} → {"lookup":{"id":"7"}}' in result.stdout
    assert result.stdout.count("It shipped.") == 1
    assert "Total: 2 iterations" in result.stdout.splitlines()[-1]


def test_content_only_prints_the_answer_without_control_characters(chat, model):
    model.script(call("lookup", id="7"), "It \x1b[2Jshipped.")
    assert chat("--content-only", "Go").stdout == "It [2Jshipped.\n"


def test_each_line_of_input_is_a_turn_of_one_conversation_that_can_be_continued(chat, model):
    model.script("A.", "B.", "C.")
    turns = [json.loads(line) for line in chat("--json", stdin="One\n\nTwo\n").stdout.splitlines()]
    assert column(turns, "final_text") == ["A.", "B."]
    chat("--conversation", turns[0]["conversation_id"], "Three")
    assert column(model.requests[2].messages, "content") == ["One", "A.", "Two", "B.", "Three"]


def test_a_failed_turn_or_an_unknown_agent_exits_1_with_the_cause(chat, model):
    model.script(fail(401))
    for result, cause in [(chat("Go"), "OPENAI_API_KEY"), (chat("--agent", "helpr", "Go"), "did you mean `helper`")]:
        assert result.returncode == 1
        assert cause in result.stderr


def test_a_pipe_cannot_approve_a_call(chat, model, tools):
    model.script(call("refund", id="7"))
    assert "The turn is paused" in chat(stdin="Refund\ny\n").stderr
    assert tools.runs == []


def test_it_talks_through_a_running_server(serve, model, cli):
    model.script("Hello.")
    server = serve()
    assert cli("chat", "--url", server.url, "--content-only", "--user", "u1", "Hi").stdout == "Hello.\n"
    assert column(server.turns(), "user_id") == ["u1"]


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP], ids=["ctrl-c", "hang-up"])
def test_steps_show_live_and_a_signal_stops_the_turn(at_terminal, model, stop):
    model.script(call("lookup", id="7"), say("Partial answer", hold=Hold()))
    with at_terminal("Go") as (process, _, shown):
        shown("✓ tool lookup")
        shown("Partial")
        process.send_signal(stop)
        assert process.wait(20) == 1
        shown("⊘ Total")


def test_a_paused_call_is_edited_at_the_terminal(at_terminal, model, tools):
    model.script(call("refund", id="7"), "Refunded.")
    with at_terminal("Go") as (process, enter, shown):
        shown("Run refund?")
        enter('{"id": 8}')
        shown("do not fit the tool's schema")
        enter('{"id": "8"}')
        assert process.wait(20) == 0
    assert tools.runs == [("refund", {"id": "8"})]


@pytest.mark.parametrize(
    ("answer", "approves"), [("y", True), ("Yes", True), (" YES ", True), ("Yes, but later", False)]
)
def test_yes_in_any_case_approves_and_other_words_are_a_reason_to_reject(at_terminal, model, tools, answer, approves):
    model.script(call("refund", id="7"), "Done.")
    with at_terminal("Go") as (process, enter, shown):
        shown("Run refund?")
        enter(answer)
        assert process.wait(20) == 0
    assert tools.runs == ([("refund", {"id": "7"})] if approves else [])
    assert approves or answer in model.requests[1].messages[-1]["content"]


def test_the_prompt_shows_all_the_arguments(at_terminal, model):
    model.script(call("refund", id="7", note="long " * 200, amount=99999), "Refunded.")
    with at_terminal("--content-only", "Go") as (_, _, shown):
        shown('"amount": 99999')
