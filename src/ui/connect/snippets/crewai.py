# pip install "./python[otel]" crewai openinference-instrumentation-crewai openinference-instrumentation-openai
# ./python is that folder of the agent-steps repository.
from agent_steps import LiveSpanProcessor
from crewai import Agent, Crew, Task
from openinference.instrumentation.crewai import CrewAIInstrumentor
from openinference.instrumentation.openai import OpenAIInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

provider = TracerProvider(resource=Resource.create({"service.name": "my-agent"}))
provider.add_span_processor(LiveSpanProcessor("http://127.0.0.1:4318"))
CrewAIInstrumentor().instrument(tracer_provider=provider)
# Model calls come from the instrumentor of the model's own SDK.
OpenAIInstrumentor().instrument(tracer_provider=provider)

agent = Agent(role="support", goal="Help customers.", backstory="You work at a shop.", llm="gpt-4o-mini")
task = Task(description="Where is order 123?", expected_output="One sentence.", agent=agent)
print(Crew(agents=[agent], tasks=[task]).kickoff())
