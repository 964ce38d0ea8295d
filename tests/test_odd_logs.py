"""Imported logs with repeated ids, printed values and runaway state."""

import json

import pytest

from support.traces import native, of_kind, pick


def load(server, *records):
    return server.post("/api/v1/import", "\n".join(map(json.dumps, records)).encode())


def agno_turn(server, *events):
    run = [{"event": "RunStarted"}, *events, {"event": "RunCompleted", "content": "Done."}]
    load(server, *({"run_id": "r", "session_id": "s", "created_at": 1_767_225_600, **event} for event in run))
    return server.turn("r")


def whole(server, turn, kind, *fields):
    return [pick(server.span(turn["id"], span["id"]), *fields) for span in of_kind(turn, kind)]


def tool(event, name="lookup", result=None, **arguments):
    call = {"tool_call_id": "call_0", "tool_name": name, "tool_args": arguments, "result": result}
    return {"event": f"ToolCall{event}", "tool": call}


def test_each_round_of_a_workflow_loop_is_a_step(server):
    started = {"event": "StepStarted", "step_id": "draft", "step_name": "draft"}
    endings = [("StepCompleted", "first"), ("StepCompleted", "second"), ("StepError", None)]
    rounds = [(started, {**started, "event": event, "content": said, "error": "Broke"}) for event, said in endings]
    turn = agno_turn(server, *(event for pair in rounds for event in pair))
    steps = whole(server, turn, "other", "name", "output", "error")
    assert steps[-3:] == [("draft", "first", None), ("draft", "second", None), ("draft", None, "Broke")]


def test_calls_that_share_an_id_stay_apart_even_in_parallel(server):
    starts = [tool("Started", id=1), tool("Started", id=2), tool("Started", "track", id=1)]
    ends = [tool("Completed", result="two", id=2), tool("Completed", "track", "far", id=1)]
    again = [tool("Started", id=1), tool("Completed", result="again", id=1)]
    turn = agno_turn(server, *starts, *ends, tool("Completed", result="one", id=1), *again)
    assert whole(server, turn, "tool", "name", "input", "output") == [
        ("lookup", {"id": 1}, "one"),
        ("lookup", {"id": 2}, "two"),
        ("track", {"id": 1}, "far"),
        ("lookup", {"id": 1}, "again"),
    ]


@pytest.mark.parametrize(
    ("printed", "shown"),
    [
        ("[(42,), (43,)]", [[42], [43]]),
        ("['red' 'green' 'blue']", "['red' 'green' 'blue']"),
        ("{'text': ('one '\n          'two')}", {"text": "one two"}),
    ],
    ids=["rows", "numpy", "pprint"],
)
def test_a_result_printed_by_python_keeps_its_meaning(server, printed, shown):
    turn = agno_turn(server, tool("Started"), tool("Completed", result=printed))
    assert whole(server, turn, "tool", "status", "output") == [("ok", shown)]


def test_only_agnos_own_keys_are_left_out_of_the_state(server):
    state = {"current_order": 7, "current_run_id": "r"}
    turn = agno_turn(server, {"event": "RunCompleted", "session_state": state})
    assert whole(server, turn, "state", "status", "output") == [("ok", {"current_order": 7})]


def test_patches_cannot_nest_a_state_without_end(server):
    deep = json.loads('{"x":' * 50 + "1" + "}" * 50)
    nest = [
        {"op": "add", "path": "/b", "value": deep},
        {"op": "move", "from": "/a", "path": "/b" + "/x" * 50},
        {"op": "move", "from": "/b", "path": "/a"},
    ]
    run = {"threadId": "c", "runId": "r"}
    patches = [{"op": "add", "path": "/a", "value": 1}, *nest * 2000, {"op": "add", "path": "/last", "value": True}]
    events = [
        {"type": "RUN_STARTED", **run},
        {"type": "STATE_DELTA", "delta": patches},
        {"type": "RUN_FINISHED", **run},
    ]
    turn = server.turn(load(server, *events)["turn_ids"][0])
    [(_, state)] = whole(server, turn, "state", "status", "output")
    assert state["last"] is True


def test_aixplain_failures_that_carry_only_their_error_are_separate_turns(server):
    load(server, *({"status": "FAILED", "completed": True, "error": error} for error in ("No credit", "Timed out")))
    assert {turn["error"] for turn in server.turns()} == {"No credit", "Timed out"}


def test_a_file_of_native_spans_may_hold_several_bodies_and_nan(server):
    summary = load(server, *({"spans": [native(id, "root", "tool", output={"score": float("nan")})]} for id in "ab"))
    assert pick(summary, "turns", "skipped") == (2, 0)
    assert server.span("b", "root")["output"] == {"score": None}


def test_a_key_that_the_json_library_reserves_can_be_read_back(server):
    turn = agno_turn(server, tool("Started"), tool("Completed", result="{'$serde_json::private::Number': 'abc'}"))
    assert whole(server, turn, "tool", "status", "output") == [("ok", {"_$serde_json::private::Number": "abc"})]


def test_long_conversation_ids_stay_apart(server):
    load(server, {"spans": [native(id, "root", "handler", conversation_id="x" * 300 + id) for id in "ab"]})
    ids = {turn["conversation_id"] for turn in server.turns()}
    assert [len(server.turns(conversation=id)) for id in ids] == [1, 1]
