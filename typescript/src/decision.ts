// Asking the panel about a paused span. Anything but a clear yes is a no.

import { setTimeout as sleep } from "node:timers/promises";

import { Busy, request, type Server, Unavailable } from "./client.js";
import { messageOf, Rejected } from "./errors.js";
import { isRecord, type Json, type JsonObject, parseObject } from "./json.js";

// The server answers a poll within about 20 s.
const POLL_TIMEOUT_MS = 35_000;
const RETRY_MS = 250;
const BUSY_PATIENCE_MS = 5000;

export type Decision =
  // `shown` is the arguments as the panel had them, with credentials masked.
  | { verdict: "approve"; edited?: JsonObject; shown?: Json }
  | { verdict: "answer"; output: Json }
  | { verdict: "reject"; reason: string };

export interface Patience {
  timeoutMs: number;
  reconnectMs: number;
  signal: AbortSignal | undefined;
}

export async function register(server: Server, span: object): Promise<void> {
  const deadline = performance.now() + BUSY_PATIENCE_MS;
  for (;;) {
    try {
      await request(server, "/api/v1/spans", { body: JSON.stringify({ spans: [span] }) });
      return;
    } catch (cause) {
      const delayMs = cause instanceof Busy ? Math.max(RETRY_MS, cause.retryAfterMs) : Infinity;
      if (performance.now() + delayMs > deadline) {
        throw new Rejected(`Could not ask for approval: ${messageOf(cause)}`, { cause });
      }
      await sleep(delayMs);
    }
  }
}

export async function poll(server: Server, turnId: string, spanId: string, patience: Patience): Promise<Decision> {
  const { timeoutMs, reconnectMs, signal } = patience;
  const path = `/api/v1/turns/${turnId}/spans/${spanId}/decision`;
  const deadline = performance.now() + timeoutMs;
  let awaySince: number | undefined;
  for (;;) {
    const leftMs = deadline - performance.now();
    if (signal?.aborted) throw new Rejected("The caller stopped waiting.", { cause: signal.reason });
    if (leftMs <= 0) throw new Rejected(`Nobody decided within ${timeoutMs / 1000} s.`);
    let answer = "";
    try {
      answer = await request(server, path, { timeoutMs: Math.min(POLL_TIMEOUT_MS, Math.ceil(leftMs)), signal });
      awaySince = undefined;
    } catch (cause) {
      if (signal?.aborted) continue;
      if (!(cause instanceof Unavailable)) {
        throw new Rejected(`Could not read the decision: ${messageOf(cause)}`, { cause });
      }
      awaySince ??= performance.now();
      if (performance.now() - awaySince >= reconnectMs) {
        throw new Rejected(`Lost the server while waiting for approval: ${cause.message}`, { cause });
      }
    }
    if (answer) return parse(answer);
    await sleep(RETRY_MS);
  }
}

function parse(answer: string): Decision {
  const { decision, input, original_input: shown, output, reason } = parseObject(answer);
  if (decision === "approve" && (input === undefined || input === null)) return { verdict: "approve" };
  if (decision === "approve" && isRecord(input)) return { verdict: "approve", edited: input, shown };
  if (decision === "answer" && output !== undefined) return { verdict: "answer", output };
  if (decision === "reject") {
    return { verdict: "reject", reason: typeof reason === "string" && reason ? reason : "The call was rejected." };
  }
  throw new Rejected(`The server's answer is not a decision: ${answer.slice(0, 200)}`);
}
