"""The Connect page's snippets, run as they are shown, with only the addresses changed."""

import os
import shutil
import subprocess
import sys

import pytest

from support import call
from support.process import ROOT, clean_env
from support.traces import detail, pick

SNIPPETS = ROOT / "src/ui/connect/snippets"
QUESTION, ANSWER = "Where is order 123?", "Order 123 has shipped."
PLAIN_SDK = """
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
provider.get_tracer("app").start_span("work").end()
"""


def snippet(name, server):
    return (SNIPPETS / name).read_text().replace("http://127.0.0.1:4318", server.url)


def run(command, directory, env=None):
    env = clean_env(directory, {"PYTHONPATH": str(ROOT / "python/src"), **(env or {})})
    result = subprocess.run(command, cwd=directory, env=env, capture_output=True, text=True, timeout=100)
    assert result.returncode == 0, result.stderr
    return result.stdout


def assert_order_turn(server):
    (listed,) = server.turns()
    turn = server.turn(listed["id"])
    assert pick(turn, "status", "user_message", "final_text") == ("ok", QUESTION, ANSWER)
    tool = detail(server, turn, "tool")
    assert pick(tool, "name", "status") == ("lookup_order", "ok")
    assert "123" in str(tool["input"]) and "shipped" in str(tool["output"])
    return turn


def test_every_snippet_fits_the_page_and_opens_with_a_comment():
    for path in filter(os.path.isfile, SNIPPETS.iterdir()):
        lines = path.read_text().splitlines()
        assert len(lines) <= 20 and lines[0].startswith(("#", "//")), path.name


@pytest.mark.parametrize("name", ["pydantic_ai.py", "openai_agents.py", "langgraph.py", "agno.py"])
def test_a_python_snippet_shows_its_turn(server, model, tmp_path, name):
    model.script(call("lookup_order", order_id="123"), ANSWER)
    (tmp_path / "main.py").write_text(snippet(name, server))
    assert ANSWER in run([sys.executable, "main.py"], tmp_path, model.env)
    turn = assert_order_turn(server)
    assert pick(turn, "project", "llm_calls", "iterations") == ("my-agent", 2, 2)
    assert pick(turn, "input_tokens", "output_tokens", "agents") == (200, 40, ["support"])
    assert turn["cost_usd"] == pytest.approx(200 * 0.15e-6 + 40 * 0.6e-6)


def test_the_vercel_snippet_shows_its_turn(server, model, tmp_path):
    modules = ROOT / "tests/peers/vercel/node_modules"
    if not (shutil.which("node") and modules.is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `npm install` in tests/peers/vercel")
    model.script(call("lookup_order", order_id="123"), ANSWER)
    (tmp_path / "node_modules").symlink_to(modules)
    (tmp_path / "main.mjs").write_text(snippet("vercel_ai.mjs", server))
    assert ANSWER in run(["node", "main.mjs"], tmp_path, model.env)
    turn = assert_order_turn(server)
    assert pick(turn, "conversation_id", "llm_calls", "input_tokens", "agents") == ("chat-1", 2, 200, ["support"])


@pytest.mark.parametrize("env", [{}, {"AGENT_STEPS_TOKEN": "a" * 32, "AGENT_STEPS_INGEST_TOKEN": "b" * 32}])
def test_the_native_snippet_shows_its_turn(start_server, tmp_path, env):
    server = start_server(env=env)
    run(["sh", "-c", snippet("native.sh", server)], tmp_path, env)
    assert pick(assert_order_turn(server), "project", "conversation_id") == ("my-agent", "chat-1")


def test_the_opentelemetry_variables_point_a_stock_exporter_here(server, tmp_path):
    (tmp_path / "main.py").write_text(PLAIN_SDK)
    run(["sh", "-c", f'{snippet("opentelemetry.sh", server)}\n"$0" main.py', sys.executable], tmp_path)
    assert [pick(turn, "project", "name") for turn in server.turns()] == [("my-agent", "work")]


@pytest.mark.parametrize(
    ("name", "agent"), [("agno.toml", "my_agno"), ("agno.toml", "my_agno_team"), ("ag_ui.toml", "my_ag_ui")]
)
def test_a_configuration_snippet_adds_an_agent_to_chat_with(start_server, agent_os, name, agent):
    server = start_server((SNIPPETS / name).read_text().replace("http://127.0.0.1:7777", agent_os.url))
    assert "It was shipped yesterday." in server.send("Help me with order #123", agent=agent)["final_text"]
