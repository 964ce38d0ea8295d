import assert from "node:assert/strict";
import test from "node:test";

import { approval } from "agent-steps";

import { startRecorder, waitUntil } from "./recorder.js";

const forbidden = (options) => approval("forbidden", () => assert.fail("the tool ran"), options);
const echo = approval("echo", (...values) => values, { hide: ["key"] });
const rejected = (reason) => ({ name: "Rejected", reason });

class Account {
  #pin = 1234;
  owner = "shop";

  get pin() {
    return this.#pin;
  }
}

async function endedAs(recorder, status) {
  await waitUntil(() => recorder.nativeSpans().some((span) => span.status === status));
}

test("an edit keeps types, hidden keys and the context", async (t) => {
  const recorder = await startRecorder(t);
  const [account, context, notify] = [new Account(), { toolCallId: "1" }, () => {}];
  const input = { accounts: [{ owner: "shop" }], due: "2031-01-01T00:00:00.000Z", cents: "7" };
  recorder.answers.push({ decision: "approve", input });
  const original = { accounts: ["gone", account], due: new Date(0), cents: 5n, note: "gone", key: "k", notify };
  const [edited, passed] = await echo(original, context);
  assert.deepEqual(edited, { accounts: [account], due: new Date(input.due), cents: 7n, key: "k", notify });
  assert.deepEqual([edited.accounts[0].pin, passed === context], [1234, true]);
  assert.ok(!("key" in recorder.nativeSpans()[0].input));

  recorder.answers.push({ decision: "approve", input: { arguments: ["a", 3] } });
  assert.deepEqual(await echo("a", 2), ["a", 3]);
});

test("an edit that does not fit is a no", async (t) => {
  const recorder = await startRecorder(t);
  for (const [original, input] of [
    [{ account: new Account() }, { account: { owner: "other" } }],
    [{ days: [new Date(0), new Date(1)] }, { days: ["2031-01-01"] }],
    [{ due: new Date(0) }, { due: "soon" }],
    [{ key: "k" }, { key: "other" }],
    [{ id: 1 }, { id: "[redacted]" }],
    ["positional", {}],
  ]) {
    recorder.answers.push({ decision: "approve", input });
    await assert.rejects(forbidden({ hide: ["key"] })(original), rejected(/do not fit/));
  }
  await endedAs(recorder, "error");
});

test("an unclear answer is a no", async (t) => {
  const recorder = await startRecorder(t);
  const answers = [{}, "approve", { decision: "maybe" }, { decision: "answer" }, { decision: "approve", input: [] }];
  for (const answer of answers) {
    recorder.answers.push(answer);
    await assert.rejects(forbidden()(), rejected(/not a decision/));
  }
});

test("a refusal is a no", async (t) => {
  const recorder = await startRecorder(t);
  recorder.statuses = [401, 200, 404];
  await assert.rejects(forbidden()(), rejected(/answered 401/));
  await assert.rejects(forbidden()(), rejected(/answered 404/));
  await endedAs(recorder, "cancelled");
});

test("a timeout is a no, and ends the pause", async (t) => {
  const recorder = await startRecorder(t);
  await assert.rejects(forbidden({ timeoutMs: 100 })(), rejected(/Nobody decided/));
  await endedAs(recorder, "cancelled");
});

test("the framework's signal ends the pause", async (t) => {
  const recorder = await startRecorder(t);
  const controller = new AbortController();
  const result = forbidden()({}, { abortSignal: controller.signal });
  await endedAs(recorder, "paused");
  controller.abort();
  await assert.rejects(result, rejected(/stopped waiting/));
  await endedAs(recorder, "cancelled");
});

test("a server that stays away is a no", async (t) => {
  const recorder = await startRecorder(t);
  const result = forbidden({ reconnectMs: 100 })();
  await waitUntil(() => recorder.requests.length > 1);
  recorder.isAway = true;
  await assert.rejects(result, rejected(/Lost the server/));
  await assert.rejects(forbidden()(), rejected(/cannot reach/));
});

test("it outwaits a busy server, with the full token", async (t) => {
  const recorder = await startRecorder(t);
  process.env.AGENT_STEPS_TOKEN = "full";
  process.env.AGENT_STEPS_INGEST_TOKEN = "ingest";
  recorder.statuses = [503, 200, 503];
  recorder.answers.push({ decision: "approve" });
  assert.deepEqual(await echo(1), [1]);
  await endedAs(recorder, "ok");
  assert.deepEqual(new Set(recorder.requests.map((it) => it.authorization)), new Set(["Bearer full"]));
});
