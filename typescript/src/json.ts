// JSON from whatever an agent holds.

export type Json = null | boolean | number | string | Json[] | JsonObject;
export type JsonObject = { [key: string]: Json };

const MAX_DEPTH = 64;

/** A copy made only of JSON types. What has no JSON form becomes text. Never throws. */
export function plain(value: unknown, parents: object[] = []): Json {
  switch (typeof value) {
    case "boolean":
      return value;
    case "string":
      // Strict parsers refuse half of a surrogate pair.
      return value.toWellFormed();
    case "number":
      return Number.isFinite(value) ? value : String(value);
    case "bigint":
    case "symbol":
      return value.toString();
    case "undefined":
    case "function":
      return null;
  }
  if (value === null) return null;
  const object = value as object;
  if (parents.includes(object) || parents.length >= MAX_DEPTH) return "...";
  try {
    return plainObject(object, [...parents, object]);
  } catch {
    return "<unreadable>";
  }
}

function plainObject(value: object, parents: object[]): Json {
  if (value instanceof Uint8Array) return Buffer.from(value).toString("base64");
  if (value instanceof Error) return String(value).toWellFormed();
  if ("toJSON" in value && typeof value.toJSON === "function") return plain(value.toJSON.call(value), parents);
  if (Array.isArray(value) || value instanceof Set) return [...value].map((item) => plain(item, parents));
  const entries: [unknown, unknown][] = value instanceof Map ? [...value] : Object.entries(value);
  const shown = entries.filter(([, item]) => isShown(item));
  return Object.fromEntries(shown.map(([key, item]) => [String(key).toWellFormed(), plain(item, parents)]));
}

/** Whether JSON keeps a property with this value. */
export function isShown(value: unknown): boolean {
  return value !== undefined && typeof value !== "function";
}

/** An object literal, rather than an array or an instance of a class. */
export function isRecord(value: unknown): value is Record<string, unknown> {
  if (typeof value !== "object" || value === null) return false;
  const prototype: unknown = Object.getPrototypeOf(value);
  // Not compared with Object.prototype, since a test runner's sandbox has one of its own.
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** The object that this text holds, or an empty one. */
export function parseObject(text: string): JsonObject {
  try {
    const parsed: unknown = JSON.parse(text);
    return isRecord(parsed) ? (parsed as JsonObject) : {};
  } catch {
    return {};
  }
}
