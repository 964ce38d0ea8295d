"""The Python package against the real server."""

import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from decimal import Decimal

import pytest
from agno.agent import Agent
from agno.models.openai import OpenAIChat
from opentelemetry.sdk.trace import TracerProvider

from agent_steps import LiveSpanProcessor, Rejected, ScoreError, approval, score, tool, watch
from support import call
from support.process import ROOT, Process, clean_env
from support.traces import detail, native, pick, wait_for_span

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


def scores_of(turn):
    return {it["name"]: pick(it, "value", "span_id") for it in turn["scores"]}


def test_a_score_goes_to_the_turn_or_step_that_it_names_with_the_ingest_token(start_server, monkeypatch):
    server = start_server(env={"AGENT_STEPS_TOKEN": SECRET, "AGENT_STEPS_INGEST_TOKEN": SECRET[::-1]})
    monkeypatch.setenv("AGENT_STEPS_URL", server.url)
    monkeypatch.setenv("AGENT_STEPS_INGEST_TOKEN", SECRET[::-1])
    turn_id = "order/7 é?"
    score("helpful", True, author="u1", turn_id=turn_id)
    server.post_spans(native(turn_id, "root", "agent"), native(turn_id, "find", "tool"))
    score("helpful", False, comment="Wrong order.", author="u1", turn_id=turn_id)
    score("relevance", Decimal("0.5"), turn_id=turn_id, span_id="find")
    score("note", comment="Look again.", turn_id=turn_id)

    turn = server.turn(turn_id)
    assert scores_of(turn) == {"helpful": (0, None), "relevance": (0.5, "find"), "note": (None, None)}
    assert pick(turn["scores"][0], "comment", "author") == ("Wrong order.", "u1")
    with pytest.raises(ScoreError, match=r"'helpful' was not stored.*401"):
        score("helpful", 1, turn_id=turn_id, token="wrong")


def test_a_score_without_ids_goes_to_the_running_span_or_tool(server):
    @tool(url=server.url)
    def lookup():
        score("found", "yes", url=server.url)

    provider = TracerProvider()
    provider.add_span_processor(LiveSpanProcessor(url=server.url))
    with provider.get_tracer("tests").start_as_current_span("answer") as span:
        lookup()
        score("relevance", 0.82, url=server.url)
        score("resolved", 1, whole_turn=True, url=server.url)
        score("elsewhere", 1, turn_id="other", url=server.url)
    provider.shutdown()

    card = wait_for_span(server, "tool", "ok")
    assert scores_of(server.turn(f"{span.context.trace_id:032x}")) == {
        "found": ("yes", card["id"]),
        "relevance": (0.82, f"{span.context.span_id:016x}"),
        "resolved": (1, None),
    }


def test_a_score_in_a_tool_of_a_watched_run_goes_to_its_turn(server, model):
    def lookup_order(order_id: str) -> str:
        score("found", 1, url=server.url)
        return "Shipped"

    model.script(call("lookup_order", order_id="123"), "Shipped.")
    chat = OpenAIChat(id="gpt-4o", base_url=model.openai_url, api_key="unused")
    agent = Agent(model=chat, tools=[lookup_order], telemetry=False)
    list(watch(agent.run("Hi", stream=True, stream_events=True), "Hi", url=server.url))
    turn = server.wait_for_turn(wait_for_span(server, "tool", "ok")["turn_id"])
    [found] = turn["scores"]
    assert found["span_id"] in [span["id"] for span in turn["spans"]]


def test_a_score_that_is_not_stored_raises_with_the_cause(server):
    with pytest.raises(ScoreError, match="needs a turn_id"):
        score("helpful", 1, url=server.url)
    with pytest.raises(ScoreError, match="not a finite number"):
        score("helpful", float("nan"), comment="No data.", turn_id="t1", url=server.url)
    with pytest.raises(ScoreError, match="needs a `value` or a `comment`"):
        score("helpful", turn_id="t1", url=server.url)
    server.stop()
    with pytest.raises(ScoreError, match="cannot reach"):
        score("helpful", 1, turn_id="t1", url=server.url)
