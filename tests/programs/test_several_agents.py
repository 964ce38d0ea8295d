"""Guardrails, a handoff and an agent as a tool, in the OpenAI Agents SDK."""

import pytest

from support import Call, wait_until
from support.agents import column, fork, only, steps
from support.providers import Reply
from support.traces import pick

from .bench import assert_passes
from .catalog import ANSWER, INSTRUCTIONS, PROGRAMS, QUESTION, calls, lookup, refund

BILLING = "You handle refunds."
ASK_BILLING = Call("ask_billing", {"input": "Pay back 20 for order 123."})
DELEGATED_TURN = (calls(ASK_BILLING), calls(refund("123", 20)), Reply("Paid."), Reply(ANSWER))
HANDED_OFF_TURN = (calls(Call("transfer_to_billing")), calls(refund("123", 20)), Reply(ANSWER))


@pytest.fixture
def guarded(stand_in, monkeypatch):
    """The input guardrail's call and the agent's first start together, and either may arrive first.

    A real model is too slow to answer one before the other arrives. If this one did, the guardrail could start while
    the agent's tool is open, and pass for that tool's sub-agent.
    """
    answer = stand_in.answer

    def answer_once_the_guardrail_has_asked(target, headers, body):
        if body.get("tools"):
            wait_until(lambda: stand_in.requests, "the guardrail's call")
        return answer(target, headers, body)

    def reply(request):
        if not request.tools:
            return Reply("Yes.")
        return Reply(ANSWER) if request.results else calls(lookup("123"))

    monkeypatch.setattr(stand_in, "answer", answer_once_the_guardrail_has_asked)
    stand_in.respond(reply)


def ancestors(turn, span):
    spans = {span["id"]: span for span in turn["spans"]}
    while span := spans.get(span.get("parent_id")):
        yield span


def members(turn):
    return [span for span in steps(turn, "agent") if span.get("role") == "member"]


@pytest.mark.parametrize("program", ["agents", "agents-stream"], indirect=True)
def test_guardrails_belong_to_the_turn_and_give_neither_its_message_nor_its_answer(bench, guarded, program):
    assert bench.run(program.using("--guardrails"), QUESTION) == [ANSWER]
    [turn] = bench.turns()
    assert pick(turn, "status", "user_message", "final_text") == ("ok", QUESTION, ANSWER)
    assert pick(turn, "llm_calls", "input_tokens") == (4, 4000)
    assert column(members(turn), "parent_id") == column(steps(turn, "handler"), "id") * 2


@pytest.mark.parametrize("program", ["agents-stream"], indirect=True)
def test_a_handoff_stays_in_its_turn(bench, stand_in, program):
    stand_in.script(*HANDED_OFF_TURN)
    assert bench.run(program.using("--handoff"), QUESTION) == [ANSWER]
    assert [request.system for request in stand_in.requests] == [INSTRUCTIONS, BILLING, BILLING]
    [turn] = bench.turns()
    assert pick(turn, "status", "user_message", "final_text", "llm_calls") == ("ok", QUESTION, ANSWER, 3)
    cards = [pick(card, "name", "status") for card in steps(turn, "tool")]
    assert cards == [("transfer_to_billing", "ok"), ("refund_order", "ok")]

    stand_in.script(Reply("The bank declined."))
    assert fork(bench.server, steps(turn, "tool")[1], output="Declined")["final_text"] == "The bank declined."
    assert (stand_in.requests[-1].system, list(stand_in.requests[-1].tools)) == (BILLING, ["refund_order"])


@pytest.mark.parametrize("program", ["agents-stream"], indirect=True)
def test_an_agent_that_is_a_tool_nests_under_its_call(bench, stand_in, program):
    stand_in.script(*DELEGATED_TURN)
    assert bench.run(program.using("--agent-as-tool"), QUESTION) == [ANSWER]
    [turn] = bench.turns()
    assert pick(turn, "status", "user_message", "final_text") == ("ok", QUESTION, ANSWER)
    assert pick(turn, "llm_calls", "input_tokens") == (4, 4000)
    asked, [member] = only(bench.server, turn, "tool", "ask_billing"), members(turn)
    assert (asked["output"], member["parent_id"], member["status"]) == ("Paid.", asked["id"], "ok")
    assert member in ancestors(turn, *steps(turn, "tool", "refund_order"))


def test_other_instructions_leave_the_guardrails_alone(bench, stand_in, guarded):
    bench.configure(PROGRAMS["agents"].using("--guardrails"))
    turn = bench.server.send(QUESTION)
    forked = fork(bench.server, steps(turn, "tool")[0], instructions="Be stingy.")
    assert pick(forked, "status", "final_text") == ("ok", ANSWER), forked["error"]
    assert [request.system for request in stand_in.requests[4:]] == ["Be stingy.", "Say whether this answer is polite."]

    bench.save_test(turn)
    assert_passes(bench.run_test("--offline"))


def test_a_fork_goes_on_from_inside_an_agent_that_is_a_tool(bench, stand_in):
    stand_in.script(*DELEGATED_TURN, Reply("Not paid."), Reply("The bank declined."))
    bench.configure(PROGRAMS["agents"].using("--agent-as-tool"))
    turn = bench.server.send(QUESTION)
    forked = fork(bench.server, *steps(turn, "tool", "refund_order"), output="Declined", instructions="Be stingy.")
    assert pick(forked, "status", "final_text") == ("ok", "The bank declined."), forked["error"]
    told = [(request.system, request.results) for request in stand_in.requests[4:]]
    assert told == [("Be stingy.", ["Declined"]), (INSTRUCTIONS, ["Not paid."])]

    bench.save_test(turn)
    assert_passes(bench.run_test("--offline"))


def test_instructions_from_before_a_handoff_do_not_follow_it(bench, stand_in):
    stand_in.script(*HANDED_OFF_TURN, *HANDED_OFF_TURN)
    bench.configure(PROGRAMS["agents"].using("--handoff"))
    turn = bench.server.send(QUESTION)
    forked = fork(bench.server, steps(turn, "llm")[0], instructions="Be stingy.")
    assert pick(forked, "status", "final_text") == ("ok", ANSWER), forked["error"]
    assert [request.system for request in stand_in.requests[3:]] == ["Be stingy.", BILLING, BILLING]
