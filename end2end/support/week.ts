import { expect } from "@playwright/test";
import type { Server } from "./server";

const HOUR = 3_600_000;
const start = Date.now() - 6 * 24 * HOUR;
const RELEASES = ["1.0", "1.1", "1.2", "1.3", "1.4"];
const USERS = 40;

export const prompts = ["You answer for the shop. Be brief.", "You answer for the shop. Be thorough."];

/**
 * Turn number `at` of `count`, spread over five days and five releases. All end well, but three bugs are among them:
 * from 1.2, `u4` and `u24` are refunded in cents; from 1.3, the stock service times out for `u5` and says so only in
 * its result; in 1.4, the calls of `u6`, `u7` and `u8` have no system prompt.
 */
function spansOf(at: number, count: number): object[] {
  const age = Math.floor((RELEASES.length * at) / count);
  const user = at % USERS;
  const began = start + (5 * 24 * HOUR * at) / count;
  const common = {
    turn_id: `t${at}`,
    status: "ok",
    started_at: new Date(began).toISOString(),
    ended_at: new Date(began + 1000).toISOString(),
  };
  const root = { ...common, id: "root", project: "shop", agent: "seller", release: RELEASES[age], user_id: `u${user}` };
  const withTool = (question: string, name: string, input: object, output: object) => [
    { ...root, kind: "handler", name: "onMessage", input: question, output: "Done." },
    { ...common, id: "call", parent_id: "root", kind: "tool", name, input, output },
  ];

  if (user % 10 === 4) {
    const amount = age >= 2 && user % 20 === 4 ? 2500 : 25;
    return withTool("Refund 25 dollars", "refund", { amount }, { refunded: true });
  }
  if (user % 10 === 5) {
    const result = age >= 3 && user === 5 ? { error: "upstream timeout" } : { left: 3 };
    return withTool("Any lamps left?", "findStock", { item: "lamp" }, result);
  }
  if (![6, 7, 8].includes(user % 10)) return [{ ...root, kind: "handler", name: "onMessage" }];
  const isLost = age >= 4 && user < 10;
  const system = isLost ? [] : [{ role: "system", content: prompts[age >= 1 ? 1 : 0] }];
  const input = { messages: [...system, { role: "user", content: "Hello" }] };
  return [{ ...root, kind: "llm", name: "chat", model: "small", input, output: { role: "assistant", content: "Hi." } }];
}

/** `count` is a multiple of 200, so that every user has as many turns in every release. */
export async function sendWeek(server: Server, count: number) {
  const batch = 2000;
  for (let first = 0; first < count; first += batch) {
    const turns = Array.from({ length: Math.min(batch, count - first) }, (_, at) => spansOf(first + at, count));
    await server.api("spans", { spans: turns.flat() });
  }
  // A query waits only so long for the index, and then answers in part, with a warning.
  const warnings = async () => (await server.api<{ warnings?: string[] }>("turns?has=flag&limit=1")).warnings ?? [];
  await expect.poll(warnings, { timeout: 180_000 }).toEqual([]);
}
