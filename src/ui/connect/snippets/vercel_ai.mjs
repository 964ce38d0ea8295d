// npm install ai@6 @ai-sdk/openai@3 zod @opentelemetry/resources @opentelemetry/sdk-trace-node @opentelemetry/exporter-trace-otlp-http
import { openai } from "@ai-sdk/openai";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-http";
import { resourceFromAttributes } from "@opentelemetry/resources";
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";
import { generateText, stepCountIs } from "ai";
import { z } from "zod";

const processor = new SimpleSpanProcessor(new OTLPTraceExporter({ url: "http://127.0.0.1:4318/v1/traces" }));
const resource = resourceFromAttributes({ "service.name": "my-agent" });
new NodeTracerProvider({ resource, spanProcessors: [processor] }).register();
const { text } = await generateText({
  model: openai.chat("gpt-4o-mini"),
  prompt: "Where is order 123?",
  tools: { lookup_order: { inputSchema: z.object({ order_id: z.string() }), execute: () => "It has shipped." } },
  stopWhen: stepCountIs(5),
  experimental_telemetry: { isEnabled: true, functionId: "support", metadata: { sessionId: "chat-1" } },
});
console.log(text);
await processor.shutdown();
