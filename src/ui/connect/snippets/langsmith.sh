# pip install "langsmith[otel]"
# Set these, then start your agent in the same shell. Its code stays as it is.
export LANGSMITH_TRACING=true
# Send traces over OpenTelemetry alone, and none to LangSmith.
export LANGSMITH_TRACING_MODE=otel
export OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:4318
export OTEL_SERVICE_NAME=my-agent
