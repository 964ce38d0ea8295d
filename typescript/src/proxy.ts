// Telling the proxy that runs this program about a tool call, and asking it for a recorded result.

import { request } from "./client.js";
import { describe, messageOf, RecordedError, Rejected } from "./errors.js";
import { isRecord, type JsonObject, parseObject, plain } from "./json.js";

/** This may be a replay, so `work` runs only if the proxy clearly says that it should. */
export async function callThroughProxy(
  address: string,
  name: string,
  input: JsonObject,
  work: () => unknown,
): Promise<unknown> {
  let answer: string;
  try {
    answer = await post(address, "start", { name, input });
  } catch (cause) {
    throw new Rejected(`${name} did not run, since AGENT_STEPS_PROXY did not allow it: ${messageOf(cause)}`, { cause });
  }
  const { id, recorded } = parseObject(answer);
  if (isRecord(recorded) && typeof recorded.error === "string") throw new RecordedError(recorded.error);
  if (isRecord(recorded) && "output" in recorded) return recorded.output;
  if (typeof id !== "string") {
    throw new Rejected(`${name} did not run, since AGENT_STEPS_PROXY gave an unclear answer: ${answer.slice(0, 200)}`);
  }

  // Once the function has run, its caller must get the outcome whether or not the proxy does.
  const end = (outcome: JsonObject) => post(address, "end", { id, ...outcome }).catch(() => undefined);
  let output: unknown;
  try {
    output = await work();
  } catch (error) {
    await end({ error: describe(error) });
    throw error;
  }
  await end({ output: plain(output) });
  return output;
}

async function post(address: string, route: string, body: JsonObject): Promise<string> {
  // The path is a secret. It stays out of the server's address, which errors quote.
  const { origin, pathname } = new URL(address);
  const path = `${pathname.replace(/\/+$/, "")}/tools/${route}`;
  return request({ url: origin, token: "" }, path, { body: JSON.stringify(body) });
}
