// An agent of the Vercel AI SDK that answers each line of its input. It is the twin of those in ../programs.
import { appendFileSync, readFileSync } from "node:fs";
import { parseArgs } from "node:util";
import { anthropic } from "@ai-sdk/anthropic";
import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const { values: options } = parseArgs({
  options: { model: { type: "string" }, stream: { type: "boolean" }, trace: { type: "string" } },
});

const logRun = (...run) => appendFileSync("runs.jsonl", `${JSON.stringify(run)}\n`);

const tools = {
  lookup_order: tool({
    description: "Look up an order.",
    inputSchema: z.object({ order_id: z.string() }),
    execute: ({ order_id }) => {
      logRun("lookup_order", order_id);
      return { order: order_id, status: readFileSync("status.txt", "utf8") };
    },
  }),
  refund_order: tool({
    description: "Refund an order.",
    inputSchema: z.object({ order_id: z.string(), amount: z.number() }),
    execute: ({ order_id, amount }) => {
      logRun("refund_order", order_id, amount);
      return `Refunded ${amount} € for order ${order_id}.`;
    },
  }),
};

async function startTelemetry() {
  const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-http");
  const { BatchSpanProcessor, NodeTracerProvider, SimpleSpanProcessor } = await import("@opentelemetry/sdk-trace-node");
  const Processor = options.trace === "batch" ? BatchSpanProcessor : SimpleSpanProcessor;
  const traceLog = {
    onStart: (span) => appendFileSync("traces.txt", `${span.spanContext().traceId}\n`),
    onEnd() {},
    async shutdown() {},
  };
  const provider = new NodeTracerProvider({ spanProcessors: [new Processor(new OTLPTraceExporter()), traceLog] });
  provider.register();
  return provider;
}

const telemetry = options.trace && (await startTelemetry());
const messages = [];
for (const question of readFileSync(0, "utf8").trim().split("\n")) {
  messages.push({ role: "user", content: question });
  const result = await (options.stream ? streamText : generateText)({
    model: options.model.startsWith("claude") ? anthropic(options.model) : openai(options.model),
    system: "You work at a help desk.",
    messages,
    tools,
    stopWhen: stepCountIs(10),
    providerOptions: {
      openai: { reasoningSummary: "auto" },
      anthropic: { thinking: { type: "adaptive", display: "summarized" } },
    },
    experimental_telemetry: { isEnabled: Boolean(telemetry), functionId: "support" },
    onError: ({ error }) => {
      console.error(error);
      process.exitCode = 1;
    },
  });
  console.log(await result.text);
  messages.push(...(await result.response).messages);
}
await telemetry?.shutdown();
