// Sends a trace, a log and a metric over gRPC, as the OTEL_* variables say, and prints which exports succeeded.
import { context, trace } from "@opentelemetry/api";
import { OTLPLogExporter } from "@opentelemetry/exporter-logs-otlp-grpc";
import { OTLPMetricExporter } from "@opentelemetry/exporter-metrics-otlp-grpc";
import { OTLPTraceExporter } from "@opentelemetry/exporter-trace-otlp-grpc";
import { LoggerProvider, SimpleLogRecordProcessor } from "@opentelemetry/sdk-logs";
import { MeterProvider, PeriodicExportingMetricReader } from "@opentelemetry/sdk-metrics";
import { NodeTracerProvider, SimpleSpanProcessor } from "@opentelemetry/sdk-trace-node";

// The SDK itself would only log a failure.
const succeeded = {};

function watched(signal, exporter) {
  const send = exporter.export.bind(exporter);
  exporter.export = (items, done) =>
    send(items, (result) => {
      succeeded[signal] = result.code === 0;
      done(result);
    });
  return exporter;
}

const traces = new NodeTracerProvider({
  spanProcessors: [new SimpleSpanProcessor(watched("traces", new OTLPTraceExporter()))],
});
const logs = new LoggerProvider({
  processors: [new SimpleLogRecordProcessor({ exporter: watched("logs", new OTLPLogExporter()) })],
});
const metrics = new MeterProvider({
  readers: [new PeriodicExportingMetricReader({ exporter: watched("metrics", new OTLPMetricExporter()) })],
});

const attributes = { "gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100 };
const span = traces.getTracer("shop").startSpan("chat", { attributes });
const inSpan = trace.setSpan(context.active(), span);
logs.getLogger("shop").emit({ eventName: "gen_ai.user.message", body: { content: "Hi" }, context: inSpan });
span.end();
metrics.getMeter("shop").createCounter("orders").add(1);

await Promise.allSettled([traces.shutdown(), logs.shutdown(), metrics.shutdown()]);
console.log(JSON.stringify(succeeded));
