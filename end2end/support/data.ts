import type { ServerOptions } from "./server";

const refundScript = `
const fs = require("node:fs");
const input = JSON.parse(fs.readFileSync(0, "utf8"));
fs.appendFileSync("runs.jsonl", JSON.stringify(input) + "\\n");
console.log(JSON.stringify({ refunded: input.amount }));
`;

export const helperConfig = (approve = false) => `
[agents.helper]
model = "openai:gpt-4o-mini"
instructions = "You help with orders."
tools = ["refund"]

[tools.refund]
description = "Refund an order"
parameters = { type = "object", properties = { amount = { type = "number" } } }
command = [${JSON.stringify(process.execPath)}, "refund.cjs"]
approve = ${approve}
`;

/** An agent on the scripted model, whose tool logs each real run in `runs.jsonl`. */
export const helperAgent = (approve = false): ServerOptions => ({
  files: { "agent-steps.toml": helperConfig(approve), "refund.cjs": refundScript, "runs.jsonl": "" },
});

export const refund = (amount: number) => ({ tool: "refund", arguments: { amount } });

const clerkConfig = `
[agents.clerk]
model = "openai:gpt-4o-mini"
instructions = "You keep the records."
tools = ["lookup"]
state = true

[tools.lookup]
command = [${JSON.stringify(process.execPath)}, "-p", "fs.readFileSync('result.json', 'utf8')"]
`;

/** An agent that is shown the state, and whose tool gives whatever is in `result.json`. */
export const clerkAgent: ServerOptions = { files: { "agent-steps.toml": clerkConfig, "result.json": "{}" } };

export const lookup = { tool: "lookup", arguments: {} };

/** The native spans of one turn in the conversation `c1`: a root, and `steps` under it. All are `ok` unless they say. */
export function turn(turn_id: string, root: object = {}, ...steps: object[]): object[] {
  const common = { turn_id, status: "ok" };
  return [
    { ...common, id: "root", kind: "handler", name: "onMessage", conversation_id: "c1", input: turn_id, ...root },
    ...steps.map((step, at) => ({ ...common, id: `s${at}`, parent_id: "root", kind: "tool", name: `step${at}`, ...step })),
  ];
}

const hourAgo = Date.now() - 3_600_000;

/** A span's times, in seconds from a fixed moment. */
export function during(start: number, end: number) {
  const at = (seconds: number) => new Date(hourAgo + seconds * 1000).toISOString();
  return { started_at: at(start), ended_at: at(end) };
}

const modelCall = {
  kind: "llm",
  model: "gpt-4o-mini",
  usage: { input_tokens: 1000, output_tokens: 50 },
  cost_usd: 0.25,
  input: { messages: [{ role: "user", content: "Where is my lamp?" }] },
};

/** Three turns, oldest first: `lamp` and `invoice` in the conversation `c1`, and `refund` in `c2`. */
export const shop = [
  ...turn(
    "lamp",
    { input: "Where is my lamp?", output: "It is at the depot.", project: "shop", ...during(0, 10) },
    { ...modelCall, ttft_ms: 500, ...during(0, 2) },
    { name: "findParcel", output: { place: "depot", courier: "zeppelin" }, ...during(2, 8) },
    { name: "findStock", output: { place: "depot" }, ...during(2, 5) },
  ),
  ...turn(
    "invoice",
    { input: "Send the invoice", status: "error", error: "No invoice was sent", project: "shop", ...during(20, 23) },
    { name: "findInvoice", ...during(20, 21) },
    { name: "sendMail", status: "error", error: "The mailbox is full", ...during(21, 22) },
  ),
  ...turn("refund", { input: "我想申请退款", output: "好的", conversation_id: "c2", project: "desk", ...during(30, 31) }),
];

/** A PNG of one pixel, as a file input takes it. */
export const pixel = {
  name: "pixel.png",
  mimeType: "image/png",
  buffer: Buffer.from("iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mP8z8BQDwAEhQGAhKmMIQAAAABJRU5ErkJggg==", "base64"),
};
