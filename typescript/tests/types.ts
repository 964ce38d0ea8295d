// Checked by tsc and never run: the package fits the types of the libraries that it is used with.

import { NodeTracerProvider } from "@opentelemetry/sdk-trace-node";
import { tool as aiTool } from "ai";
import { z } from "zod";

import { approval, LiveSpanProcessor, score, tool } from "../src/index.js";

export const provider = new NodeTracerProvider({ spanProcessors: [new LiveSpanProcessor()] });

const inputSchema = z.object({ orderId: z.string() });

export const lookup = aiTool({
  inputSchema,
  execute: tool("lookup", ({ orderId }, { toolCallId }) => orderId.toUpperCase() + toolCallId),
});

export const refund = aiTool({
  inputSchema,
  execute: tool(approval("refund", ({ orderId }) => orderId.length, { schema: z.toJSONSchema(inputSchema) })),
});

const add = tool("add", (first: number, second: number) => first + second);
export const sum: Promise<number> = add(1, 2);
// @ts-expect-error The wrapper keeps the function's parameters.
export const wrong = add("1", 2);

export const scored: Promise<void> = score({ name: "helpful", value: true, turnId: "t1" });
// @ts-expect-error A value is a number, a text or a boolean.
export const listed = score({ name: "helpful", value: [1] });
