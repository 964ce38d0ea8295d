// Hands spans to a thread that sends them, so that they show and beat even while a tool blocks the event loop.

import { Worker } from "node:worker_threads";

import type { Server } from "./client.js";
import { messageOf } from "./errors.js";
import type { Message, Update } from "./messages.js";
import { shielded, warn } from "./warn.js";

export const EXIT_TIMEOUT_MS = 2000;

const forwarders = new Map<string, Forwarder>();

/** All who send to one server share a thread. */
export function forwarderTo(server: Server): Forwarder {
  const key = JSON.stringify(server);
  if (forwarders.size === 0) process.on("exit", flushAtExit);
  const forwarder = forwarders.get(key) ?? new Forwarder(server);
  forwarders.set(key, forwarder);
  return forwarder;
}

/** Runs after `process.exit()` and an uncaught error too, when nothing asynchronous can. */
function flushAtExit(): void {
  const deadline = performance.now() + EXIT_TIMEOUT_MS;
  for (const done of [...forwarders.values()].map((forwarder) => forwarder.requestFlush())) {
    if (done) Atomics.wait(done, 0, 0, Math.max(0, deadline - performance.now()));
  }
}

export class Forwarder {
  #sender: Worker | undefined;

  constructor(server: Server) {
    shielded(() => {
      // The program's own flags may load its instrumentation, and a span about sending spans would never stop.
      const options = { workerData: server, execArgv: [], env: { ...process.env, NODE_OPTIONS: "" } };
      this.#sender = new Worker(new URL("./sender.js", import.meta.url), options);
      this.#sender.on("error", (error) => {
        this.#sender = undefined;
        warn(`its thread failed (${messageOf(error)}); if you use a bundler, mark agent-steps as external`);
      });
      this.#sender.unref();
    });
  }

  update(update: Update): void {
    this.#tell({ type: "update", update });
  }

  forget(turnId: string, spanId: string): void {
    this.#tell({ type: "forget", turnId, spanId });
  }

  /** Waits until all that is noted so far has been sent, the server proves to be away, or the time is up. */
  async flush(timeoutMs: number): Promise<void> {
    const done = this.requestFlush();
    if (!done) return;
    // Waiting on memory does not keep the process alive, so a timer does.
    const timer = setTimeout(() => Atomics.notify(done, 0), timeoutMs);
    await Atomics.waitAsync(done, 0, 0).value;
    clearTimeout(timer);
  }

  /** Gives a number that turns from 0 to 1 when the flush is over. */
  requestFlush(): Int32Array | undefined {
    if (!this.#sender) return undefined;
    const done = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
    this.#tell({ type: "flush", done });
    return done;
  }

  #tell(message: Message): void {
    this.#sender?.postMessage(message);
  }
}
