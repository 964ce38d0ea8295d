"""A run that a release paused goes on, and does nothing twice."""

import json

import pytest
from ag_ui.core import RunAgentInput

from support.agents import act, cancel, column, decide, details, only, refusal
from support.operating import approve
from support.releases import API_KEY, PASSWORD, extra_content, recordings, text_of
from support.traces import native, pick

# By turn: the call that waits, and the answer that follows it.
PAUSED = {
    "paused-secret": ("refund", "201", "Order 201 is refunded."),
    "paused-anthropic": ("refund", "302", "Order 302 is refunded."),
    "paused-openai": ("refund", "401", "Order 401 is refunded."),
    "paused-breakpoint": ("track", "501", "Order 501 is tracked."),
    "paused-step": ("lookup", "502", "Order 502 is checked."),
    "paused-fork": ("lookup", "504", "Orders 503 and 504 are checked."),
}


def paused_call(server, turn_id):
    (call,) = (span for span in details(server, server.turn(turn_id), "tool") if span["status"] == "paused")
    return call


def finished_steps(turn):
    finished = (span for span in turn["spans"] if span["status"] == "ok")
    return {pick(span, "id", "started_at", "ended_at", "cost_usd") for span in finished}


def decide_once_warned(server, recording, call, **choice):
    """An export has only the masked values, so the first approval of a call that holds one is answered by a warning."""
    if recording.source == "export" and "[redacted]" in str(call["input"]):
        assert "[redacted]" in refusal(act(server, call, "decision", decision="approve", **choice), 409)
    return decide(server, call, **choice)


@pytest.mark.parametrize("name", PAUSED)
def test_approving_runs_the_tool_once_and_repeats_no_model_call(server, recording, ids, peers, name):
    tool, order, answer = PAUSED[name]
    before, call = server.turn(ids[name]), paused_call(server, ids[name])
    turn = decide_once_warned(server, recording, call)

    assert pick(turn, "status", "final_text", "error_count") == ("ok", answer, 0)
    assert [(ran, arguments["id"]) for ran, arguments in peers.shop.runs] == [(tool, order)]
    assert (len(peers.model.requests), turn["llm_calls"]) == (1, before["llm_calls"] + 1)
    assert finished_steps(before) <= finished_steps(turn)
    refusal(act(server, call, "decision", decision="approve"), 409)


def test_a_secret_reaches_the_tool_and_the_model_but_stays_masked(server, recording, ids, peers):
    turn = decide_once_warned(server, recording, paused_call(server, ids["paused-secret"]))
    key, password = ("sk-[redacted]", "[redacted]") if recording.source == "export" else (API_KEY, PASSWORD)
    assert peers.shop.runs == [("refund", {"id": "201", "password": password})]
    said = [text_of(message) for message in peers.model.requests[0].messages if message["role"] == "user"]
    assert said == ["My key is sk-[redacted]", f"Refund order 201 with {key}"]

    shown = server.http.get("/api/v1/export", params={"turn": turn["id"]}).text
    assert API_KEY not in shown and PASSWORD not in shown


def test_an_edit_is_checked_against_the_schema_and_keeps_the_masked_value(server, recording, ids, peers):
    call = paused_call(server, ids["paused-secret"])
    assert "`id`" in refusal(act(server, call, "decision", decision="approve", input={**call["input"], "id": 2}), 400)
    assert decide_once_warned(server, recording, call, input={**call["input"], "id": "210"})["status"] == "ok"
    password = "[redacted]" if recording.source == "export" else PASSWORD
    assert peers.shop.runs == [("refund", {"id": "210", "password": password})]


def test_a_rejected_call_never_runs(server, ids, peers):
    turn = decide(server, paused_call(server, ids["paused-openai"]), "reject", reason="Too late")
    assert (turn["status"], peers.shop.runs) == ("ok", [])
    assert "Too late" in text_of(peers.model.requests[0].messages[-1])


def test_stopping_frees_the_conversation(server, ids, peers):
    refusal(server.http.post("/api/v1/conversations/step/messages", json={"text": "Thank you"}), 409)
    cancel(server, server.turn(ids["paused-step"]))
    server.wait_for_turn(ids["paused-step"], "cancelled")
    assert (server.send("Thank you", "step")["status"], peers.shop.runs) == ("ok", [])


def test_signed_thinking_goes_back_to_anthropic_intact(server, ids, peers):
    approve(server, ids["paused-anthropic"])
    (request,) = peers.model.requests
    *history, asked, looked, found, refunded, result = request.messages

    def thinking(text):
        return {"type": "thinking", "thinking": text, "signature": "scripted-signature"}

    assert (request.path, request.body["model"]) == ("/v1/messages", "claude-sonnet-4-5")
    assert [text_of(message) for message in history] == ["Ponder order 301", "", "", "Order 301 is pondered."]
    assert history[1]["content"][0] == thinking("A glance will do.")
    assert text_of(asked) == "Refund order 302"
    assert looked["content"] == [
        thinking("I should look first."),
        {"type": "tool_use", "id": "toolu_look", "name": "lookup", "input": {"id": "302"}},
    ]
    assert refunded["content"] == [
        thinking("It qualifies: 退款 is due.\n"),
        {"type": "text", "text": "One moment."},
        {"type": "tool_use", "id": "toolu_refund", "name": "refund", "input": {"id": "302"}},
    ]
    assert column(found["content"] + result["content"], "tool_use_id") == ["toolu_look", "toolu_refund"]


def test_extra_fields_and_a_failed_tool_go_back_to_openai_intact(server, ids, peers):
    approve(server, ids["paused-openai"])
    (request,) = peers.model.requests

    def tool_call(call_id, name, order, **extra):
        function = {"name": name, "arguments": json.dumps({"id": order})}
        return {"id": call_id, "type": "function", "function": function, **extra}

    assert [(message["role"], text_of(message)) for message in request.messages if message["role"] != "tool"] == [
        ("system", "Be brief."),
        ("user", "Find order 999"),
        ("assistant", ""),
        ("assistant", "Order 999 is unreachable."),
        ("user", "Thank you"),
        ("assistant", "You are welcome."),
        ("user", "Refund order 401"),
        ("assistant", ""),
    ]
    asked, failed = request.messages[2:4]
    assert asked["tool_calls"] == [tool_call("call_failed", "lookup", "999", **extra_content("first"))]
    assert failed["tool_call_id"] == "call_failed"
    assert text_of(failed).startswith("Error: ") and "The warehouse is offline." in text_of(failed)

    asked, beside, refunded = request.messages[-3:]
    assert asked["tool_calls"] == [
        tool_call("call_beside", "lookup", "401"),
        tool_call("call_paused", "refund", "401", **extra_content("second")),
    ]
    assert column([beside, refunded], "tool_call_id") == ["call_beside", "call_paused"]
    assert json.loads(text_of(beside)) == {"id": "401", "status": "shipped", "weight": 1.5, "note": None}


def test_a_team_goes_on_from_its_members_call(server, ids, peers):
    before = server.turn(ids["paused-team"])
    turn = approve(server, before["id"])
    assert pick(turn, "status", "final_text", "error_count") == ("ok", "From the response_generator.", 0)
    assert peers.shop.runs == [("refund", {"id": "702"})]
    assert peers.team.counts() == {"finder": 1, "inspector": 2, "orchestrator": 2, "scorer": 1, "response_generator": 1}
    assert finished_steps(before) <= finished_steps(turn)


def test_a_paused_fork_keeps_its_edited_result(server, ids, peers):
    assert approve(server, ids["paused-fork"])["forked_from"] == ids["two-lookups"]
    results = [json.loads(text_of(it)) for it in peers.model.requests[0].messages if it["role"] == "tool"]
    assert column(results, "status") == ["returned", "shipped"]


def test_a_breakpoint_is_still_set(server):
    assert server.get("/api/v1/agents")["breakpoints"] == ["track"]
    assert server.send("Track order 501", "new")["status"] == "paused"


@pytest.mark.parametrize("recording", [it for it in recordings() if it.source != "export"], ids=str)
def test_an_event_behind_a_pause_runs_after_it(server, ids, peers):
    assert approve(server, ids["paused-queue"])["final_text"] == "Order 601 is refunded."
    queued = server.wait_for_turn(ids["queued"])
    assert pick(queued, "status", "final_text") == ("ok", "Shipment 104 is announced.")
    assert peers.shop.runs == [("refund", {"id": "601"}), ("lookup", {"id": "104"})]


def test_an_ag_ui_agent_gets_the_answer_to_its_interrupt(server, ids, peers):
    call = paused_call(server, ids["paused-ag-ui"])
    assert "edited arguments" in refusal(act(server, call, "decision", decision="approve", input={"to": "Oslo"}), 400)
    turn = decide(server, call)
    assert pick(turn, "status", "final_text") == ("ok", "The letter is sent.")
    assert pick(only(server, turn, "tool"), "id", "status", "output") == (call["id"], "ok", "posted")

    ((_, body),) = peers.mailer.runs
    run = RunAgentInput.model_validate(body)
    assert [(answer.interrupt_id, answer.payload["approved"]) for answer in run.resume] == [("ask-1", True)]
    assert (run.thread_id, run.state) == ("ag-ui", {"drafts": 1})
    *said, asked = body["messages"]
    assert column(said, "content") == ["Draft a letter", "The letter is drafted.", "Send the letter"]
    assert column(asked["toolCalls"], "id") == [call["attributes"]["tool_call_id"]]


def test_an_outside_program_gets_its_decision_and_ends_its_turn(server, ids):
    turn_id = ids["paused-native"]
    path = f"/api/v1/turns/{turn_id}/spans/scrap/decision"
    server.post(path, {"decision": "approve", "input": {"bay": 8}})
    assert pick(server.get(path), "decision", "original_input", "input") == ("approve", {"bay": 7}, {"bay": 8})

    server.post_spans(native(turn_id, "scrap", "tool", 2, 3), native(turn_id, "root", "handler", 0, 4, output="Clear."))
    turn = server.turn(turn_id)
    assert pick(turn, "status", "user_message", "final_text") == ("ok", "Clear the depot", "Clear.")


def test_an_imported_pause_still_cannot_be_answered_here(server, ids):
    call = paused_call(server, ids["paused-agno"])
    assert "own program" in refusal(act(server, call, "decision", decision="approve"), 409)
    assert server.turn(ids["paused-agno"])["status"] == "paused"
