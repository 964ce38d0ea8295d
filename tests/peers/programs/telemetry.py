"""OpenTelemetry for the programs that are run with --trace. OTEL_EXPORTER_OTLP_ENDPOINT says where spans go."""

import os

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SimpleSpanProcessor


class TraceLog(SpanProcessor):
    """Writes each span's trace id to traces.txt, as a program's log would."""

    def on_end(self, span):
        with open("traces.txt", "a") as log:
            log.write(f"{span.context.trace_id:032x}\n")


def span_processor(name):
    if name == "live":
        from agent_steps import LiveSpanProcessor

        return LiveSpanProcessor(os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"])
    return {"batch": BatchSpanProcessor, "simple": SimpleSpanProcessor}[name](OTLPSpanExporter())


def instrument(instrumentor, processor):
    provider = TracerProvider()
    provider.add_span_processor(span_processor(processor))
    provider.add_span_processor(TraceLog())
    instrumentor.instrument(tracer_provider=provider)
    return provider.get_tracer("shop")
