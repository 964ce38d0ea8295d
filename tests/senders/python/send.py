"""Sends a trace, a log and a metric over gRPC, as the OTEL_* variables say, and prints which exports succeeded."""

import json
from typing import Any

from opentelemetry.exporter.otlp.proto.grpc.log_exporter import OTLPLogExporter
from opentelemetry.exporter.otlp.proto.grpc.metric_exporter import OTLPMetricExporter
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import PeriodicExportingMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

# The SDK itself would only log a failure.
succeeded: dict[str, bool] = {}


def watched(signal: str, exporter: Any) -> Any:
    send = exporter.export

    def export(*args: Any, **kwargs: Any) -> Any:
        result = send(*args, **kwargs)
        succeeded[signal] = result.name == "SUCCESS"
        return result

    exporter.export = export
    return exporter


traces = TracerProvider()
traces.add_span_processor(SimpleSpanProcessor(watched("traces", OTLPSpanExporter())))
logs = LoggerProvider()
logs.add_log_record_processor(SimpleLogRecordProcessor(watched("logs", OTLPLogExporter())))
metrics = MeterProvider([PeriodicExportingMetricReader(watched("metrics", OTLPMetricExporter()))])

attributes: dict[str, str | int] = {"gen_ai.operation.name": "chat", "gen_ai.usage.input_tokens": 100}
with traces.get_tracer("shop").start_as_current_span("chat", attributes=attributes):
    logs.get_logger("shop").emit(event_name="gen_ai.user.message", body={"content": "Hi"})
metrics.get_meter("shop").create_counter("orders").add(1)

metrics.shutdown()
print(json.dumps(succeeded))
