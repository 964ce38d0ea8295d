"""Functions wrapped with `tool`, in Python and TypeScript: their cards, and their answers in a replay."""

import asyncio
import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from agno.agent import Agent
from agno.models.openai import OpenAIChat

from agent_steps import approval, tool, watch
from support import Call, Reply, call, wait_until
from support.agents import column, decide, details, fork, steps
from support.process import ROOT
from support.server import run_cli
from support.traces import pick, wait_for_span

# Both programs log each real run of a tool, and each status that `lookup_order` hands to the code around it.
# Order 1 waits for order 2, so that parallel calls end in the opposite order to the one they were asked in.
PYTHON = """
import asyncio, sys
from dataclasses import dataclass
from pathlib import Path
from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from openai import AsyncOpenAI
from agent_steps import tool

def log(name, line):
    with open(name, "a") as file:
        print(line, file=file)

@dataclass
class Order:
    status: str
    days: int

@tool(name="lookup_order")
async def find(order_id: str, days: int) -> Order:
    while order_id == "1" and "2" not in Path("got.txt").read_text():
        await asyncio.sleep(0.02)
    log("ran.txt", f"lookup {order_id}")
    return Order(f"shipped {order_id}", days)

@function_tool
async def lookup_order(order_id: str, days: int = 7) -> str:
    order = await find(order_id, days)
    log("got.txt", f"{order_id}: {order.status}")
    return f"It is {order.status}."

@function_tool
@tool
def refund_order(order_id: str) -> str:
    log("ran.txt", f"refund {order_id}")
    raise ValueError("too late")

set_tracing_disabled(True)
model = OpenAIChatCompletionsModel("gpt-4o", AsyncOpenAI())
agent = Agent("shop", instructions="Help.", model=model, tools=[lookup_order, refund_order])
print(Runner.run_sync(agent, sys.stdin.read()).final_output)
"""
TYPESCRIPT = """
import { appendFileSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs } from "ai";
import { z } from "zod";
import { tool } from "agent-steps";

const log = (name, line) => appendFileSync(name, `${line}\\n`);
class ValueError extends Error { name = "ValueError"; }

const find = tool("lookup_order", async ({ order_id, days }) => {
  while (order_id === "1" && !readFileSync("got.txt", "utf8").includes("2")) await sleep(20);
  log("ran.txt", `lookup ${order_id}`);
  return { status: `shipped ${order_id}`, days };
});

const tools = {
  lookup_order: {
    inputSchema: z.object({ order_id: z.string(), days: z.number().default(7) }),
    async execute(input) {
      const order = await find(input);
      log("got.txt", `${input.order_id}: ${order.status}`);
      return `It is ${order.status}.`;
    },
  },
  refund_order: {
    inputSchema: z.object({ order_id: z.string() }),
    execute: tool(function refund_order({ order_id }) {
      log("ran.txt", `refund ${order_id}`);
      throw new ValueError("too late");
    }),
  },
};
const prompt = readFileSync(0, "utf8");
const model = openai.chat("gpt-4o");
const { text } = await generateText({ model, system: "Help.", prompt, tools, stopWhen: stepCountIs(5) });
console.log(text);
"""
QUESTION = "Refund my orders."
LOOKUPS = Reply(calls=[Call("lookup_order", {"order_id": "1"}), Call("lookup_order", {"order_id": "2"})])
TURN = (LOOKUPS, call("refund_order", order_id="1"), "Sorry.")
RUNS = ["lookup 1", "lookup 2", "refund 1"]
STATUSES = ["1: shipped 1", "2: shipped 2"]


class Shop:
    """A program in the server's folder, which is also its agent `shop`."""

    def __init__(self, server, model, command):
        self.server, self.model, self.command, self.directory = server, model, command, server.directory
        self.env = {**model.env, "PYTHONPATH": str(ROOT / "python/src")}
        config = f"command = {json.dumps(command)}\nenv = {{ PYTHONPATH = {json.dumps(self.env['PYTHONPATH'])} }}"
        server.config_path.write_text(f"[agents.shop]\n{config}\n")
        for name in ("ran.txt", "got.txt"):
            (self.directory / name).touch()

    def take(self, name):
        """The sorted lines that were logged since this was last asked."""
        lines = sorted((self.directory / name).read_text().splitlines())
        (self.directory / name).write_text("")
        return lines

    def cli(self, *args, stdin=""):
        return run_cli(*args, cwd=self.directory, env=self.env, stdin=stdin)

    def record(self):
        self.model.script(*TURN)
        turn = self.server.send(QUESTION)
        self.assert_ran_for_real(turn)
        return turn

    def save_test(self, turn):
        text = self.server.http.get(f"/api/v1/turns/{turn['id']}/test").raise_for_status().text
        (self.directory / "saved.toml").write_text(text)

    def assert_ran_for_real(self, turn):
        assert pick(turn, "status", "final_text") == ("ok", "Sorry."), turn["error"]
        assert (self.take("ran.txt"), self.take("got.txt")) == (RUNS, STATUSES)
        cards = details(self.server, turn, "tool")
        assert [pick(card, "name", "status", "input", "output", "error") for card in cards] == [
            ("lookup_order", "ok", {"order_id": "1", "days": 7}, {"status": "shipped 1", "days": 7}, None),
            ("lookup_order", "ok", {"order_id": "2", "days": 7}, {"status": "shipped 2", "days": 7}, None),
            ("refund_order", "error", {"order_id": "1"}, None, "ValueError: too late"),
        ]


def install_packages(directory):
    package = ROOT / "typescript"
    if not (package / "dist").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `npm ci && npm run build` in typescript")
    modules = directory / "node_modules"
    modules.mkdir()
    (modules / "agent-steps").symlink_to(package)
    for name in ("@ai-sdk", "ai", "zod"):
        (modules / name).symlink_to(package / "node_modules" / name)


@pytest.fixture(params=["python", "typescript"])
def shop(request, start_server, model):
    server = start_server("")
    if request.param == "python":
        (server.directory / "shop.py").write_text(PYTHON)
        return Shop(server, model, [sys.executable, "shop.py"])
    install_packages(server.directory)
    (server.directory / "shop.mjs").write_text(TYPESCRIPT)
    return Shop(server, model, ["node", "shop.mjs"])


def test_under_run_each_call_has_one_card_with_its_real_input_and_outcome(shop):
    shop.model.script(*TURN)
    result = shop.cli("run", "--url", shop.server.url, "--", *shop.command, stdin=QUESTION)
    assert (result.returncode, result.stdout) == (0, "Sorry.\n"), result.stderr
    [turn] = shop.server.turns()
    shop.assert_ran_for_real(shop.server.turn(turn["id"]))


def test_a_fork_gives_recorded_and_edited_results_and_runs_only_new_calls(shop):
    turn = shop.record()
    edited = {"status": "lost", "days": 7}
    shop.model.script(call("refund_order", order_id="1"), call("lookup_order", order_id="3"), "It is lost.")
    forked = fork(shop.server, steps(turn, "tool")[1], output=edited)
    assert pick(forked, "status", "final_text") == ("ok", "It is lost."), forked["error"]
    assert shop.take("ran.txt") == ["lookup 3"]
    assert shop.take("got.txt") == ["1: shipped 1", "2: lost", "3: shipped 3"]

    cards = details(shop.server, forked, "tool")
    outputs = [{"status": "shipped 1", "days": 7}, edited, None, {"status": "shipped 3", "days": 7}]
    assert column(cards, "output") == outputs
    assert pick(cards[2], "status", "error") == ("error", "ValueError: too late")
    # The program words the edited result for the model, as it would a real one.
    told = [message["content"] for message in shop.model.requests[-1].messages if message["role"] == "tool"]
    assert told[:2] == ["It is shipped 1.", "It is lost."]


def test_a_saved_test_answers_from_the_recording(shop):
    shop.save_test(shop.record())
    shop.model.script(*TURN)
    for flags in (["--offline"], []):
        result = shop.cli("test", *flags, "saved.toml")
        assert result.returncode == 0, result.stdout + result.stderr
        assert (shop.take("ran.txt"), shop.take("got.txt")) == ([], STATUSES)


def test_an_unrecorded_call_fails_a_test_and_runs_only_with_real_tools(shop):
    shop.save_test(shop.record())
    shop.model.respond(lambda request: "Sorry." if len(request.messages) > 2 else call("lookup_order", order_id="3"))
    result = shop.cli("test", "saved.toml")
    assert result.returncode == 1 and "lookup_order" in result.stdout, result.stdout + result.stderr
    assert (shop.take("ran.txt"), shop.take("got.txt")) == ([], [])

    shop.cli("test", "--real-tools", "saved.toml")
    assert shop.take("ran.txt") == ["lookup 3"]


def agno_agent(model, function):
    model.script(call(function.__name__, order_id="1"), "Done.")
    chat = OpenAIChat(id="gpt-4o", base_url=model.openai_url, api_key="unused")
    return Agent(model=chat, tools=[function], telemetry=False)


@pytest.mark.parametrize("style", ["sync", "async"])
def test_in_a_watched_run_each_call_has_one_card_in_that_turn(server, model, style):
    @tool(url=server.url)
    def read_database(key: str) -> int:
        return 7

    @tool(url=server.url)
    def lookup_order(order_id: str) -> str:
        return f"{read_database(order_id)} days"

    async def consume(events):
        return [event async for event in events]

    agent = agno_agent(model, lookup_order)
    run = agent.run if style == "sync" else agent.arun
    events = watch(run("Hi", stream=True, stream_events=True), "Hi", url=server.url)
    events = list(events) if style == "sync" else asyncio.run(consume(events))

    def outputs():
        return {card["name"]: card.get("output") for card in details(server, server.turn(turn_id), "tool")}

    turn_id = server.wait_for_turn(events[0].run_id, "ok")["id"]
    wait_until(lambda: outputs() == {"lookup_order": "7 days", "read_database": 7}, "both cards")
    assert (len(server.turns()), len(steps(server.turn(turn_id), "tool"))) == (1, 2)


def test_a_wrapped_approval_in_a_watched_run_can_be_answered(server, model):
    @tool(url=server.url)
    @approval(url=server.url, timeout=30)
    def refund_order(order_id: str) -> str:
        pytest.fail("the tool ran")

    stream = agno_agent(model, refund_order).run("Hi", stream=True, stream_events=True)
    with ThreadPoolExecutor() as pool:
        events = pool.submit(list, watch(stream, "Hi", url=server.url))
        held = wait_for_span(server, "tool", "paused")
        decide(server, held, decision="answer", output="Refunded", wait=False)
        assert events.result()[0].run_id == held["turn_id"]
    assert model.requests[-1].messages[-1]["content"] == "Refunded"
    assert server.wait_for_turn(held["turn_id"])["status"] == "ok"
