// What `tool` and `approval` share: their two ways to be called, and the function that they give back.

import { types } from "node:util";

import type { ServerOptions } from "./client.js";

export interface ToolOptions extends ServerOptions {
  /** The conversation that the card belongs to. */
  conversationId?: string;
  /** Keys of the input to keep from the panel. */
  hide?: readonly string[];
}

/** Wraps a sync or async function. The wrapper is always async, since it may have to ask before the function runs. */
export interface Wrapper<Options> {
  <A extends unknown[], R>(fn: (...args: A) => R, options?: Options): (...args: A) => Promise<Awaited<R>>;
  <A extends unknown[], R>(name: string, fn: (...args: A) => R, options?: Options): (...args: A) => Promise<Awaited<R>>;
}

export interface Call<Options> {
  name: string;
  options: Options;
  values: unknown[];
  /** Calls the wrapped function, with the caller's `this`. */
  invoke: (values: unknown[]) => unknown;
}

export function wrapper<Options>(label: string, handle: (call: Call<Options>) => Promise<unknown>): Wrapper<Options> {
  function wrap(...given: unknown[]): unknown {
    const givenName = typeof given[0] === "string" ? (given.shift() as string) : undefined;
    const [fn, options = {}] = given;
    if (typeof fn !== "function") throw new TypeError(`${label}() takes a function, or a name and a function`);
    if (types.isGeneratorFunction(fn)) {
      throw new TypeError(`${label}() cannot wrap a generator; make the tool return its result`);
    }
    const name = givenName ?? fn.name;
    if (!name) throw new TypeError(`this function has no name; write ${label}("name", fn)`);

    async function wrapped(this: unknown, ...values: unknown[]): Promise<unknown> {
      const invoke = (values: unknown[]): unknown => Reflect.apply(fn as () => unknown, this, values);
      return handle({ name, options: options as Options, values, invoke });
    }
    return Object.defineProperties(wrapped, { name: { value: name }, length: { value: fn.length } });
  }
  return wrap as Wrapper<Options>;
}
