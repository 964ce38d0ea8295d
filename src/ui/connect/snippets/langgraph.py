# pip install "./python[otel]" langchain langchain-openai openinference-instrumentation-langchain "opentelemetry-instrumentation>=0.60b0"
# ./python is that folder of the agent-steps repository.
from agent_steps import LiveSpanProcessor
from langchain.agents import create_agent
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

provider = TracerProvider(resource=Resource.create({"service.name": "my-agent"}))
provider.add_span_processor(LiveSpanProcessor("http://127.0.0.1:4318"))
LangChainInstrumentor().instrument(tracer_provider=provider)


def lookup_order(order_id: str) -> str:
    """Look up an order."""
    return f"Order {order_id} has shipped."


graph = create_agent("openai:gpt-4o-mini", tools=[lookup_order], name="support")
print(graph.invoke({"messages": "Where is order 123?"}, {"configurable": {"thread_id": "chat-1"}})["messages"][-1].text)
