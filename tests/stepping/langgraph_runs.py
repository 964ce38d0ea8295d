"""Traces a graph with a prompt template twice alike, then with another history. Usage: langgraph_runs.py URL"""

import sys

from langchain_core.language_models import FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate
from langgraph.graph import START, MessagesState, StateGraph
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

provider = TracerProvider()
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(f"{sys.argv[1]}/v1/traces")))
LangChainInstrumentor().instrument(tracer_provider=provider)

prompt = ChatPromptTemplate([("system", "Be brief."), ("placeholder", "{messages}")])
chain = prompt | FakeListChatModel(responses=["Shipped."])
graph = StateGraph(MessagesState).add_node("answer", lambda state: {"messages": chain.invoke(state)})
agent = graph.add_edge(START, "answer").compile()

for earlier in ("I ordered a lamp", "I ordered a lamp", "I ordered a bulb"):
    agent.invoke({"messages": [("user", earlier), ("assistant", "Noted."), ("user", "Where is it?")]})
provider.shutdown()
