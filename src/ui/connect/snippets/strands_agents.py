# pip install "strands-agents[openai,otel]"
import os
from strands import Agent, tool
from strands.models.openai import OpenAIModel
from strands.telemetry import StrandsTelemetry

os.environ["OTEL_SERVICE_NAME"] = "my-agent"
StrandsTelemetry().setup_otlp_exporter(endpoint="http://127.0.0.1:4318/v1/traces")


@tool
def lookup_order(order_id: str) -> str:
    """Look up an order."""
    return f"Order {order_id} has shipped."


model = OpenAIModel(model_id="gpt-4o-mini")
agent = Agent(model, name="support", tools=[lookup_order], trace_attributes={"session.id": "chat-1"})
agent("Where is order 123?")
