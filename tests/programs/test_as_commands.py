"""Each program as a `command` agent: a turn, its forks and its saved test."""

import shlex

import pytest

from support.agents import column, fork, steps
from support.providers import Reply
from support.traces import pick

from .bench import assert_passes
from .catalog import (
    ANSWER,
    FAREWELL,
    FOLLOW_UP,
    INSTRUCTIONS,
    PROGRAMS,
    QUESTION,
    REFUND_RUNS,
    REFUND_TURN,
    STREAMED,
    UNSTREAMED,
    calls,
    lookup,
    refund,
)


@pytest.fixture
def turn(bench, stand_in, program):
    """A finished turn. After it, the tool that looks orders up gives another result."""
    stand_in.script(*REFUND_TURN)
    bench.configure(program)
    turn = bench.server.send(QUESTION)
    assert pick(turn, "status", "origin", "final_text", "llm_calls") == ("ok", "program", ANSWER, 3), turn["error"]
    assert bench.take_runs() == REFUND_RUNS
    bench.set_status("changed")
    return turn


# Each fork and each test starts the program again, so a program's two forms share these checks between them.
@pytest.mark.parametrize("program", UNSTREAMED, indirect=True)
def test_a_turn_is_forked_with_an_edited_result_and_kept_as_a_test(bench, program, turn):
    bench.model.script(Reply("The bank declined."))
    forked = fork(bench.server, steps(turn, "tool")[1], output="Declined")
    assert pick(forked, "status", "final_text") == ("ok", "The bank declined."), forked["error"]
    assert column(steps(forked, "llm"), "reused") == [True, True, None]
    assert bench.take_runs() == REFUND_RUNS

    [request] = bench.model.requests[3:]
    recorded, edited = request.all_results
    assert "shipped" in recorded and "Declined" in edited and "Refunded" not in edited
    assert request.thinking_from == ({1, 2} if program.thinks else set())
    looked_up, refunded = bench.cards(forked)
    assert "shipped" in str(looked_up["output"]) and "Declined" in str(refunded["output"])

    assert_passes_offline(bench, turn)
    bench.model.script(*REFUND_TURN)
    assert_passes(bench.run_test())
    assert len(bench.model.requests) == 7
    assert "shipped" in bench.model.requests[-1].all_results[0]


@pytest.mark.parametrize("program", STREAMED, indirect=True)
def test_a_turn_is_forked_with_other_instructions_and_model_and_kept_as_a_test(bench, program, turn):
    bench.model.script(calls(refund("123", 1)), Reply("One euro."))
    changes = {"output": "It is lost.", "instructions": "Be stingy.", "model": program.other_model}
    forked = fork(bench.server, steps(turn, "tool")[0], **changes)
    assert pick(forked, "status", "final_text") == ("ok", "One euro."), forked["error"]
    assert column(steps(forked, "llm"), "name") == [program.model, program.other_model, program.other_model]
    assert bench.take_runs() == [["lookup_order", "123"], ["refund_order", "123", 1]]

    requests = bench.model.requests[3:]
    assert [(request.model, request.system) for request in requests] == [(program.other_model, "Be stingy.")] * 2
    edited, new = requests[-1].all_results
    assert "It is lost." in edited and "Refunded 1 " in new

    assert_passes_offline(bench, turn)


def assert_passes_offline(bench, turn):
    header = bench.save_test(turn).partition("agent =")[0]
    assert "lookup_order" in header and "refund_order" in header

    asked = len(bench.model.requests)
    assert_passes(bench.run_test("--offline"))
    assert len(bench.model.requests) == asked


@pytest.mark.parametrize(
    ("program", "other_model", "api"),
    [
        ("openai-chat-stream", "anthropic:claude-sonnet-5-5", "anthropic"),
        ("openai-chained", "gemini:gemini-3.5-flash", "gemini"),
        ("vercel-openai-stream", "anthropic:claude-sonnet-5-5", "anthropic"),
        ("vercel-anthropic-stream", "openai:gpt-6.2-sol", "responses"),
        ("gemini-stream", "openai:gpt-4.1", "chat"),
    ],
    indirect=["program"],
)
def test_a_fork_goes_on_with_another_providers_model(bench, stand_in, turn, other_model, api):
    stand_in.script(calls(refund("123", 1), lookup("456")), Reply("One euro."))
    forked = fork(bench.server, steps(turn, "llm")[1], model=other_model)
    assert pick(forked, "status", "final_text", "input_tokens") == ("ok", "One euro.", 2000), forked["error"]
    assert sorted(bench.take_runs()) == [["lookup_order", "123"], ["lookup_order", "456"], ["refund_order", "123", 1]]

    assert [request.api for request in stand_in.requests[3:]] == [api, api]
    last = stand_in.requests[-1]
    assert (last.system, last.said, last.tools) == (INSTRUCTIONS, [QUESTION], stand_in.requests[0].tools)
    assert len(last.all_results) == 3 and "shipped" in last.all_results[0]


@pytest.mark.parametrize("program", ["vercel-openai"], indirect=True)
def test_a_test_fails_when_the_model_or_the_program_changes(bench, stand_in, program, turn):
    saved = bench.save_test(turn)
    stand_in.script(calls(lookup("123")), calls(refund("123", 99)), Reply(ANSWER))
    result = bench.run_test()
    assert result.returncode == 1 and '+ refund_order {"order_id":"123","amount":99}' in result.stdout

    (bench.directory / "saved.toml").write_text(saved.replace(f'message = "{QUESTION}"', 'message = "Cancel it all."'))
    result = bench.run_test("--offline")
    assert result.returncode == 1 and QUESTION in result.stdout and "Cancel it all." in result.stdout
    assert len(stand_in.requests) == 6


def test_a_second_turn_has_the_first_as_its_history_in_a_fork_and_a_test_too(bench, stand_in):
    command = shlex.join(PROGRAMS["openai-chat"].command)
    bench.configure_command(["sh", "-c", f'exec {command} --history "$AGENT_STEPS_MESSAGES"'])
    stand_in.script(Reply(ANSWER), calls(lookup("123")), Reply(FAREWELL), Reply("Oh dear."))
    bench.server.send(QUESTION)
    turn = bench.server.send(FOLLOW_UP)
    assert pick(turn, "user_message", "final_text", "llm_calls") == (FOLLOW_UP, FAREWELL, 2)

    assert fork(bench.server, steps(turn, "tool")[0], output="Lost")["final_text"] == "Oh dear."
    assert [request.said for request in stand_in.requests[1:]] == [[QUESTION, ANSWER, FOLLOW_UP]] * 3
    bench.save_test(turn)
    assert_passes(bench.run_test("--offline"))
