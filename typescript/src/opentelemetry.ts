// OpenTelemetry's current context, if the program has one.
//
// Every copy of version 1 of its API shares these symbols. Reading them needs no import, so it stays optional.

import type { Context, ContextManager, Span } from "@opentelemetry/api";

const API = Symbol.for("opentelemetry.js.api.1");
const SPAN = Symbol.for("OpenTelemetry Context Key SPAN");
const SUPPRESS_TRACING = Symbol.for("OpenTelemetry SDK Context Key SUPPRESS_TRACING");

function contextManager(): ContextManager | undefined {
  return (globalThis as { [API]?: { context?: ContextManager } })[API]?.context;
}

export function activeSpan(): { traceId: string; spanId: string } | undefined {
  const span = contextManager()?.active().getValue(SPAN) as Span | undefined;
  const ids = span?.spanContext();
  // A span that belongs to no trace has an id of zeros.
  return ids && /[^0]/.test(ids.traceId) ? ids : undefined;
}

/** Keeps our own requests out of the program's traces. */
export function untraced<T>(work: () => T): T {
  const manager = contextManager();
  if (!manager) return work();
  const context: Context = manager.active().setValue(SUPPRESS_TRACING, true);
  return manager.with(context, work);
}
