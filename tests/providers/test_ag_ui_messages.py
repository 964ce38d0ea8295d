"""What an AG-UI agent says is read in each form that it may take, and goes back whole under the agent's own ids."""

from support.agents import column, only
from support.providers import ANSWER, LOOKUP
from support.providers.ag_ui import CALL, RESULT, Run, outline, says, snapshot
from support.providers.desk import QUESTION, assert_answered


def test_every_message_keeps_its_id_from_run_to_run(desk, remote):
    """LangGraph adds each message whose id is new to its thread, so a changed id doubles the message."""
    for number, text in enumerate(["Hello", "Thanks", "Bye"], 1):
        remote.script(Run(says(f"Answer {number}", f"own-{number}")))
        assert_answered(desk.send(text), f"Answer {number}")

    assert outline(remote.requests[2]["messages"]) == ["Hello", "Answer 1", "Thanks", "Answer 2", "Bye"]
    first, second, third = (column(request["messages"], "id") for request in remote.requests)
    assert third[1::2] == ["own-1", "own-2"]
    assert (third[:1], third[:3], len(set(third))) == (first, second, 5)


def test_calls_and_results_go_back_with_the_history(desk, remote):
    remote.script(Run([*CALL, RESULT, *says()]), Run(says(message_id="m3")))
    assert_answered(desk.send())
    assert_answered(desk.send("Thanks"))

    messages = remote.requests[1]["messages"]
    assert outline(messages) == [QUESTION, ("c1", "lookup", LOOKUP.arguments), ("c1", "Shipped"), ANSWER, "Thanks"]
    assert column(messages[1:-1], "id") == ["m1", "t1", "m2"]


def test_an_answer_may_come_in_a_snapshot_alone(desk, remote):
    def run(request):
        number = len(remote.requests)
        return Run([snapshot(request, {"id": f"own-{number}", "role": "assistant", "content": f"Answer {number}"})])

    remote.script(run, run)
    assert_answered(desk.send(), "Answer 1")
    assert_answered(desk.send("Thanks"), "Answer 2")


def test_a_tools_error_in_a_snapshot_fails_its_card(desk, remote):
    call = {"id": "c1", "type": "function", "function": {"name": "lookup", "arguments": LOOKUP.json}}
    asked = {"id": "m1", "role": "assistant", "toolCalls": [call]}
    failed = {"id": "t1", "role": "tool", "toolCallId": "c1", "content": "", "error": "No such order"}
    remote.script(lambda request: Run([*CALL, snapshot(request, asked, failed), *says()]))

    tool = only(desk.server, desk.send(), "tool")
    assert tool["status"] == "error" and "No such order" in tool["error"]


def test_a_call_that_is_left_pending_is_not_shown_as_done(desk, remote):
    remote.script(Run(CALL, {"outcome": {"type": "success", "pendingToolCallIds": ["c1"]}}))
    assert only(desk.server, desk.send(), "tool")["status"] not in ("ok", "running")
