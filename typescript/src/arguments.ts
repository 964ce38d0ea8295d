// The arguments of one tool call, as the panel shows and edits them.

import { applyEdit } from "./edits.js";
import { isRecord, type JsonObject, plain } from "./json.js";

/**
 * Frameworks pass the model's input as one object, then objects of their own, which often hold credentials.
 * Any other call is shown as `{"arguments": [...]}`.
 */
export class Arguments {
  readonly #values: unknown[];
  readonly #input: Record<string, unknown> | undefined;
  readonly #hide: readonly string[];

  constructor(values: unknown[], hide: readonly string[] = []) {
    const [first = {}, ...rest] = values;
    const isContext = (value: unknown) => value === undefined || typeof value === "object";
    this.#input = isRecord(first) && rest.every(isContext) ? first : undefined;
    this.#values = values;
    this.#hide = hide;
  }

  shown(): JsonObject {
    return plain(this.#visible()) as JsonObject;
  }

  /** The values to call the function with after this edit. Throws if the edit does not fit. */
  edited(edit: JsonObject): unknown[] {
    const changed = applyEdit(this.#visible(), edit) as Record<string, unknown>;
    if (!this.#input) {
      if (!Array.isArray(changed.arguments)) throw new Error('"arguments" must be a list');
      return changed.arguments as unknown[];
    }
    const named = this.#hide.find((key) => Object.hasOwn(edit, key));
    if (named !== undefined) throw new Error(`there is no argument "${named}"`);
    const hidden = Object.entries(this.#input).filter(([key]) => this.#hide.includes(key));
    return [{ ...changed, ...Object.fromEntries(hidden) }, ...this.#values.slice(1)];
  }

  /** How the framework says that it no longer wants the result: Vercel's `abortSignal`, or LangChain's `signal`. */
  signal(): AbortSignal | undefined {
    const contexts = this.#values.slice(1).filter(isRecord);
    const candidates = contexts.flatMap((context) => [context.abortSignal, context.signal]);
    return candidates.find((candidate) => candidate instanceof AbortSignal);
  }

  #visible(): Record<string, unknown> {
    if (!this.#input) return { arguments: this.#values };
    return Object.fromEntries(Object.entries(this.#input).filter(([key]) => !this.#hide.includes(key)));
  }
}
