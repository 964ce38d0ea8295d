"""Chatting with a real Agno server, over its own protocol and over AG-UI."""

import json
from contextlib import closing

import httpx
import pytest
from ag_ui.core import RunAgentInput

from support import wait_until
from support.agent_os import AgentOS
from support.agents import Raw, ToolServer, decide
from support.process import free_port
from support.traces import detail, of_kind, pick

ORDER, FOUND = "Help me with order #123", "I found order #123. It was shipped yesterday."
AGENTS = ["agno", "ag_ui"]
EVERYONE = [*AGENTS, "agno_team", "ag_ui_team"]


@pytest.fixture
def server(start_server, agent_os):
    return start_server(f"""
        agents.agno.agno = "{agent_os.agent_url}"
        agents.agno_team.agno = "{agent_os.team_url}"
        agents.respelt_team.agno = "{agent_os.team_url.replace("/teams/", "/t%65ams/")}"
        agents.ag_ui.ag_ui = "{agent_os.ag_ui_url}"
        agents.ag_ui_team.ag_ui = "{agent_os.team_ag_ui_url}"
        agents.missing.agno = "{agent_os.url}/agents/nobody"
        agents.down.agno = "http://127.0.0.1:{free_port()}/agents/support"
    """)


@pytest.fixture
def conversation(request):
    """The Agno server is shared, and keeps its sessions."""
    return request.node.name


def pause(server, agent, conversation):
    """Returns the path that decides on the paused refund."""
    turn = server.send("Refund order #123", conversation, agent=agent)
    (call,) = (span for span in of_kind(turn, "tool") if span["name"] == "refund_order")
    assert (turn["status"], call["status"]) == ("paused", "paused")
    assert server.span(turn["id"], call["id"])["input"] == {"order_id": "123"}
    return f"/api/v1/turns/{turn['id']}/spans/{call['id']}/decision"


def refund(server, turn):
    (call,) = (span for span in of_kind(turn, "tool") if span["name"] == "refund_order")
    return server.span(turn["id"], call["id"])


@pytest.mark.parametrize("agent", AGENTS)
def test_a_turn_streams_its_steps_and_its_answer(server, agent, conversation):
    events = server.events(conversation=conversation)
    turn = server.send(ORDER, conversation, agent=agent)
    assert pick(turn, "status", "user_message", "final_text") == ("ok", ORDER, FOUND)
    assert pick(turn, "llm_calls", "iterations", "input_tokens", "output_tokens") == (2, 2, 250, 32)
    tool = detail(server, turn, "tool")
    assert pick(tool, "name", "input") == ("lookup_order", {"order_id": "123"}) and "shipped" in str(tool["output"])

    seen = events.until(lambda event: event.name == "turn" and event.data["status"] == "ok")
    assert any(event.name == "span" and pick(event.data, "kind", "status") == ("llm", "running") for event in seen)
    assert any(event.name == "delta" and event.data["text"] for event in seen)


def test_a_team_shows_its_members_work_under_the_member(server, conversation):
    turn = server.send(ORDER, conversation, agent="agno_team")
    assert pick(turn, "final_text", "input_tokens", "output_tokens") == (f"Support says: {FOUND}", 950, 77)
    (member,) = (span for span in of_kind(turn, "agent") if span["name"] == "support")
    assert server.span(turn["id"], member["id"])["task"] == ORDER
    assert {part["name"]: part["input_tokens"] for part in turn["stats"]["by_agent"]}["support"] == 250


def test_a_team_answers_over_ag_ui(server, conversation):
    turn = server.send(ORDER, conversation, agent="ag_ui_team")
    assert turn["status"] == "ok" and turn["final_text"].endswith(f"Support says: {FOUND}")
    assert "lookup_order" in [span["name"] for span in of_kind(turn, "tool")]


@pytest.mark.parametrize("agent", AGENTS)
def test_state_carries_from_turn_to_turn(server, agent, conversation):
    server.send("Watch order #1", conversation, agent=agent)
    state = detail(server, server.send("Watch order #2", conversation), "state")
    assert pick(state, "input", "output") == ({"watched": ["1"]}, {"watched": ["1", "2"]})


@pytest.mark.parametrize("agent", AGENTS)
def test_a_failed_tool_leaves_the_turn_ok_and_a_failed_model_does_not(server, agent, conversation):
    turn = server.send("Help me with order #999", conversation, agent=agent)
    assert pick(turn, "status", "error_count") == ("ok", 1)
    assert "unavailable" in detail(server, turn, "tool")["error"]
    turn = server.send("Please fail", conversation)
    assert turn["status"] == "error" and "overloaded" in turn["error"]


@pytest.mark.parametrize("agent", EVERYONE)
def test_stop_ends_every_span_and_frees_the_conversation(server, agent, conversation):
    events = server.events(conversation=conversation)
    turn = server.send("Be slow", conversation, agent=agent, wait=False)
    events.until(lambda event: event.name == "delta")
    server.post(f"/api/v1/turns/{turn['id']}/cancel")
    turn = server.wait_for_turn(turn["id"])
    assert turn["status"] == "cancelled" and all(span["ended_at"] for span in turn["spans"])
    assert server.send("Hello", conversation)["status"] == "ok"


def test_stop_cancels_the_run_on_the_agno_server_too(server, agent_os):
    events = server.events(conversation="stopped")
    turn = server.send("Be slow", "stopped", agent="agno", wait=False)
    events.until(lambda event: event.name == "delta")
    server.post(f"/api/v1/turns/{turn['id']}/cancel")
    with httpx.Client(trust_env=False) as client:
        wait_until(lambda: '"CANCELLED"' in client.get(f"{agent_os.url}/sessions/stopped/runs").text)


@pytest.mark.parametrize("restart", [False, True], ids=["live", "after-restart"])
@pytest.mark.parametrize("agent", ["agno", "agno_team", "ag_ui"])
def test_approving_a_confirmation_runs_the_tool(server, agent, conversation, restart):
    decision = pause(server, agent, conversation)
    if restart:
        server.restart(kill=True)
    turn = server.post(decision, {"decision": "approve"}, wait=True)
    assert turn["error"] is None and turn["final_text"].endswith("Order #123 was refunded.")
    assert pick(refund(server, turn), "status", "output") == ("ok", "Refunded order 123")
    assert server.http.post(decision, json={"decision": "approve"}).status_code == 409


@pytest.mark.parametrize("agent", ["agno", "agno_team", "ag_ui"])
def test_rejecting_a_confirmation_does_not_run_the_tool(server, agent, conversation):
    turn = server.post(pause(server, agent, conversation), {"decision": "reject", "reason": "Too late"}, wait=True)
    assert turn["error"] is None and turn["final_text"].endswith("I did not refund order #123.")
    call = refund(server, turn)
    assert (call["status"], call["decision"]["reason"]) == ("cancelled", "Too late")


def test_edited_arguments_reach_the_tool_and_the_audit_log_has_both(server, conversation):
    choice = {"decision": "approve", "input": {"order_id": "456"}}
    turn = server.post(pause(server, "agno", conversation), choice, wait=True)
    assert pick(refund(server, turn), "input", "output") == ({"order_id": "456"}, "Refunded order 456")
    events = server.get(f"/api/v1/turns/{turn['id']}/audit")["events"]
    decided = [pick(event["data"], "original_input", "input") for event in events if event["event"] == "decided"]
    assert decided == [({"order_id": "123"}, {"order_id": "456"})]


@pytest.mark.parametrize("agent", ["ag_ui", "agno_team", "respelt_team"])
def test_an_edit_that_cannot_reach_the_tool_is_refused_and_the_call_stays_paused(server, agent, conversation):
    decision = pause(server, agent, conversation)
    response = server.http.post(decision, json={"decision": "approve", "input": {"order_id": "456"}})
    assert response.status_code == 400 and "edited arguments" in response.json()["error"]
    assert server.turns()[0]["status"] == "paused"


def test_an_agent_that_is_missing_or_down_says_so(server):
    assert "404" in server.send("Hi", "c1", agent="missing")["error"]
    assert "Cannot reach" in server.send("Hi", "c2", agent="down")["error"]


def test_step_mode_is_refused_rather_than_let_the_agents_tools_run_unasked(server):
    message = {"text": ORDER, "agent": "agno", "step_mode": True}
    response = server.http.post("/api/v1/conversations/stepped/messages", json=message)
    assert response.status_code == 400 and "step" in response.json()["error"].lower()


def test_stopping_a_paused_run_frees_the_conversation(server, conversation):
    turn = server.post(pause(server, "agno", conversation).partition("/spans/")[0] + "/cancel")
    assert refund(server, server.wait_for_turn(turn["id"], "cancelled"))["status"] == "cancelled"
    assert server.send("Hello", conversation)["status"] == "ok"


def test_a_keyed_server_gets_its_header_and_its_death_fails_the_turn(start_server, tmp_path):
    env = {"OS_SECURITY_KEY": "k" * 20}
    with closing(AgentOS(tmp_path, env)) as agent_os:
        header = 'headers = { Authorization = "Bearer ${OS_SECURITY_KEY}" }'
        server = start_server(f'[agents.keyed]\nagno = "{agent_os.agent_url}"\n{header}', env=env)
        events = server.events()
        turn = server.send("Be slow", wait=False)
        events.until(lambda event: event.name == "delta")
    turn = server.wait_for_turn(turn["id"])
    assert pick(turn, "status", "error") == ("error", "The agent's stream ended before its run did.")
    assert all(span["ended_at"] for span in turn["spans"])


def test_a_remote_turn_with_no_messages_cannot_be_forked(server, conversation):
    turn = server.send(ORDER, conversation, agent="agno")
    path = f"/api/v1/turns/{turn['id']}/spans/{of_kind(turn, 'tool')[0]['id']}/fork"
    response = server.http.post(path, json={"output": "lost"})
    assert response.status_code == 409 and "no model call with its messages" in response.json()["error"]


@pytest.mark.parametrize("agent", EVERYONE)
def test_a_saved_test_drives_the_agent_and_fails_when_its_expectation_does(server, cli, tmp_path, agent, conversation):
    turn = server.send(ORDER, conversation, agent=agent)
    saved, path = server.http.get(f"/api/v1/turns/{turn['id']}/test").text, tmp_path / "order.toml"
    path.write_text(saved)
    result = cli("test", "--config", server.config_path, path)
    assert result.returncode == 0, result.stdout + result.stderr
    path.write_text(saved.replace("lookup_order", "track_parcel"))
    result = cli("test", "--config", server.config_path, path)
    assert result.returncode == 1 and "track_parcel" in result.stdout and "lookup_order" in result.stdout


def test_an_ag_ui_interrupt_pauses_the_turn_and_its_decision_resumes_the_run(start_server):
    def run(request):
        ids = {"threadId": request["threadId"], "runId": request["runId"]}
        events = [{"type": "RUN_STARTED", **ids}]
        if "resume" in request:
            events += [
                {"type": "TEXT_MESSAGE_CHUNK", "messageId": "m", "delta": "Sent."},
                {"type": "RUN_FINISHED", **ids},
            ]
        else:
            interrupts = [{"id": "ask-1", "reason": "confirmation", "message": "Send it?"}]
            events += [{"type": "RUN_FINISHED", **ids, "outcome": {"type": "interrupt", "interrupts": interrupts}}]
        return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode(), 200, "text/event-stream")

    with closing(ToolServer()) as agent:
        agent.answers["run"] = run
        server = start_server(f'agents.mailer.ag_ui = "{agent.url}/run"')
        (question,) = of_kind(server.send("Mail it"), "tool")
        assert question["status"] == "paused"
        assert pick(decide(server, question), "status", "final_text") == ("ok", "Sent.")
        (answer,) = RunAgentInput.model_validate(agent.runs[1][1]).resume
        assert (answer.interrupt_id, answer.payload["approved"]) == ("ask-1", True)


def test_a_decision_is_sent_once_although_the_stream_ends_without_acting_on_it(start_server):
    def run(request):
        ids = {"threadId": request["threadId"], "runId": request["runId"]}
        pause = {"type": "RUN_FINISHED", **ids, "outcome": {"type": "interrupt", "interrupts": [{"id": "ask-1"}]}}
        events = [{"type": "RUN_STARTED", **ids}, *([] if "resume" in request else [pause])]
        return Raw("".join(f"data: {json.dumps(event)}\n\n" for event in events).encode(), 200, "text/event-stream")

    with closing(ToolServer()) as agent:
        agent.answers["run"] = run
        server = start_server(f'agents.mailer.ag_ui = "{agent.url}/run"')
        turn = decide(server, of_kind(server.send("Mail it"), "tool")[0])
        assert (turn["error"], len(agent.runs)) == ("The agent's stream ended before its run did.", 2)
