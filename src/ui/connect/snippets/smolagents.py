# pip install "./python[otel]" "smolagents[openai]" openinference-instrumentation-smolagents
# ./python is that folder of the agent-steps repository.
from agent_steps import LiveSpanProcessor
from openinference.instrumentation.smolagents import SmolagentsInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from smolagents import OpenAIModel, ToolCallingAgent

provider = TracerProvider(resource=Resource.create({"service.name": "my-agent"}))
provider.add_span_processor(LiveSpanProcessor("http://127.0.0.1:4318"))
SmolagentsInstrumentor().instrument(tracer_provider=provider)

agent = ToolCallingAgent([], OpenAIModel("gpt-4o-mini"), name="support")
print(agent.run("Where is order 123?"))
