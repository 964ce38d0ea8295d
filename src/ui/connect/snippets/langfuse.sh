# Langfuse's Python SDK: set these, then start your agent in the same shell. Its code stays as it is.
export LANGFUSE_BASE_URL=http://127.0.0.1:4318
export OTEL_SERVICE_NAME=my-agent
# The SDK sends nothing without keys. If the server has a token, give it as the secret key.
export LANGFUSE_PUBLIC_KEY=unused
export LANGFUSE_SECRET_KEY=unused
# Keep images in the trace, instead of uploading them apart.
export LANGFUSE_MEDIA_UPLOAD_ENABLED=false
