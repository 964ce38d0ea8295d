# Any OpenTelemetry SDK: set these, then start your agent in the same shell.
export OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318
export OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf
export OTEL_SERVICE_NAME=my-agent
# Send finished spans every 200 ms, not every 5 s.
export OTEL_BSP_SCHEDULE_DELAY=200
# GenAI instrumentations leave messages out unless asked.
export OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental
export OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT=span_only
