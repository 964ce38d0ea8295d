"""Each program under `agent-steps run`, and what can be done with the turn that this leaves."""

import pytest

from support.agents import act, column, decide, details, fork, only, steps
from support.providers import KEYS, THOUGHT, Reply
from support.traces import pick

from .bench import assert_passes
from .catalog import (
    ANSWER,
    FAREWELL,
    FOLLOW_UP,
    INSTRUCTIONS,
    ONE_FOR_EACH_API,
    PROGRAMS,
    QUESTION,
    REFUND_RUNS,
    REFUND_TURN,
    calls,
    lookup,
    refund,
)


def test_a_conversation_is_shown_and_forks_as_a_trace(bench, stand_in, program):
    stand_in.script(*REFUND_TURN, Reply(FAREWELL))
    assert bench.run(program, QUESTION, FOLLOW_UP) == [ANSWER, FAREWELL]
    assert bench.take_runs() == REFUND_RUNS
    assert {request.key for request in stand_in.requests} <= set(KEYS.values())

    first, second = bench.turns()
    assert pick(first, "status", "origin", "user_message", "final_text") == ("ok", "live", QUESTION, ANSWER)
    assert pick(second, "status", "user_message", "final_text", "llm_calls") == ("ok", FOLLOW_UP, FAREWELL, 1)
    assert first["conversation_id"] == second["conversation_id"] is not None
    assert steps(second, "tool") == []
    assert_steps(bench, program, first)
    assert_usage(program, first)
    assert_forks_as_a_trace(bench, program, first)


def assert_steps(bench, program, turn):
    assert column(steps(turn, "llm"), "name") == [program.model] * 3
    thoughts = column(details(bench.server, turn, "reasoning"), "output")
    assert thoughts == [THOUGHT for request in bench.model.requests[:3] if request.shows_thinking]
    assert only(bench.server, turn, "message")["output"] == ANSWER
    looked_up, refunded = bench.cards(turn)
    assert pick(looked_up, "name", "status", "input") == ("lookup_order", "ok", {"order_id": "123"})
    assert pick(refunded, "name", "status", "input") == ("refund_order", "ok", {"order_id": "123", "amount": 20})
    assert "shipped" in str(looked_up["output"]) and "Refunded 20 €" in str(refunded["output"])


def assert_usage(program, turn):
    if program == PROGRAMS["langgraph-stream"]:
        # LangChain does not ask for a stream's usage once a base URL is set.
        assert ["usage" in warning or "tokens" in warning for warning in turn["warnings"]] == [True]
        assert turn["cost_usd"] is None
    else:
        assert pick(turn, "llm_calls", "input_tokens", "output_tokens") == (3, 3000, 150)
        assert turn["cost_usd"] > 0 and not turn.get("warnings")


def assert_forks_as_a_trace(bench, program, turn):
    """The model repeats a recorded call, which gets its result, and then makes a new one, which waits for a person."""
    model, asked = bench.model, len(bench.model.requests)
    model.script(calls(refund("123", 20)), calls(lookup("456")), Reply("Both are lost."))
    forked = fork(bench.server, steps(turn, "tool")[0], output="It is lost.")
    assert pick(forked, "status", "origin", "forked_from") == ("paused", "built_in", turn["id"]), forked["error"]

    waiting = bench.cards(forked)[-1]
    assert (waiting["input"], waiting["pause"]["output"]) == ({"order_id": "456"}, "required")
    assert act(bench.server, waiting, "decision", decision="approve").status_code == 400
    forked = decide(bench.server, waiting, "answer", output="That one too.")
    assert pick(forked, "status", "final_text", "input_tokens") == ("ok", "Both are lost.", 3000)

    last = model.requests[-1]
    assert (len(model.requests) - asked, bench.take_runs()) == (3, [])
    assert (last.model, last.system, last.said) == (program.model, INSTRUCTIONS, [QUESTION])
    assert last.tools == model.requests[0].tools
    edited, recorded, typed = last.all_results
    assert "It is lost." in edited and "Refunded 20" in recorded and "That one too." in typed


@pytest.mark.parametrize("program", ONE_FOR_EACH_API, indirect=True)
def test_a_watched_turn_is_a_test_of_the_agent_that_is_named(bench, stand_in, program):
    stand_in.script(*REFUND_TURN)
    bench.run(program, QUESTION)
    [turn] = bench.turns()
    assert "\nagent =" not in "\n" + bench.save_test(turn)
    bench.configure(program)

    unnamed = bench.run_test("--offline")
    assert unnamed.returncode != 0 and "--agent" in unnamed.stdout + unnamed.stderr
    assert bench.take_runs() == REFUND_RUNS
    assert_passes(bench.run_test("--offline", "--agent", "shop"))
    assert (len(stand_in.requests), bench.take_runs()) == (3, REFUND_RUNS)
