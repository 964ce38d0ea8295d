"""Every decision on a held call, with a model that refuses any request that its API would."""

import pytest

from support.agents import cancel, column, decide, fork, steps
from support.providers import Reply
from support.traces import pick

from .bench import TIMEOUT, answers, assert_passes
from .catalog import ANSWER, FAREWELL, FOLLOW_UP, ONE_FOR_EACH_API, QUESTION, calls, lookup, refund

APPROVE = {"decision": "approve"}


def edit(order, amount):
    return {"decision": "approve", "input": {"order_id": order, "amount": amount}}


def reject(reason):
    return {"decision": "reject", "reason": reason}


def answer(output):
    return {"decision": "answer", "output": output}


# Each reply of the model, and the decisions on its calls.
ROUNDS = [
    (calls(lookup("1")), [APPROVE]),
    (calls(refund("2", 500)), [edit("2", 5)]),
    (Reply("One moment.", [refund("3", 500)]), [reject("Too much")]),
    (calls(lookup("4")), [answer({"status": "lost"})]),
    (calls(refund("5", 500), lookup("6")), [reject("Not that one"), APPROVE]),
    (calls(refund("7", 500), lookup("8")), [edit("7", 7), answer("At the depot")]),
    (calls(refund("9", 500)), [reject("Enough")]),
]
RUNS = [["lookup_order", "1"], ["refund_order", "2", 5], ["lookup_order", "6"], ["refund_order", "7", 7]]
TOLD = ["shipped", "Refunded 5", "Too much", "lost", "Not that one", "shipped", "Refunded 7", "At the depot", "Enough"]


def script_rounds(stand_in):
    stand_in.script(*(reply for reply, _ in ROUNDS), Reply(ANSWER))


def decide_rounds(bench):
    for reply, decisions in ROUNDS:
        cards = bench.paused(len(decisions))
        assert column(cards, "name") == [call.name for call in reply.calls]
        for card, decision in zip(cards, decisions, strict=True):
            bench.server.post(f"/api/v1/turns/{card['turn_id']}/spans/{card['id']}/decision", decision)


def assert_told(request, expected):
    """Parallel calls have ids, or names, by which their results may come in either order."""
    results = list(request.all_results)
    assert len(results) == len(expected), results
    for words in expected:
        found = [result for result in results if words in result]
        assert found, f"the model was not told {words!r}: {request.all_results}"
        results.remove(found[0])


def test_calls_are_approved_edited_rejected_and_answered(bench, stand_in, program):
    script_rounds(stand_in)
    stand_in.script(Reply(FAREWELL))
    with bench.start(program, QUESTION, FOLLOW_UP, step=True) as process:
        decide_rounds(bench)
        *_, first_answer, second_answer = answers(process)
    assert (first_answer, second_answer) == (ANSWER, FAREWELL)
    assert bench.take_runs() == RUNS

    *_, last, follow_up = stand_in.requests
    assert len(stand_in.requests) == 9
    assert_told(last, TOLD)
    assert_told(follow_up, TOLD)
    assert follow_up.said == [QUESTION, "One moment.", ANSWER, FOLLOW_UP]
    if program.thinks:
        assert last.thinking_from == set(range(1, 8))

    first, second = bench.turns()
    assert pick(first, "status", "final_text", "llm_calls") == ("ok", ANSWER, 8)
    assert pick(second, "status", "final_text", "conversation_id") == ("ok", FAREWELL, first["conversation_id"])
    cards = bench.cards(first)
    assert [card["input"]["order_id"] for card in cards] == list("123456789")
    unfinished = [(card["input"]["order_id"], card["status"]) for card in cards if card["status"] != "ok"]
    assert unfinished == [("3", "cancelled"), ("5", "cancelled"), ("9", "cancelled")]
    assert (cards[1]["input"]["amount"], cards[3]["output"]) == (5, {"status": "lost"})


@pytest.mark.parametrize("program", [*ONE_FOR_EACH_API, "openai-chained-stream"], indirect=True)
def test_a_fork_and_a_test_make_the_recorded_decisions_again(bench, stand_in, program):
    script_rounds(stand_in)
    bench.configure(program)
    started = bench.server.send(QUESTION, wait=False, step_mode=True)
    decide_rounds(bench)
    turn = bench.server.wait_for_turn(started["id"], timeout=TIMEOUT)
    assert (turn["status"], bench.take_runs()) == ("ok", RUNS)

    stand_in.script(Reply("Forked."))
    forked = fork(bench.server, steps(turn, "llm")[-1])
    assert pick(forked, "status", "final_text") == ("ok", "Forked."), forked["error"]
    assert (len(stand_in.requests), bench.take_runs()) == (9, RUNS)
    assert_told(stand_in.requests[-1], TOLD)

    bench.save_test(turn)
    assert_passes(bench.run_test("--offline"))
    assert (len(stand_in.requests), bench.take_runs()) == (9, RUNS)


@pytest.mark.parametrize(
    "program",
    ["openai-chat", "openai-chat-stream", "openai-responses-stream", "vercel-anthropic", "gemini-stream"],
    indirect=True,
)
def test_stopping_a_held_turn_fails_the_program_and_runs_no_tool(bench, stand_in, program):
    stand_in.script(calls(refund("1", 500)))
    with bench.start(program, QUESTION, step=True) as process:
        bench.paused()
        cancel(bench.server, bench.turns()[0])
        output, errors = process.communicate(timeout=TIMEOUT)
    assert process.returncode != 0, output + errors
    assert (column(bench.turns(), "status"), len(stand_in.requests), bench.take_runs()) == (["cancelled"], 1, [])


@pytest.mark.parametrize("program", ["agents-stream"], indirect=True)
def test_a_breakpoint_holds_only_its_tool(bench, stand_in, program):
    stand_in.script(calls(lookup("1")), calls(lookup("2"), refund("2", 500)), Reply(ANSWER))
    assert bench.server.http.put("/api/v1/breakpoints/refund_order").is_success
    with bench.start(program, QUESTION) as process:
        [card] = bench.paused()
        assert (card["name"], bench.take_runs()) == ("refund_order", [["lookup_order", "1"]])
        decide(bench.server, card, "reject", reason="Too much")
        assert answers(process) == [ANSWER]
    assert bench.take_runs() == [["lookup_order", "2"]]
    assert_told(stand_in.requests[-1], ["shipped", "shipped", "Too much"])
