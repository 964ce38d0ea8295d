"""The Connect page's snippets, run as they are shown, with only the addresses changed."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from support import call
from support.process import ROOT, clean_env
from support.server import binary
from support.traces import detail, pick
from support.waiting import wait_until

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
PROGRAM = ROOT / "examples/program/agent.py"


def snippet(name, server):
    return (SNIPPETS / name).read_text().replace("http://127.0.0.1:4318", server.url)


def run(command, directory, env=None, stdin=""):
    env = clean_env(directory, {"PYTHONPATH": str(ROOT / "python/src"), **(env or {})})
    result = subprocess.run(command, cwd=directory, env=env, input=stdin, capture_output=True, text=True, timeout=100)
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


@pytest.fixture
def program_env(model, tmp_path):
    """For an `agent.py` that looks up one book, with `agent-steps` and this Python on the path."""
    model.script(call("find_book", title="Emma"), "It is on shelf B1.")
    shutil.copy(PROGRAM, tmp_path)
    (tmp_path / "agent-steps").symlink_to(binary().resolve())
    return {**model.env, "PATH": os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])}


def assert_book_turn(server):
    (listed,) = server.turns()
    turn = server.wait_for_turn(listed["id"], "ok")
    assert pick(turn, "user_message", "final_text") == ("Where is Emma?", "It is on shelf B1.")
    assert pick(detail(server, turn, "tool"), "name", "output") == ("find_book", {"title": "Emma", "shelf": "B1"})


def test_the_run_snippet_shows_a_programs_turn(server, program_env, tmp_path):
    command = ["sh", "-c", snippet("run.sh", server)]
    assert run(command, tmp_path, program_env, stdin="Where is Emma?") == "It is on shelf B1.\n"
    assert_book_turn(server)


def test_the_run_snippets_base_url_shows_a_program_that_is_not_wrapped(start_server, program_env, tmp_path):
    server = start_server(env=program_env)
    base_urls = dict(re.findall(r"(\w+_BASE_URL)=(\S+)", snippet("run.sh", server)))
    run([sys.executable, "agent.py", "Where is Emma?"], tmp_path, program_env | base_urls)
    wait_until(server.turns, "the turn")
    assert_book_turn(server)


def test_the_command_snippet_adds_a_program_to_chat_with(start_server, program_env):
    server = start_server((SNIPPETS / "command.toml").read_text(), env=program_env)
    shutil.copy(PROGRAM, server.directory)
    server.send("Where is Emma?", agent="mine")
    assert_book_turn(server)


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
    assert turn["project"] == "my-agent"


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
