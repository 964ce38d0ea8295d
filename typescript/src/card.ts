// The native span of one tool call.

import { AsyncLocalStorage } from "node:async_hooks";
import { randomBytes } from "node:crypto";

import type { Server } from "./client.js";
import { describe } from "./errors.js";
import { forwarderTo } from "./forwarder.js";
import { plain } from "./json.js";
import { activeSpan } from "./opentelemetry.js";
import { shielded } from "./warn.js";

// The card whose function is running, and the OpenTelemetry span that was active when it began.
const enclosing = new AsyncLocalStorage<{ card: Card; activeSpanId: string | undefined }>();

interface Position {
  turnId: string;
  parentId?: string;
}

/** The innermost running span or card. */
export function currentPosition(): Position | undefined {
  const span = activeSpan();
  const outer = enclosing.getStore();
  if (outer && outer.activeSpanId === span?.spanId) return { turnId: outer.card.turnId, parentId: outer.card.id };
  return span && { turnId: span.traceId, parentId: span.spanId };
}

export class Card {
  readonly id = randomBytes(8).toString("hex");
  readonly turnId: string;
  readonly #server: Server;
  readonly #labels: object;
  // What earlier updates said. Each repeats it, since a newer one replaces one that is not sent yet.
  #fields: object = {};

  constructor(server: Server, name: string, conversationId: string | undefined) {
    const { turnId, parentId } = currentPosition() ?? { turnId: randomBytes(16).toString("hex") };
    this.turnId = turnId;
    this.#server = server;
    this.#labels = { parent_id: parentId, conversation_id: conversationId, kind: "tool", name };
  }

  span(fields: object): object {
    return { turn_id: this.turnId, id: this.id, ...this.#labels, ...fields };
  }

  /** Shows the card as running, with these fields, then ends it with the outcome of `work`. */
  async run(work: () => unknown, fields: object = {}): Promise<unknown> {
    this.#update("running", fields);
    let output: unknown;
    try {
      output = await enclosing.run({ card: this, activeSpanId: activeSpan()?.spanId }, work);
    } catch (error) {
      this.end("error", { error: describe(error) });
      throw error;
    }
    this.end("ok", { output: plain(output) });
    return output;
  }

  end(status: "ok" | "error" | "cancelled", fields: object): void {
    this.#update(status, { ended_at: new Date().toISOString(), ...fields });
  }

  #update(status: string, fields: object): void {
    this.#fields = { ...this.#fields, ...fields, status };
    shielded(() => {
      const json = JSON.stringify(this.span(this.#fields));
      const isOpen = status === "running";
      forwarderTo(this.#server).update({ format: "native", turnId: this.turnId, spanId: this.id, isOpen, json });
    });
  }
}
