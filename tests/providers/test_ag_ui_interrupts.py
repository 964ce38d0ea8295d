"""An AG-UI agent's interrupt asks for an approval or for a value, as its `responseSchema` says."""

import pytest

from support.agents import act, decide, only, refusal
from support.providers import LOOKUP
from support.providers.ag_ui import CALL, RESULT, Run, interrupt, outline, says
from support.providers.desk import QUESTION, assert_answered
from support.traces import pick

APPROVAL = {"type": "object", "properties": {"approved": {"type": "boolean"}}, "required": ["approved"]}
SIZE = {"type": "string"}
ADDRESS = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}


@pytest.fixture
def ask(desk, remote):
    """Runs up to a question with this schema, and returns its paused card."""

    def run(schema):
        remote.script(Run([], interrupt(reason="input_required", message="Which?", responseSchema=schema)), Run(says()))
        turn = desk.send()
        assert turn["status"] == "paused"
        return only(desk.server, turn, "tool")

    return run


def resumed_with(remote):
    [entry] = remote.requests[1]["resume"]
    return pick(entry, "interruptId", "status", "payload")


def test_an_approval_resumes_the_run_with_the_call_in_its_messages(desk, remote):
    remote.script(Run(CALL, interrupt(reason="tool_call", toolCallId="c1", responseSchema=APPROVAL)))
    remote.script(Run([RESULT, *says()]))
    turn = decide(desk.server, only(desk.server, desk.send(), "tool"))

    assert_answered(turn)
    assert pick(only(desk.server, turn, "tool"), "status", "output") == ("ok", "Shipped")
    interrupt_id, status, payload = resumed_with(remote)
    assert (interrupt_id, status, payload["approved"]) == ("i1", "resolved", True)
    assert outline(remote.requests[1]["messages"]) == [QUESTION, ("c1", "lookup", LOOKUP.arguments)]


@pytest.mark.parametrize(("schema", "value"), [(SIZE, "Medium"), (ADDRESS, {"city": "Oslo"})], ids=["text", "object"])
def test_an_answer_is_sent_as_it_was_given(desk, remote, ask, schema, value):
    assert_answered(decide(desk.server, ask(schema), "answer", output=value))
    assert resumed_with(remote) == ("i1", "resolved", value)


@pytest.mark.parametrize("schema", [SIZE, ADDRESS], ids=["text", "object"])
def test_a_question_cannot_be_approved_and_stays_open(desk, remote, ask, schema):
    question = ask(schema)
    assert "answer" in refusal(act(desk.server, question, "decision", decision="approve"), 400)
    assert (desk.server.turn(question["turn_id"])["status"], len(remote.requests)) == ("paused", 1)


def test_an_answer_that_does_not_fit_the_schema_is_refused_and_can_be_given_again(desk, remote, ask):
    question = ask(SIZE)
    assert "schema" in refusal(act(desk.server, question, "decision", decision="answer", output=38), 400)
    assert_answered(decide(desk.server, question, "answer", output="Medium"))
    assert resumed_with(remote) == ("i1", "resolved", "Medium")


def test_a_result_that_comes_after_a_rejection_is_shown(desk, remote):
    remote.script(Run(CALL, interrupt(reason="tool_call", toolCallId="c1", responseSchema=APPROVAL)))
    remote.script(Run([RESULT, *says()]))
    turn = decide(desk.server, only(desk.server, desk.send(), "tool"), "reject")
    assert pick(only(desk.server, turn, "tool"), "status", "note", "output") == ("cancelled", "rejected", "Shipped")


def test_a_rejected_question_is_sent_as_cancelled(desk, remote, ask):
    assert_answered(decide(desk.server, ask(SIZE), "reject"))
    assert resumed_with(remote) == ("i1", "cancelled", None)
