import assert from "node:assert/strict";
import test from "node:test";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";

import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { LiveSpanProcessor } from "agent-steps";

import { startRecorder, waitUntil } from "./recorder.js";

setFlagsFromString("--expose-gc");
const collectGarbage = runInNewContext("gc");

async function traced(t) {
  const recorder = await startRecorder(t);
  const provider = new NodeTracerProvider({ spanProcessors: [new LiveSpanProcessor()] });
  const ended = () => recorder.otlpSpans().flatMap((span) => (span.endTimeUnixNano === "0" ? [] : [span.name]));
  return { recorder, provider, tracer: provider.getTracer("test"), ended };
}

test("it sends the start, each change and the end", async (t) => {
  const { recorder, provider, tracer } = await traced(t);
  const span = tracer.startSpan("draft");
  await waitUntil(() => recorder.otlpSpans().length === 1);
  span.updateName("lookup");
  await waitUntil(() => recorder.otlpSpans().at(-1).name === "lookup");
  span.setAttribute("order", "123");
  await waitUntil(() => recorder.otlpSpans().at(-1).attributes.length === 1);
  span.end();
  await provider.forceFlush();
  assert.deepEqual(recorder.otlpSpans().map((sent) => sent.endTimeUnixNano === "0"), [true, true, true, false]);
});

test("it beats for open traces without sending them again", async (t) => {
  const { recorder, tracer } = await traced(t);
  tracer.startSpan("finished").end();
  tracer.startSpan("dropped without an end");
  const span = tracer.startSpan("slow");
  await waitUntil(() => {
    collectGarbage();
    // An early heartbeat may name another trace alone, or overtake the spans.
    const beat = recorder.heartbeats().at(-1);
    const hasArrived = recorder.otlpSpans().some((sent) => sent.name === "slow");
    return hasArrived && beat?.length === 1 && beat[0] === span.spanContext().traceId;
  });
  assert.deepEqual(recorder.heartbeats().at(-1), [span.spanContext().traceId]);
  assert.equal(recorder.otlpSpans().filter((sent) => sent.name === "slow").length, 1);
  span.end();
});

test("a flush outwaits a busy server", async (t) => {
  const { recorder, provider, tracer, ended } = await traced(t);
  recorder.statuses = [503, 503];
  tracer.startSpan("once").end();
  await provider.forceFlush();
  assert.deepEqual(ended(), ["once"]);
});

test("a refused request is not tried again", async (t) => {
  const { recorder, provider, tracer, ended } = await traced(t);
  recorder.status = 401;
  tracer.startSpan("refused").end();
  await provider.forceFlush();
  recorder.status = 200;
  tracer.startSpan("accepted").end();
  await provider.forceFlush();
  assert.deepEqual(ended(), ["accepted"]);
});

test("an outage keeps the newest spans", async (t) => {
  const { recorder, provider, tracer, ended } = await traced(t);
  recorder.status = 503;
  const names = Array.from({ length: 4100 }, (_, number) => String(number));
  for (const name of names) tracer.startSpan(name).end();
  // Once a batch starts with the fifth span, the sender has seen them all.
  const firstName = (request) => request.body.resourceSpans?.[0].scopeSpans[0].spans[0].name;
  await waitUntil(() => recorder.requests.some((request) => firstName(request) === "4"));
  recorder.status = 200;
  await provider.forceFlush();
  assert.deepEqual([...new Set(ended())], names.slice(4));
});
