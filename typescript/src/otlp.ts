// An OpenTelemetry span in OTLP's JSON encoding.

type Time = [seconds: number, nanoseconds: number];
type Attributes = Record<string, unknown>;

interface Ids {
  traceId: string;
  spanId: string;
  traceFlags: number;
}

/** What we read of the SDK's `ReadableSpan`. It is spelled out so that our types compile without the SDK's. */
export interface SdkSpan {
  readonly name: string;
  readonly kind: number;
  readonly spanContext: () => Ids;
  readonly parentSpanContext?: Ids;
  readonly startTime: Time;
  readonly endTime: Time;
  readonly ended: boolean;
  readonly status: { code: number; message?: string };
  readonly attributes: Attributes;
  readonly events: { name: string; time: Time; attributes?: Attributes }[];
  readonly links: { context: Ids; attributes?: Attributes }[];
  readonly resource: { attributes: Attributes };
  readonly instrumentationScope: { name: string; version?: string };
  readonly droppedAttributesCount: number;
  readonly droppedEventsCount: number;
  readonly droppedLinksCount: number;
}

/** One item of `resourceSpans`. */
export function encodeSpan(span: SdkSpan): string {
  const { traceId, spanId } = span.spanContext();
  const encoded = {
    traceId,
    spanId,
    parentSpanId: span.parentSpanContext?.spanId,
    name: span.name,
    // OTLP keeps 0 for a kind that is not given.
    kind: span.kind + 1,
    startTimeUnixNano: nanoseconds(span.startTime),
    // The server reads an end time of 0 as running.
    endTimeUnixNano: span.ended ? nanoseconds(span.endTime) : "0",
    status: span.ended ? span.status : undefined,
    attributes: keyValues(span.attributes),
    events: span.events.map(({ name, time, attributes }) => ({
      name,
      timeUnixNano: nanoseconds(time),
      attributes: keyValues(attributes),
    })),
    links: span.links.map(({ context, attributes }) => ({
      traceId: context.traceId,
      spanId: context.spanId,
      attributes: keyValues(attributes),
    })),
    droppedAttributesCount: span.droppedAttributesCount,
    droppedEventsCount: span.droppedEventsCount,
    droppedLinksCount: span.droppedLinksCount,
  };
  const { name, version } = span.instrumentationScope;
  const resource = { attributes: keyValues(span.resource.attributes) };
  return JSON.stringify({ resource, scopeSpans: [{ scope: { name, version }, spans: [encoded] }] }, wellFormed);
}

/** A text that was cut in the middle of a character must not spoil its batch. */
function wellFormed(_key: string, value: unknown): unknown {
  return typeof value === "string" ? value.toWellFormed() : value;
}

function nanoseconds([seconds, rest]: Time): string {
  return String(BigInt(Math.trunc(seconds)) * 1_000_000_000n + BigInt(Math.trunc(rest)));
}

function keyValues(attributes: Attributes = {}): object[] {
  return Object.entries(attributes).map(([key, value]) => ({ key, value: anyValue(value) }));
}

function anyValue(value: unknown): object {
  if (typeof value === "string") return { stringValue: value };
  if (typeof value === "boolean") return { boolValue: value };
  if (typeof value === "number") {
    if (Number.isSafeInteger(value)) return { intValue: value };
    return Number.isFinite(value) ? { doubleValue: value } : { stringValue: String(value) };
  }
  return Array.isArray(value) ? { arrayValue: { values: value.map(anyValue) } } : {};
}
