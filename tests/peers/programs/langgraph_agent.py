"""LangChain's agent, which is a LangGraph graph, on langchain-openai."""

import shop
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver

options = shop.options()
if options.trace:
    import telemetry
    from openinference.instrumentation.langchain import LangChainInstrumentor

    telemetry.instrument(LangChainInstrumentor(), options.trace)

graph = create_agent(
    ChatOpenAI(model=options.model),
    tools=[shop.lookup_order, shop.refund_order],
    system_prompt=shop.INSTRUCTIONS,
    checkpointer=InMemorySaver(),
    name="support",
)
config = {"configurable": {"thread_id": "chat-1"}}
for question in shop.questions():
    # Asking for "messages" is what makes the model stream.
    modes = ["values", "messages"] if options.stream else ["values"]
    states = [
        data for mode, data in graph.stream({"messages": question}, config, stream_mode=modes) if mode == "values"
    ]
    print(states[-1]["messages"][-1].text)
