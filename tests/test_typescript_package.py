"""The TypeScript package against the real server, with the real OpenTelemetry and Vercel AI SDKs."""

import json
import os
import signal
from contextlib import ExitStack

import pytest

from support import call, wait_until
from support.process import ROOT, Process, clean_env
from support.traces import detail, native, of_kind, pick, wait_for_span

PACKAGE = ROOT / "typescript"
SECRET = "Zq81mXv0Lr52Tt9aBc34De56"
PRELUDE = """
import { existsSync } from "node:fs";
import { approval, LiveSpanProcessor, score, tool } from "agent-steps";

// Blocks the event loop, as a tool that calls execSync does.
function blockUntilReleased() {
  const never = new Int32Array(new SharedArrayBuffer(4));
  while (!existsSync(`${process.env.HOME}/release`)) Atomics.wait(never, 0, 0, 20);
}
const print = (value) => console.log(JSON.stringify(value));
"""
TRACED = """
import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
const provider = new NodeTracerProvider({ spanProcessors: [new LiveSpanProcessor()] });
provider.register();
const tracer = provider.getTracer("test");
"""
AGENT = """
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs } from "ai";
import { z } from "zod";
await generateText({
  model: openai.chat("gpt-4o-mini"),
  prompt: "Where is order 123?",
  tools: { lookup_order: { inputSchema: z.object({ order_id: z.string() }), execute } },
  stopWhen: stepCountIs(5),
  experimental_telemetry: { isEnabled: true },
});
"""
REFUND = """
const schema = { type: "object", properties: { amount: { type: "number" } } };
const refund = approval("refund", (input) => ({ ran: input }), { schema });
print(await refund(JSON.parse(process.env.INPUT)).catch((error) => `${error.name}: ${error.reason}`));
"""


@pytest.fixture
def node(server, model, tmp_path):
    """Starts a program in the package's folder, where it can import the package by name."""
    if not (PACKAGE / "dist").exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run `npm ci && npm run build` in typescript")
    with ExitStack() as stack:

        def start(code, **env):
            env = clean_env(tmp_path, {**model.env, "AGENT_STEPS_URL": server.url, **env})
            command = ["node", "--input-type=module", "--eval", PRELUDE + code]
            process = Process(command, PACKAGE, env, tmp_path / "program.log")
            stack.callback(lambda: print(process.output))
            stack.callback(process.kill)
            return process

        yield start


@pytest.fixture
def hold(server, node):
    """Starts a program that waits for approval, and returns it and its span's path."""

    def start(**arguments):
        program = node(REFUND, INPUT=json.dumps(arguments))
        span = wait_for_span(server, "tool", "paused")
        return program, f"/api/v1/turns/{span['turn_id']}/spans/{span['id']}"

    return start


def printed(program):
    """The last line of a program that ends by itself."""
    wait_until(lambda: not program.running, "the program to end")
    return json.loads(program.output.splitlines()[-1])


def test_a_traced_tool_shows_as_running_before_it_returns(server, model, node, tmp_path):
    model.script(call("lookup_order", order_id="123"), "Shipped.")
    node(TRACED + "const execute = () => (blockUntilReleased(), 'On its way');" + AGENT)
    running = wait_for_span(server, "tool", "running")
    assert pick(server.turn(running["turn_id"]), "status", "user_message") == ("running", "Where is order 123?")
    (tmp_path / "release").touch()
    turn = server.wait_for_turn(running["turn_id"])
    assert pick(turn, "status", "final_text", "input_tokens") == ("ok", "Shipped.", 200)
    assert pick(detail(server, turn, "tool"), "id", "status", "output") == (running["id"], "ok", "On its way")


def test_a_blocked_program_stays_alive_and_a_killed_one_goes_stale(server, node):
    code = TRACED + "tracer.startActiveSpan(process.env.NAME, () => blockUntilReleased());"
    node(code, NAME="blocked")
    [blocked] = wait_until(server.turns)
    killed = node(code, NAME="killed")
    [gone] = wait_until(lambda: [turn for turn in server.turns() if turn["id"] != blocked["id"]])
    killed.kill()
    assert pick(server.wait_for_turn(gone["id"]), "status", "stale") == ("error", True)
    assert server.turn(blocked["id"])["status"] == "running"


def test_attributes_events_and_errors_arrive(server, node):
    attributes = {"text": "a", "whole": 3, "part": 0.5, "flag": True, "list": ["x", "y"]}
    code = f"""
    const attributes = {{ ...{json.dumps(attributes)}, cut: "\\ud83d", odd: NaN }};
    const span = tracer.startSpan("step", {{ attributes }});
    span.recordException(new RangeError("no stock"));
    span.setStatus({{ code: 2 }}).end();
    await provider.shutdown();
    print("done");
    """
    assert printed(node(TRACED + code)) == "done"
    [turn] = server.turns()
    span = server.span(turn["id"], server.turn(turn["id"])["spans"][0]["id"])
    assert span["attributes"].items() >= attributes.items()
    assert span["status"] == "error" and "no stock" in span["error"]


def test_a_wrapped_tool_has_a_live_card(server, node, tmp_path):
    program = node("print(await tool('lookup', () => (blockUntilReleased(), { due: new Date(0) }))({ id: 1 }));")
    running = wait_for_span(server, "tool", "running")
    (tmp_path / "release").touch()
    output = printed(program)
    card = server.span(running["turn_id"], running["id"])
    assert pick(card, "name", "status", "input", "output") == ("lookup", "ok", {"id": 1}, output)


@pytest.mark.parametrize("ending", ["await fail();", "await fail().catch(() => process.exit(3));"])
def test_the_card_of_a_tool_that_ends_the_program_arrives(server, node, ending):
    program = node("const fail = tool('fail', () => { throw new RangeError('no stock'); });" + ending)
    wait_until(lambda: not program.running)
    [turn] = server.turns()
    assert pick(detail(server, server.turn(turn["id"]), "tool"), "status", "error") == ("error", "RangeError: no stock")


@pytest.mark.parametrize("outage", [signal.SIGKILL, signal.SIGSTOP], ids=["down", "frozen"])
def test_a_server_that_is_away_stops_neither_the_tool_nor_the_exit(server, node, outage):
    os.kill(server.process.pid, outage)
    program = node(TRACED + "tracer.startSpan('step').end(); print(await tool('one', () => 1)());")
    wait_until(lambda: not program.running)
    lines = program.output.splitlines()
    assert "1" in lines and len(lines) <= 2


def test_an_approval_in_a_traced_agent_pauses_that_turn(server, model, node):
    model.script(call("lookup_order", order_id="123"), "Shipped.")
    node(TRACED + "const execute = approval('lookup_order', ({ order_id }) => `Found ${order_id}`);" + AGENT)
    held = wait_for_span(server, "tool", "paused")
    wait_until(lambda: server.turn(held["turn_id"]).get("user_message"), "the trace to arrive")
    [held] = [span for span in of_kind(server.turn(held["turn_id"]), "tool") if span.get("pause")]
    path = f"/api/v1/turns/{held['turn_id']}/spans/{held['id']}"
    assert server.get(path)["input"] == {"order_id": "123"}
    server.post(f"{path}/decision", {"decision": "approve", "input": {"order_id": "456"}})
    assert pick(server.wait_for_turn(held["turn_id"]), "status", "final_text") == ("ok", "Shipped.")
    assert model.requests[-1].messages[-1]["content"] == "Found 456"
    assert pick(server.span(held["turn_id"], held["parent_id"]), "kind", "name") == ("tool", "lookup_order")


@pytest.mark.parametrize(
    ("decision", "result", "status"),
    [
        ({"decision": "approve"}, {"ran": {"amount": 5}}, "ok"),
        ({"decision": "answer", "output": {"paid": False}}, {"paid": False}, "ok"),
        ({"decision": "reject", "reason": "Too late"}, "Rejected: Too late", "cancelled"),
    ],
)
def test_a_decision_reaches_the_program_after_a_restart(server, hold, decision, result, status):
    program, path = hold(amount=5)
    server.restart(kill=True)
    assert program.running
    server.post(f"{path}/decision", decision)
    assert printed(program) == result
    assert pick(server.get(path), "status", "output") == (status, result if status == "ok" else None)


def test_an_edit_is_checked_against_the_schema_and_keeps_masked_credentials(server, hold):
    program, path = hold(amount=5, api_key=SECRET, url=f"/orders?token={SECRET}&page=1")
    shown = server.get(path)["input"]
    assert SECRET not in str(shown)
    wrong = {"decision": "approve", "input": {**shown, "amount": "all"}}
    assert server.http.post(f"{path}/decision", json=wrong).status_code == 400
    edited = {**shown, "amount": 2.5, "url": shown["url"].replace("page=1", "page=2")}
    server.post(f"{path}/decision", {"decision": "approve", "input": edited})
    assert printed(program) == {"ran": {"amount": 2.5, "api_key": SECRET, "url": f"/orders?token={SECRET}&page=2"}}


def test_a_score_goes_to_the_step_that_it_names_or_else_to_the_running_one(server, node):
    server.post_spans(native("order/7 é?", "root", "agent"))
    code = """
    const turnId = "order/7 é?";
    await tracer.startActiveSpan("answer", async (span) => {
      await tool("lookup", () => score({ name: "found", value: "yes" }))();
      await score({ name: "relevance", value: 0.82 });
      await score({ name: "resolved", value: true, wholeTurn: true });
      await score({ name: "helpful", value: 0, comment: "Wrong order.", author: "u1", turnId });
      await score({ name: "note", comment: "Look again.", turnId, spanId: "root" });
      span.end();
      print(span.spanContext());
    });
    """
    ids = printed(node(TRACED + code))
    turn = server.turn(ids["traceId"])
    assert {it["name"]: pick(it, "value", "span_id") for it in turn["scores"]} == {
        "found": ("yes", detail(server, turn, "tool")["id"]),
        "relevance": (0.82, ids["spanId"]),
        "resolved": (1, None),
    }
    assert [pick(it, "value", "comment", "author", "span_id") for it in server.turn("order/7 é?")["scores"]] == [
        (0, "Wrong order.", "u1", None),
        (None, "Look again.", None, "root"),
    ]


def test_a_score_takes_the_ingest_token_and_throws_with_the_cause_if_it_is_not_stored(start_server, node):
    guarded = start_server(env={"AGENT_STEPS_TOKEN": SECRET, "AGENT_STEPS_INGEST_TOKEN": SECRET[::-1]})
    code = """
    const given = [{}, { token: "wrong" }, { value: undefined }, { value: NaN }, { turnId: undefined }];
    const outcome = (options) => score({ name: "helpful", value: 1, turnId: "t1", ...options }).catch(String);
    print(await Promise.all(given.map(outcome)));
    """
    stored, *errors = printed(node(code, AGENT_STEPS_URL=guarded.url, AGENT_STEPS_INGEST_TOKEN=SECRET[::-1]))
    assert stored is None
    causes = ["401", "needs a `value` or a `comment`", "not a finite number", "needs a turnId"]
    for error, cause in zip(errors, causes, strict=True):
        assert error.startswith('ScoreError: the score "helpful"') and cause in error
