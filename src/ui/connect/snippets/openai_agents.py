# pip install "./python[otel]" openai-agents openinference-instrumentation-openai-agents "opentelemetry-instrumentation>=0.60b0"
# ./python is that folder of the agent-steps repository.
from agent_steps import LiveSpanProcessor
from agents import Agent, Runner, function_tool, set_default_openai_api
from openinference.instrumentation.openai_agents import OpenAIAgentsInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

provider = TracerProvider(resource=Resource.create({"service.name": "my-agent"}))
provider.add_span_processor(LiveSpanProcessor("http://127.0.0.1:4318"))
OpenAIAgentsInstrumentor().instrument(tracer_provider=provider)
set_default_openai_api("chat_completions")  # Optional: every compatible server has this API.


def lookup_order(order_id: str) -> str:
    return f"Order {order_id} has shipped."


agent = Agent(name="support", model="gpt-4o-mini", tools=[function_tool(lookup_order)])
print(Runner.run_sync(agent, "Where is order 123?").final_output)
