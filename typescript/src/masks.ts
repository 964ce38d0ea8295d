// Putting back the credentials that the server masked before a person edited the arguments.

import { isDeepStrictEqual as same } from "node:util";

import { isRecord, type Json } from "./json.js";

const MASK = "[redacted]";
// What stands just before a mask, such as `key=` or `sk-`, tells it from the others in a text.
const LABEL = /[\p{L}\p{N}_-]+[^\p{L}\p{N}_]*$/u;
const LONGEST_LABEL = 100;

interface Hidden {
  label: string;
  value: string;
}

/**
 * `edited`, with each mask replaced by what it hid when `original` was `shown`.
 * Throws rather than guess, or pass a mask to the tool.
 */
export function unmask(edited: Json, shown: Json | undefined, original: Json | undefined): Json {
  if (original !== undefined && same(edited, shown)) return original;
  if (Array.isArray(edited)) {
    const arePaired = Array.isArray(shown) && Array.isArray(original) && shown.length === original.length;
    return arePaired ? unmaskList(edited, shown, original) : unmaskList(edited, [], []);
  }
  if (isRecord(edited)) {
    const unmasked = ([key, value]: [string, Json]) => [key, unmask(value, field(shown, key), field(original, key))];
    return Object.fromEntries(Object.entries(edited).map(unmasked)) as Json;
  }
  if (typeof edited === "string" && edited.includes(MASK)) return unmaskText(edited, hiddenIn(shown, original));
  return edited;
}

function field(value: Json | undefined, key: string): Json | undefined {
  return isRecord(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

/** Items may have been moved or removed, so position counts only where the content does not tell. */
function unmaskList(edited: Json[], shown: Json[], original: Json[]): Json[] {
  return edited.map((item, index) => {
    const alike = [...shown.keys()].filter((at) => same(shown[at], item));
    const inPlace = edited.length === shown.length ? index : undefined;
    const source = alike.length === 1 ? alike[0] : inPlace;
    return source === undefined ? unmask(item, undefined, undefined) : unmask(item, shown[source], original[source]);
  });
}

function hiddenIn(shown: Json | undefined, original: Json | undefined): Hidden[] {
  if (typeof shown !== "string" || typeof original !== "string") return [];
  const pieces = shown.split(MASK);
  const escaped = pieces.map((piece) => piece.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const values = new RegExp(`^${escaped.join("(.+?)")}$`, "s").exec(original)?.slice(1) ?? [];
  return values.map((value, at) => ({ label: labelOf(pieces[at] ?? ""), value }));
}

function unmaskText(edited: string, hidden: Hidden[]): string {
  const pieces = edited.split(MASK);
  const last = pieces.pop();
  const filled = pieces.map((piece) => {
    const [value, ...others] = new Set(hidden.filter(({ label }) => label === labelOf(piece)).map((it) => it.value));
    if (value === undefined || others.length > 0) {
      throw new Error(`it is unclear what ${MASK} stands for; leave that value as it was, or type it in full`);
    }
    return piece + value;
  });
  return filled.join("") + last;
}

function labelOf(text: string): string {
  return LABEL.exec(text.slice(-LONGEST_LABEL))?.[0] ?? "";
}
