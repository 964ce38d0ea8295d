// An OpenTelemetry span processor that also sends running spans.

import { isDeepStrictEqual } from "node:util";

import { configuredServer, type ServerOptions } from "./client.js";
import { EXIT_TIMEOUT_MS, type Forwarder, forwarderTo } from "./forwarder.js";
import { encodeSpan, type SdkSpan } from "./otlp.js";
import { shielded } from "./warn.js";

const MAX_OPEN_SPANS = 4096;
const FLUSH_TIMEOUT_MS = 30_000;
const SCAN_MS = 25;
// Looking for changes may take a twentieth of the time, however many spans are open.
const SCAN_REST = 20;
const SAMPLED = 1;

interface Open {
  // Weak, so that a span dropped without an end stops beating.
  span: WeakRef<SdkSpan>;
  traceId: string;
  sentName: string;
  sentAttributes: SdkSpan["attributes"];
}

/** Sends each span to agent-steps when it starts, changes and ends. Never blocks or throws. */
export class LiveSpanProcessor {
  readonly #forwarder: Forwarder;
  readonly #open = new Map<string, Open>();
  #scanTimer: NodeJS.Timeout | undefined;
  #isShutDown = false;

  constructor(options: ServerOptions = {}) {
    this.#forwarder = forwarderTo(configuredServer(options, "ingest"));
  }

  onStart(span: SdkSpan): void {
    shielded(() => {
      // Beyond the limit, a span is sent only when it ends.
      if (!this.#wants(span) || this.#open.size >= MAX_OPEN_SPANS) return;
      this.#send(span);
      this.#scanIn(SCAN_MS);
    });
  }

  onEnd(span: SdkSpan): void {
    shielded(() => {
      if (this.#wants(span)) this.#send(span);
    });
  }

  async forceFlush(): Promise<void> {
    this.#sendChanges();
    await this.#forwarder.flush(FLUSH_TIMEOUT_MS);
  }

  async shutdown(): Promise<void> {
    this.#sendChanges();
    this.#isShutDown = true;
    for (const [spanId, { traceId }] of this.#open) this.#forget(traceId, spanId);
    await this.#forwarder.flush(EXIT_TIMEOUT_MS);
  }

  #wants(span: SdkSpan): boolean {
    return !this.#isShutDown && (span.spanContext().traceFlags & SAMPLED) !== 0;
  }

  #send(span: SdkSpan): void {
    const { traceId, spanId } = span.spanContext();
    if (span.ended) {
      this.#open.delete(spanId);
    } else {
      const sent = { sentName: span.name, sentAttributes: { ...span.attributes } };
      this.#open.set(spanId, { span: new WeakRef(span), traceId, ...sent });
    }
    this.#forwarder.update({ format: "otlp", turnId: traceId, spanId, isOpen: !span.ended, json: encodeSpan(span) });
  }

  #forget(traceId: string, spanId: string): void {
    this.#open.delete(spanId);
    this.#forwarder.forget(traceId, spanId);
  }

  /** The SDK has no hook for changes, so open spans are compared with what was sent. */
  #sendChanges(): void {
    for (const [spanId, open] of this.#open) {
      const span = open.span.deref();
      if (!span) {
        this.#forget(open.traceId, spanId);
      } else if (span.name !== open.sentName || !isDeepStrictEqual(span.attributes, open.sentAttributes)) {
        shielded(() => this.#send(span));
      }
    }
  }

  #scanIn(delayMs: number): void {
    this.#scanTimer ??= setTimeout(() => {
      const began = performance.now();
      this.#scanTimer = undefined;
      this.#sendChanges();
      if (this.#open.size > 0) this.#scanIn(Math.max(SCAN_MS, (performance.now() - began) * SCAN_REST));
    }, delayMs).unref();
  }
}
