# pip install mlflow-tracing opentelemetry-exporter-otlp-proto-http
# Set these, then start your agent in the same shell. Its code stays as it is.
export OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://127.0.0.1:4318/v1/traces
export OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=http/protobuf
export OTEL_SERVICE_NAME=my-agent
# Without an address here, mlflow-tracing tries to open a local store and records nothing.
export MLFLOW_TRACKING_URI=http://127.0.0.1:4318
