"""A limit holds when the cost is unknown, across pauses, and for a tool that answers late."""

import time

import pytest

from support import Reply, call
from support.agents import decide, steps

CALL = {"index": 0, "id": "c1", "type": "function", "function": {"name": "lookup", "arguments": '{"id": "1"}'}}
WITHOUT_USAGE = Reply(
    chunks=[{"choices": [{"index": 0, "delta": {"tool_calls": [CALL]}, "finish_reason": "tool_calls"}]}, "[DONE]"]
)


@pytest.mark.parametrize(
    ("name", "reply"), [("house-model", call("lookup", id="1")), ("gpt-4o", WITHOUT_USAGE)], ids=["price", "usage"]
)
def test_a_cost_limit_stops_at_the_first_call_whose_cost_is_unknown(serve, model, tools, name, reply):
    model.respond(lambda _: reply)
    turn = serve("max_cost_usd = 0.01", on=f"openai:{name}").send("Go")
    assert (turn["status"], len(model.requests), tools.runs) == ("error", 1, [])
    assert "[prices" in turn["error"]


def test_working_time_adds_up_across_pauses_and_restarts(serve, model, tools):
    tools.answers["refund"] = lambda _: time.sleep(0.8)  # The passing of time is what is tested.
    model.script(*(call("refund", id=str(number)) for number in range(4)), "Done.")
    server = serve("max_seconds = 2")
    turn = server.send("Go")
    while turn["status"] == "paused":
        # The time may run out just after a pause shows, and the turn then ends with no decision.
        turn = server.restart().turn(turn["id"])
        if turn["status"] == "paused":
            turn = decide(server, steps(turn, "tool")[-1])
    assert turn["status"] == "error" and "`max_seconds`" in turn["error"]
    assert len(tools.runs) <= 3


def test_the_model_is_told_that_a_tool_that_timed_out_may_have_done_its_work(serve, model, tools):
    tools.hold("pay")
    model.script(call("pay", id="1"), "I will check.")
    serve(tools.table("pay", "timeout_seconds = 1"), uses=["pay"]).send("Go")
    assert "unknown" in model.requests[1].messages[-1]["content"]
