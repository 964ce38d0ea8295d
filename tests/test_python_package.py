"""The Python package against the real server."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from agno.agent import Agent
from agno.models.openai import OpenAIChat

from agent_steps import Rejected, approval, watch
from support import call
from support.process import ROOT, Process, clean_env
from support.traces import detail, pick, wait_for_span

SNIPPETS = ROOT / "src/ui/connect/snippets"
RETURN = '    return f"Order {order_id} has shipped."'
HOLD = "    import os, time\n    while not os.path.exists('release'): time.sleep(0.02)\n"
SECRET = "Zq81mXv0Lr52Tt9aBc34De56"


@pytest.fixture
def start_agent(server, model, tmp_path):
    """Runs a snippet whose tool does not return until the file `release` exists."""
    model.script(call("lookup_order", order_id="123"), "Shipped.")
    with ExitStack() as stack:

        def start(name):
            program = (SNIPPETS / name).read_text().replace("http://127.0.0.1:4318", server.url)
            (tmp_path / "main.py").write_text(program.replace(RETURN, HOLD + RETURN))
            env = clean_env(tmp_path, {**model.env, "PYTHONPATH": str(ROOT / "python/src")})
            process = Process([sys.executable, "main.py"], tmp_path, env, tmp_path / "agent.log")
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def hold(server):
    """Calls a function under `@approval`, and returns its future result and its span's path."""
    with ThreadPoolExecutor() as pool:

        def start(function, *args):
            result = pool.submit(approval(url=server.url, timeout=30)(function), *args)
            span = wait_for_span(server, "tool", "paused")
            path = f"/api/v1/turns/{span['turn_id']}/spans/{span['id']}"
            return result, path

        yield start


def refund(order_id: str, amount: float = 5.0) -> str:
    return f"{order_id}: {amount}"


def test_a_tool_shows_as_running_before_it_returns(server, start_agent, tmp_path):
    start_agent("pydantic_ai.py")
    running = wait_for_span(server, "tool", "running")
    assert pick(server.turn(running["turn_id"]), "status", "user_message") == ("running", "Where is order 123?")
    (tmp_path / "release").touch()
    turn = server.wait_for_turn(running["turn_id"])
    assert pick(turn, "status", "final_text", "input_tokens") == ("ok", "Shipped.", 200)
    assert pick(detail(server, turn, "tool"), "id", "status") == (running["id"], "ok")


@pytest.mark.parametrize("name", ["openai_agents.py", "agno.py"])
def test_a_process_killed_in_a_tool_goes_stale(server, start_agent, name):
    agent = start_agent(name)
    running = wait_for_span(server, "tool", "running")
    agent.kill()
    turn = server.wait_for_turn(running["turn_id"])
    assert pick(turn, "status", "stale") == ("error", True)
    assert pick(detail(server, turn, "tool"), "name", "status", "stale") == ("lookup_order", "error", True)


def test_watch_sends_a_run_that_the_server_missed_once_it_is_back(server, model):
    model.script("Hello there")
    agent = Agent(model=OpenAIChat(id="gpt-4o", base_url=model.openai_url, api_key="unused"), telemetry=False)
    server.stop()
    events = list(watch(agent.run("Hi", stream=True, stream_events=True), "Hi", "shop", url=server.url))
    assert events[-1].content == "Hello there"
    server.start()
    turn = server.wait_for_turn(wait_for_span(server, "llm", "ok")["turn_id"])
    assert pick(turn, "status", "project", "user_message", "final_text") == ("ok", "shop", "Hi", "Hello there")


def test_an_approval_outlasts_a_restart_and_the_card_gets_the_result(server, hold):
    result, path = hold(refund, "123")
    server.restart(kill=True)
    assert not result.done()
    turn = server.post(f"{path}/decision", {"decision": "approve"})
    assert result.result() == "123: 5.0"
    assert server.wait_for_turn(turn["id"])["status"] == "ok"
    assert server.get(path)["output"] == "123: 5.0"


def test_an_edit_is_checked_against_the_signature_and_then_used(server, hold):
    result, path = hold(refund, "123")
    wrong = {"decision": "approve", "input": {"order_id": "123", "amount": "all"}}
    assert server.http.post(f"{path}/decision", json=wrong).status_code == 400
    server.post(f"{path}/decision", {"decision": "approve", "input": {"order_id": "123", "amount": 2.5}})
    assert result.result() == "123: 2.5"


def test_a_rejection_raises_with_its_reason(server, hold):
    result, path = hold(refund, "123")
    server.post(f"{path}/decision", {"decision": "reject", "reason": "Too late"})
    with pytest.raises(Rejected, match="Too late"):
        result.result()
    assert server.get(path)["status"] == "cancelled"


def test_an_edit_keeps_the_credentials_that_the_panel_masked(server, hold):
    def fetch(api_key: str, url: str, options: dict[str, str]) -> list[object]:
        return [api_key, url, options]

    result, path = hold(fetch, SECRET, f"/orders?token={SECRET}&page=1", {"password": SECRET, "mode": "all"})
    shown = server.get(path)["input"]
    assert SECRET not in str(shown)
    shown["url"] = shown["url"].replace("page=1", "page=2")
    shown["options"]["mode"] = "new"
    server.post(f"{path}/decision", {"decision": "approve", "input": shown})
    assert result.result() == [SECRET, f"/orders?token={SECRET}&page=2", {"password": SECRET, "mode": "new"}]


def test_a_server_that_is_down_means_no(server):
    server.stop()
    with pytest.raises(Rejected):
        approval(url=server.url)(refund)("123")
