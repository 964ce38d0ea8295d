// npm install ai@6 @ai-sdk/openai@3 zod @opentelemetry/sdk-trace-node @opentelemetry/exporter-trace-otlp-http
import { openai } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { generateText, stepCountIs } from "ai";
import { z } from "zod";

const exporter = new OTLPTraceExporter({ url: "http://127.0.0.1:4318/v1/traces" });
const provider = new NodeTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] });
provider.register();

const { text } = await generateText({
  model: openai.chat("gpt-4o-mini"),
  prompt: "Where is order 123?",
  tools: { lookup_order: { inputSchema: z.object({ order_id: z.string() }), execute: () => "It has shipped." } },
  stopWhen: stepCountIs(5),
  experimental_telemetry: { isEnabled: true, functionId: "support", metadata: { sessionId: "chat-1" } },
});
console.log(text);
await provider.shutdown();
