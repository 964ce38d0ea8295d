# pip install ./python "agno[openai]"
# ./python is that folder of the agent-steps repository.
from agent_steps import watch
from agno.agent import Agent
from agno.models.openai import OpenAIChat


def lookup_order(order_id: str) -> str:
    return f"Order {order_id} has shipped."


agent = Agent(name="support", model=OpenAIChat(id="gpt-4o-mini"), tools=[lookup_order], telemetry=False)
question = "Where is order 123?"
events = agent.run(question, stream=True, stream_events=True)
for event in watch(events, message=question, project="my-agent", url="http://127.0.0.1:4318"):
    if event.event == "RunCompleted":
        print(event.content)
