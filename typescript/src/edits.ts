// Applying a person's edit of a value's JSON to the value itself.

import { isDeepStrictEqual as same } from "node:util";

import { isRecord, isShown, type Json, type JsonObject, plain } from "./json.js";

/** JSON leaves out types and private fields, so only the parts that were edited are taken from it. */
export function applyEdit(original: unknown, edited: Json): unknown {
  const shown = plain(original);
  if (same(shown, edited)) return original;
  if (same(shown, original) || original === undefined || edited === null) return edited;
  if (isRecord(original) && isRecord(edited)) return editRecord(original, edited);
  if (Array.isArray(original) && Array.isArray(edited)) return editItems(original, edited);
  if (typeof edited === "string") {
    if (typeof original === "bigint") return BigInt(edited);
    if (original instanceof URL) return new URL(edited);
    if (original instanceof Date && !Number.isNaN(Date.parse(edited))) return new Date(edited);
  }
  throw new Error(`${JSON.stringify(edited)} cannot take the place of a value that is more than JSON`);
}

function editRecord(original: Record<string, unknown>, edited: JsonObject): Record<string, unknown> {
  const before = new Map(Object.entries(original));
  const unseen = [...before].filter(([, value]) => !isShown(value));
  const changed = Object.entries(edited).map(([key, value]): [string, unknown] => [
    key,
    before.has(key) ? applyEdit(before.get(key), value) : value,
  ]);
  return Object.fromEntries([...unseen, ...changed]);
}

/** Items may have been added, removed or moved, and what one item hides must never reach another. */
function editItems(original: unknown[], edited: Json[]): unknown[] {
  const shown = original.map((item) => plain(item));
  const sources = edited.map((item) => [...shown.keys()].filter((at) => same(shown[at], item)));
  const nothingMoved = sources.every((alike, at) => alike.length === 0 || alike.includes(at));
  if (edited.length === original.length && nothingMoved) return edited.map((item, at) => applyEdit(original[at], item));
  return sources.map(([source, ...others]) => {
    if (source === undefined || others.length > 0) {
      throw new Error("it is unclear which item was edited; edit items in place, or only remove and move them");
    }
    return original[source];
  });
}
