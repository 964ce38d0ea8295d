import assert from "node:assert/strict";
import test from "node:test";

import { RecordedError, Rejected, tool } from "agent-steps";

import { startRecorder, waitUntil } from "./recorder.js";

const forbidden = tool("forbidden", () => assert.fail("the tool ran"));

async function startProxy(t) {
  const proxy = await startRecorder(t);
  process.env.AGENT_STEPS_PROXY = proxy.url;
  return proxy;
}

test("the proxy has the outcome before the caller does", async (t) => {
  const proxy = await startProxy(t);
  proxy.answers = [{ id: "a" }, { id: "b" }, { id: "c" }];
  const failure = new RangeError("no stock");
  assert.equal(await tool("double", ({ number }) => number * 2)({ number: 2 }), 4);
  await assert.rejects(tool("fail", () => Promise.reject(failure))(), (error) => error === failure);
  assert.equal(await tool("nothing", () => {})(), undefined);
  assert.deepEqual(proxy.bodies("/tools/end"), [
    { id: "a", output: 4 },
    { id: "b", error: "RangeError: no stock" },
    { id: "c", output: null },
  ]);
});

test("the input is the first object, or else a list, and takes any value", async (t) => {
  const proxy = await startProxy(t);
  const circle = {};
  circle.self = circle;
  const odd = { big: 1n, set: new Set([NaN]), map: new Map([[1, Buffer.from("a")]]), half: "\ud800", circle };
  for (const [values, input] of [
    [[], {}],
    [[{ id: 1, key: "hidden", left: undefined }, { messages: [] }], { id: 1 }],
    [["a", 2], { arguments: ["a", 2] }],
    [[{ id: 1 }, 2], { arguments: [{ id: 1 }, 2] }],
    [[odd], { big: "1", set: ["NaN"], map: { 1: "YQ==" }, half: "\ufffd", circle: { self: "..." } }],
  ]) {
    proxy.answers.push({ id: "a" });
    assert.deepEqual(await tool("echo", (...given) => given, { hide: ["key"] })(...values), values);
    assert.deepEqual(proxy.bodies("/tools/start").at(-1), { name: "echo", input });
  }
});

test("a method keeps its name and its this", async (t) => {
  const proxy = await startProxy(t);
  proxy.answers.push({ id: "a" });
  const count = tool(function stock() {
    return this.items;
  });
  assert.equal(await { items: 3, count }.count(), 3);
  assert.deepEqual([count.name, proxy.bodies("/tools/start")[0].name], ["stock", "stock"]);
});

test("a recording is returned or thrown, and nothing runs", async (t) => {
  const proxy = await startProxy(t);
  proxy.answers = [{ recorded: { output: null } }, { recorded: { error: "Error: gone" } }];
  assert.equal(await forbidden(), null);
  await assert.rejects(forbidden(), new RecordedError("Error: gone"));
  assert.deepEqual(proxy.bodies("/tools/end"), []);
});

test("nothing runs if the proxy is unclear, refuses or is gone", async (t) => {
  const proxy = await startProxy(t);
  for (const answer of [{}, [], null, { id: 1 }, { recorded: {} }]) {
    proxy.answers.push(answer);
    await assert.rejects(forbidden(), /unclear answer/);
  }
  proxy.status = 409;
  await assert.rejects(forbidden(), /answered 409/);
  proxy.isAway = true;
  await assert.rejects(forbidden(), (error) => error instanceof Rejected && !error.message.includes("s3cret"));
});

test("a failed end is ignored", async (t) => {
  const proxy = await startProxy(t);
  proxy.answers.push({ id: "a" });
  proxy.statuses = [200, 500];
  assert.equal(await tool("one", () => 1)(), 1);
});

test("with no proxy, a tool inside another is its child", async (t) => {
  const recorder = await startRecorder(t);
  process.env.AGENT_STEPS_TOKEN = "full";
  process.env.AGENT_STEPS_INGEST_TOKEN = "ingest";
  await tool("outer", tool("inner", () => 1), { conversationId: "c1" })();
  const ended = (name) => recorder.nativeSpans().find((span) => span.name === name && span.status === "ok");
  await waitUntil(() => ended("outer") && ended("inner"));
  const [outer, inner] = [ended("outer"), ended("inner")];
  assert.deepEqual([inner.turn_id, inner.parent_id, outer.conversation_id], [outer.turn_id, outer.id, "c1"]);
  assert.equal(recorder.requests[0].authorization, "Bearer ingest");
});

test("misuse fails at once", () => {
  assert.throws(() => tool(() => 1), /has no name/);
  assert.throws(() => tool("name"), /takes a function/);
  assert.throws(() => tool("stream", async function* () {}), /generator/);
});
