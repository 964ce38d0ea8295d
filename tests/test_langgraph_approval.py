"""`@approval` on a tool of a real LangGraph agent, whose instrumentor does not make its spans current."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from openinference.instrumentation.langchain import LangChainInstrumentor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider

from agent_steps import LiveSpanProcessor, approval
from support import call, wait_until
from support.agents import decide
from support.traces import pick, wait_for_span


@pytest.fixture
def tracer(server):
    provider = TracerProvider(resource=Resource.create({"service.name": "shop"}))
    provider.add_span_processor(LiveSpanProcessor(server.url))
    LangChainInstrumentor().instrument(tracer_provider=provider)
    yield provider.get_tracer("tests")
    LangChainInstrumentor().uninstrument()
    provider.shutdown()


@pytest.mark.parametrize(
    "style", ["sync", "async graph", "async graph and tool", "span around the graph", "span within the tool"]
)
def test_the_pause_is_in_the_running_turn_under_its_tool(server, model, tracer, style):
    hold = approval(url=server.url, timeout=20)

    def span_if(wanted):
        return tracer.start_as_current_span("own") if style == wanted else nullcontext()

    @hold
    def pay(order_id: str) -> str:
        return f"Refunded {order_id}"

    def refund(order_id: str) -> str:
        """Refund an order."""
        with span_if("span within the tool"):
            return pay(order_id)

    @hold
    async def refund_async(order_id: str) -> str:
        """Refund an order."""
        return f"Refunded {order_id}"

    tool = refund_async if style == "async graph and tool" else refund
    model.script(call(tool.__name__, order_id="123"), "Done.")
    graph = create_agent(ChatOpenAI(model="gpt-4o", base_url=model.openai_url, api_key="unused"), tools=[tool])

    def run():
        request = {"messages": "Refund order 123"}, {"configurable": {"thread_id": "chat-1"}}
        with span_if("span around the graph"):
            return asyncio.run(graph.ainvoke(*request)) if style.startswith("async") else graph.invoke(*request)

    with ThreadPoolExecutor() as pool:
        result = pool.submit(run)
        held = wait_for_span(server, "tool", "paused")
        turn_id = held["turn_id"]
        # The graph's own spans may arrive after the pause.
        whole = ("paused", "shop", "chat-1")
        wait_until(lambda: pick(server.turn(turn_id), "status", "project", "conversation_id") == whole, str(whole))
        decide(server, held, input={"order_id": "456"}, wait=False)
        assert result.result()["messages"][-2].text == "Refunded 456"
    assert server.wait_for_turn(turn_id)["status"] == "ok"
    assert pick(server.span(turn_id, held["parent_id"]), "kind", "name") == ("tool", tool.__name__)
