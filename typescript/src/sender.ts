// The thread that keeps the network off the agent's path: batches, retries and heartbeats.

import { parentPort, workerData } from "node:worker_threads";

import { Busy, Refused, request, type Server } from "./client.js";
import type { Message, Update } from "./messages.js";
import { warn } from "./warn.js";

const TICK_MS = 25;
const HEARTBEAT_MS = 1000;
const MAX_BACKOFF_MS = 2000;
const MAX_SPANS = 4096;
const BATCH_CHARACTERS = 1 << 20;
const FORMATS = {
  native: { path: "/api/v1/spans", list: "spans" },
  otlp: { path: "/v1/traces", list: "resourceSpans" },
};

const server = workerData as Server;
// Both are by span, oldest first.
const unsent = new Map<string, Update>();
const openTurns = new Map<string, string>();
const flushes: Int32Array[] = [];
let timer: NodeJS.Timeout | undefined;
let isSending = false;
let isBeating = false;
let backoffMs = TICK_MS;

function receive(message: Message): void {
  switch (message.type) {
    case "update":
      note(message.update);
      timer ??= setTimeout(() => void send(), TICK_MS);
      break;
    case "forget":
      openTurns.delete(keyOf(message));
      break;
    case "flush":
      flushes.push(message.done);
      void send();
  }
}

function keyOf(span: { turnId: string; spanId: string }): string {
  return `${span.turnId}/${span.spanId}`;
}

function note(update: Update): void {
  const key = keyOf(update);
  if (update.isOpen) openTurns.set(key, update.turnId);
  else openTurns.delete(key);
  unsent.set(key, update);
  for (const oldest of unsent.keys()) {
    if (unsent.size <= MAX_SPANS) break;
    unsent.delete(oldest);
    warn(`over ${MAX_SPANS} spans are waiting for ${server.url}, so the oldest are dropped`);
  }
}

async function send(): Promise<void> {
  if (isSending) return;
  isSending = true;
  const asked = flushes.splice(0);
  let delayMs = TICK_MS;
  try {
    for (const batch of batches()) await post(batch);
    backoffMs = TICK_MS;
  } catch (error) {
    warn(error);
    backoffMs = Math.min(backoffMs * 2, MAX_BACKOFF_MS);
    delayMs = backoffMs;
    // A flush outwaits a busy server, but an absent one should not delay every exit.
    if (error instanceof Busy) {
      delayMs = Math.max(delayMs, error.retryAfterMs);
      flushes.push(...asked.splice(0));
    }
  }
  for (const done of asked) {
    Atomics.store(done, 0, 1);
    Atomics.notify(done, 0);
  }
  isSending = false;
  clearTimeout(timer);
  timer = unsent.size > 0 || flushes.length > 0 ? setTimeout(() => void send(), delayMs) : undefined;
}

interface Batch {
  format: Update["format"];
  updates: Update[];
  characters: number;
}

/** OTLP goes first, since a tool's card is the child of a span in it. */
function batches(): Batch[] {
  const all: Batch[] = [];
  for (const format of ["otlp", "native"] as const) {
    let batch: Batch | undefined;
    for (const update of unsent.values()) {
      if (update.format !== format) continue;
      if (!batch || batch.characters + update.json.length > BATCH_CHARACTERS) {
        batch = { format, updates: [], characters: 0 };
        all.push(batch);
      }
      batch.updates.push(update);
      batch.characters += update.json.length;
    }
  }
  return all;
}

async function post({ format, updates }: Batch): Promise<void> {
  const { path, list } = FORMATS[format];
  try {
    await request(server, path, { body: `{"${list}":[${updates.map((update) => update.json).join(",")}]}` });
  } catch (error) {
    // A refused batch is dropped, or it would hold up everything behind it.
    if (!(error instanceof Refused)) throw error;
    warn(error);
  }
  for (const update of updates) {
    if (unsent.get(keyOf(update)) === update) unsent.delete(keyOf(update));
  }
}

async function beat(): Promise<void> {
  if (isBeating || openTurns.size === 0) return;
  isBeating = true;
  const body = JSON.stringify({ spans: [], heartbeats: [...new Set(openTurns.values())] });
  await request(server, FORMATS.native.path, { body }).catch(warn);
  isBeating = false;
}

parentPort?.on("message", receive);
setInterval(() => void beat(), HEARTBEAT_MS);
