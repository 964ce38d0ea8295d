"""A test saved from any demo prompt or example passes as it is, and fails once its agent or its tool is broken."""

import os
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

from support import Server
from support.agents import decide, steps
from support.process import ROOT
from support.server import run_cli

# So that `python3` is the one with the MCP SDK.
ENV = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
EXAMPLES = {path.parent.name for path in (ROOT / "examples").glob("*/agent-steps.toml")}
# The example program has its tools in its own code, and tests of its own.
SAMPLES = ["demo", *sorted(EXAMPLES - {"program"})]
# By example: edits that leave each tool working, and its results wrong.
WRONG_RESULTS = {
    "mcp-agent": [("dates.py", '"%A"', '"%A?"'), ("dates.py", ").days", ").days + 1")],
    "team": [("cities.py", "Sunny", "Foggy")],
    "tool-agent": [
        ("warehouse.py", '{"item": item,', '{"item": item.upper(),'),
        ("articles/warehouse.md", "gate", "door"),
    ],
}


def save_every_prompt(server, folder):
    """Runs each prompt and trigger on offer, approving what pauses. Gives the saved files, by agent and prompt."""

    def save(number, name, start):
        turn = server.wait_for_turn(start(f"c{number}")["id"], "ok", "error", "paused", timeout=60)
        if turn["status"] == "paused":
            turn = decide(server, steps(turn, "tool")[-1])
        assert turn["status"] == "ok", f"{name}: {turn['error']}"
        path = folder / f"{number}.toml"
        path.write_text(server.http.get(f"/api/v1/turns/{turn['id']}/test").raise_for_status().text)
        return name, path

    def send(agent, prompt):
        return lambda own: server.send(prompt, own, agent=agent["name"], user_id=own, wait=False)

    def fire(trigger):
        event = {"type": trigger["event"], "payload": trigger["example"]}
        return lambda own: server.post("/api/v1/triggers", {**event, "conversation_id": own})["turns"][0]

    folder.mkdir()
    roster = server.get("/api/v1/agents")
    starts = {(agent["name"], text): send(agent, text) for agent in roster["agents"] for text in agent["prompts"]}
    starts |= {(trigger["agent"], trigger["event"]): fire(trigger) for trigger in roster["triggers"]}
    assert starts
    with ThreadPoolExecutor(len(starts)) as pool:
        return dict(pool.map(save, range(len(starts)), starts, starts.values()))


def edit(path, old, new):
    text = path.read_text()
    assert old in text, f"{path.name} no longer holds {old}"
    path.write_text(text.replace(old, new))


def demo_commands(home):
    """By way of running and by prompt, the arguments of `agent-steps test`."""
    with closing(Server(home).start()) as server:
        files = save_every_prompt(server, home / "saved")
    toolless = home / "toolless.toml"
    toolless.write_text("".join(f'agents.{agent}.model = "demo"\n' for agent in {agent for agent, _ in files}))

    real = ["--real-tools", "--approve", "refundOrder"]
    for prompt, path in files.items():
        yield "recorded", prompt, [path]
        yield "real tools", prompt, [*real, path]
        yield "broken agent", prompt, ["--config", toolless, path]
        # The demo's tools are compiled in, so the recording changes in their place.
        changed = path.with_suffix(".changed.toml")
        changed.write_text(with_other_results(path.read_text()))
        yield "broken tool", prompt, [*real, changed]


def with_other_results(saved):
    start, _, _ = saved.partition("\n[[recorded]]\n")
    tools = re.findall(r'(?m)^tool = ".+"$', saved)
    return start + "".join(f'\n[[recorded]]\n{tool}\nresult = "Something else"\n' for tool in tools)


def example_commands(home):
    source = ROOT / "examples" / home.name
    whole, toolless, wrong = (shutil.copytree(source, home / copy) / "agent-steps.toml" for copy in "abc")
    toolless.write_text(re.sub(r"(?m)^(tools|knowledge) = .*$", "", whole.read_text()))
    for file, old, new in WRONG_RESULTS[home.name]:
        edit(wrong.parent / file, old, new)
    with closing(Server(home, env=ENV, args=["--config", whole]).start()) as server:
        files = save_every_prompt(server, home / "saved")

    real = ["--real-tools", *(["--approve", "reserve"] if home.name == "tool-agent" else [])]
    for prompt, path in files.items():
        yield "recorded", prompt, ["--config", whole, path]
        yield "real tools", prompt, ["--config", whole, *real, path]
        yield "broken agent", prompt, ["--config", toolless, path]
        yield "broken tool", prompt, ["--config", wrong, *real, path]


def run_saved_tests(home):
    commands = list(demo_commands(home) if home.name == "demo" else example_commands(home))
    with ThreadPoolExecutor(len(commands)) as pool:
        return [
            (way, prompt, pool.submit(run_cli, "test", *arguments, cwd=home, env=ENV, timeout=100))
            for way, prompt, arguments in commands
        ]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """By sample, a future of its runs. They mostly wait for the demo model, so all start at once."""
    folder = tmp_path_factory.mktemp("samples")
    with ThreadPoolExecutor(len(SAMPLES)) as pool:
        yield {name: pool.submit(run_saved_tests, folder / name) for name in SAMPLES}


def assert_each_reports(runs, way, summary):
    results = {prompt: run.result() for its_way, prompt, run in runs.result() if its_way == way}
    wrong = [f"{prompt}\n{it.stdout}{it.stderr}" for prompt, it in results.items() if summary not in it.stdout]
    assert results and not wrong, "\n".join(wrong)


@pytest.mark.parametrize("way", ["recorded", "real tools"])
@pytest.mark.parametrize("sample", SAMPLES)
def test_each_passes_unchanged(runs, sample, way):
    assert_each_reports(runs[sample], way, "1 passed, 0 failed")


@pytest.mark.parametrize("way", ["broken agent", "broken tool"])
@pytest.mark.parametrize("sample", SAMPLES)
def test_each_fails_once_something_is_broken(runs, sample, way):
    assert_each_reports(runs[sample], way, "0 passed, 1 failed")
