# pip install "./python[otel]" "pydantic-ai-slim[openai]"
# ./python is that folder of the agent-steps repository.
from agent_steps import LiveSpanProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai import Agent, InstrumentationSettings

provider = TracerProvider(resource=Resource.create({"service.name": "my-agent"}))
provider.add_span_processor(LiveSpanProcessor("http://127.0.0.1:4318"))
Agent.instrument_all(InstrumentationSettings(tracer_provider=provider))


def lookup_order(order_id: str) -> str:
    return f"Order {order_id} has shipped."


agent = Agent("openai-chat:gpt-4o-mini", name="support", tools=[lookup_order])
print(agent.run_sync("Where is order 123?").output)
