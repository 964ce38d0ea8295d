// A wrapper that holds a tool until the panel decides.

import { Arguments } from "./arguments.js";
import { Card } from "./card.js";
import { configuredServer } from "./client.js";
import { type Decision, poll, register } from "./decision.js";
import { messageOf, Rejected } from "./errors.js";
import type { JsonObject } from "./json.js";
import { unmask } from "./masks.js";
import { type ToolOptions, wrapper } from "./wrap.js";

const RECONNECT_MS = 30_000;

export interface ApprovalOptions extends ToolOptions {
  /** How long to wait for a decision before rejecting. By default, there is no limit. */
  timeoutMs?: number;
  /** How long the server may be away once the call is waiting. By default, 30 seconds. */
  reconnectMs?: number;
  /** A JSON Schema that an edit must fit. Without it, an edit can be any object. */
  schema?: object;
}

/** Holds each call until the panel approves, edits or answers it; otherwise throws `Rejected`. */
export const approval = wrapper<ApprovalOptions>("approval", async ({ name, options, values, invoke }) => {
  const { timeoutMs = Infinity, reconnectMs = RECONNECT_MS, schema } = options;
  const server = configuredServer(options, "full");
  const card = new Card(server, name, options.conversationId);
  const args = new Arguments(values, options.hide);
  const input = args.shown();

  await register(server, card.span({ status: "paused", input, pause: { schema, output: "allowed" } }));
  let decision: Decision;
  try {
    decision = await poll(server, card.turnId, card.id, { timeoutMs, reconnectMs, signal: args.signal() });
  } catch (error) {
    // Left alone, the pause would go stale, and its card would not say why.
    card.end("cancelled", { error: messageOf(error) });
    throw error;
  }

  if (decision.verdict === "reject") throw new Rejected(decision.reason);
  if (decision.verdict === "answer") {
    card.end("ok", { output: decision.output });
    return decision.output;
  }
  let approved = values;
  try {
    if (decision.edited) approved = args.edited(unmask(decision.edited, decision.shown, input) as JsonObject);
  } catch (cause) {
    const reason = `The edited arguments do not fit ${name}: ${messageOf(cause)}`;
    card.end("error", { error: reason });
    throw new Rejected(reason, { cause });
  }
  return card.run(() => invoke(approved));
});
