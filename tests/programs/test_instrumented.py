"""Programs that also send OpenTelemetry spans: seen twice and counted once, or seen by their spans alone."""

import pytest

from support.agents import column, decide, fork, steps
from support.providers import Reply
from support.traces import pick

from .bench import answers, assert_passes
from .catalog import (
    ANSWER,
    CHAT,
    FAREWELL,
    FOLLOW_UP,
    PROGRAMS,
    QUESTION,
    REFUND_RUNS,
    REFUND_TURN,
    Program,
    calls,
    lookup,
    refund,
)

OPENAI = Program("programs/openai_traced.py", *CHAT)
INSTRUMENTED = PROGRAMS | {
    "openai": OPENAI,
    "openai-in-a-span": OPENAI.using("--root"),
    "openai-traceparent": OPENAI.using("--root", "--traceparent", "--stream"),
}


def traced(name, processor):
    return pytest.param(INSTRUMENTED[name].using("--trace", processor), id=f"{name}-{processor}")


def assert_counted_once(bench, turn):
    assert pick(turn, "status", "user_message", "final_text") == ("ok", QUESTION, ANSWER)
    assert pick(turn, "llm_calls", "input_tokens", "output_tokens") == (3, 3000, 150)
    assert [pick(card, "name", "status") for card in steps(turn, "tool")] == [(run[0], "ok") for run in REFUND_RUNS]
    assert turn["cost_usd"] == pytest.approx(sum(column(steps(turn, "llm"), "cost_usd")))
    assert len(steps(turn, "llm")) == 3
    assert len([span for span in turn["spans"] if not span.get("parent_id")]) == 1
    assert any(not span.get("proxied") for span in turn["spans"]), "the program's own spans are missing"


@pytest.mark.parametrize(
    "program",
    [
        traced("langgraph", "batch"),
        traced("agents", "simple"),
        traced("agents-stream", "live"),
        traced("openai", "batch"),
        traced("openai-in-a-span", "simple"),
        traced("openai-traceparent", "live"),
        traced("vercel-openai", "batch"),
        traced("vercel-anthropic-stream", "simple"),
    ],
)
def test_a_watched_turn_is_counted_once(bench, stand_in, program):
    stand_in.script(*REFUND_TURN, Reply(FAREWELL))
    assert bench.run(program, QUESTION, FOLLOW_UP) == [ANSWER, FAREWELL]
    first, second = bench.turns()
    assert_counted_once(bench, first)
    assert pick(second, "user_message", "final_text", "llm_calls", "input_tokens") == (FOLLOW_UP, FAREWELL, 1, 1000)
    assert first["conversation_id"] == second["conversation_id"]

    trace_ids = (bench.directory / "traces.txt").read_text().split()
    assert {bench.server.turn(trace_id)["id"] for trace_id in trace_ids} == {first["id"], second["id"]}


@pytest.mark.parametrize("program", [traced("langgraph", "live"), traced("vercel-openai-stream", "simple")])
def test_a_call_is_paused_and_edited_on_its_one_card(bench, stand_in, program):
    stand_in.script(calls(lookup("123")), calls(refund("123", 500)), Reply(ANSWER))
    assert bench.server.http.put("/api/v1/breakpoints/refund_order").is_success
    with bench.start(program, QUESTION) as process:
        [card] = bench.paused()
        proxys_id = card["turn_id"]
        decide(bench.server, card, input={"order_id": "123", "amount": 20})
        assert answers(process) == [ANSWER]
    [turn] = bench.turns()
    assert_counted_once(bench, turn)
    assert (bench.server.turn(proxys_id)["id"], bench.take_runs()) == (turn["id"], REFUND_RUNS)


@pytest.mark.parametrize(
    "program",
    [traced("agents", "batch"), traced("openai-traceparent", "live"), traced("vercel-openai-stream", "simple")],
)
def test_a_commands_turn_and_its_fork_are_each_counted_once(bench, stand_in, program):
    stand_in.script(*REFUND_TURN, Reply("The bank declined."))
    bench.configure(program)
    turn = bench.server.send(QUESTION)
    assert_counted_once(bench, turn)

    # The replayed replies repeat the first turn's ids, which must not draw the fork's spans into it.
    forked = fork(bench.server, steps(turn, "tool")[1], output="Declined")
    assert pick(forked, "status", "final_text", "input_tokens") == ("ok", "The bank declined.", 1000), forked["error"]
    assert column(steps(forked, "tool"), "name") == ["lookup_order", "refund_order"]
    assert column(bench.turns(), "id") == [turn["id"], forked["id"]]
    assert bench.server.turn(turn["id"])["spans"] == turn["spans"]


@pytest.mark.parametrize(
    "program",
    [
        traced("langgraph", "batch"),
        traced("agents", "batch"),
        traced("openai-in-a-span", "batch"),
        traced("vercel-openai", "batch"),
    ],
)
def test_a_trace_alone_is_forked_and_kept_as_a_test(bench, stand_in, program):
    stand_in.script(*REFUND_TURN)
    bench.run_alone(program, QUESTION)
    [turn] = bench.turns()
    assert bench.take_runs() == REFUND_RUNS

    stand_in.script(calls(refund("123", 20)), calls(refund("123", 1)), Reply("One more euro."))
    forked = fork(bench.server, steps(turn, "llm")[1], instructions="Be generous.")
    assert pick(forked, "status", "origin") == ("paused", "built_in"), forked["error"]
    forked = decide(bench.server, steps(forked, "tool")[-1], "answer", output="Paid.")
    assert (forked["status"], forked["final_text"], bench.take_runs()) == ("ok", "One more euro.", [])
    last = stand_in.requests[-1]
    assert (len(stand_in.requests), last.system, last.said) == (6, "Be generous.", [QUESTION])
    assert (last.model, last.tools) == (program.model, stand_in.requests[0].tools)
    looked_up, recorded, typed = last.all_results
    assert "shipped" in looked_up and "Refunded 20" in recorded and "Paid." in typed

    bench.save_test(turn)
    bench.configure(program)
    bench.set_status("changed")
    stand_in.script(*REFUND_TURN)
    assert_passes(bench.run_test("--agent", "shop"))
    assert "shipped" in stand_in.requests[-1].all_results[0]
    assert_passes(bench.run_test("--agent", "shop", "--offline"))
    assert len(stand_in.requests) == 9
