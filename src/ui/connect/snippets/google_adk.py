# pip install google-adk opentelemetry-exporter-otlp-proto-http
import asyncio
import os
from google.adk.agents import Agent
from google.adk.runners import InMemoryRunner
from google.adk.telemetry.setup import maybe_set_otel_providers

os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = "http://127.0.0.1:4318"
os.environ["OTEL_SERVICE_NAME"] = "my-agent"
# ADK leaves messages out unless asked.
os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_ONLY"
maybe_set_otel_providers()


def lookup_order(order_id: str) -> str:
    return f"Order {order_id} has shipped."


agent = Agent(name="support", model="gemini-2.5-flash", tools=[lookup_order])
asyncio.run(InMemoryRunner(agent).run_debug("Where is order 123?", session_id="chat-1"))
