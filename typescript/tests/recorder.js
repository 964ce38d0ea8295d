// A stand-in for the server that records requests and misbehaves on demand.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";

import { LiveSpanProcessor } from "agent-steps";

const PREFIX = "/s3cret";

export async function waitUntil(condition) {
  const deadline = performance.now() + 15_000;
  while (!condition()) {
    assert.ok(performance.now() < deadline, "the condition never held");
    await sleep(5);
  }
}

const onlySpan = (resourceSpans) => resourceSpans.scopeSpans[0].spans[0];

/** It stops when the test ends. */
export async function startRecorder(test) {
  const recorder = {
    requests: [],
    // The statuses of the next answers; after them, `status`.
    statuses: [],
    status: 200,
    isAway: false,
    // The next answers to a poll for a decision, or to /tools/start.
    answers: [],
    bodies: (route) => recorder.requests.filter((it) => it.path === route && it.status < 300).map((it) => it.body),
    otlpSpans: () => recorder.bodies("/v1/traces").flatMap((body) => body.resourceSpans.map(onlySpan)),
    nativeSpans: () => recorder.bodies("/api/v1/spans").flatMap((it) => it.spans),
    heartbeats: () => recorder.bodies("/api/v1/spans").flatMap((it) => (it.heartbeats ? [it.heartbeats] : [])),
  };
  const server = createServer(async (request, response) => {
    const body = await text(request).catch(() => "");
    if (recorder.isAway) return response.destroy();
    const path = request.url.slice(PREFIX.length);
    const status = recorder.statuses.shift() ?? recorder.status;
    const asks = status === 200 && /(decision|start)$/.test(path);
    const { authorization } = request.headers;
    recorder.requests.push({ path, status, authorization, body: body && JSON.parse(body) });
    response.writeHead(status).end(asks ? JSON.stringify(recorder.answers.shift()) : undefined);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  test.after(async () => {
    // A thread left retrying would post to whoever gets this port next.
    Object.assign(recorder, { isAway: false, status: 200 });
    await new LiveSpanProcessor({ token: process.env.AGENT_STEPS_TOKEN }).forceFlush();
    await new LiveSpanProcessor().forceFlush();
    server.close().closeAllConnections();
  });
  recorder.url = `http://127.0.0.1:${server.address().port}${PREFIX}`;
  for (const name of ["PROXY", "TOKEN", "INGEST_TOKEN"]) delete process.env[`AGENT_STEPS_${name}`];
  process.env.AGENT_STEPS_URL = recorder.url;
  return recorder;
}
