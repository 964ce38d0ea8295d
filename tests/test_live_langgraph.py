"""A real graph under OpenInference and `LiveSpanProcessor`: a running step looks as it will when it has ended."""

import asyncio
import json
import logging
import threading
from contextlib import nullcontext

import pytest
from langchain.agents import create_agent
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from openinference.instrumentation import TraceConfig, using_metadata, using_trace_config
from openinference.instrumentation.langchain import LangChainInstrumentor, get_current_span
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

from agent_steps import LiveSpanProcessor
from support import call
from support.traces import of_kind, pick

QUESTION, ANSWER = "Is order 123 paid?", "It is paid."
SHAPE = ("kind", "name", "parent_id", "folded")


class Watcher:
    """Instruments LangChain, and reads the server from inside a running step."""

    def __init__(self, server):
        self.server = server
        self.moments = []
        self.provider = None

    def start(self, config=None, limits=None):
        self.provider = TracerProvider(span_limits=limits)
        self.provider.add_span_processor(LiveSpanProcessor(self.server.url))
        LangChainInstrumentor().instrument(tracer_provider=self.provider, config=config)

    def look(self):
        assert self.provider.force_flush()
        (listed,) = self.server.turns()
        turn = self.server.turn(listed["id"])
        turn["spans"] = [{**span, **self.server.span(turn["id"], span["id"])} for span in turn["spans"]]
        self.moments.append(turn)
        return turn

    def stop(self):
        LangChainInstrumentor().uninstrument()
        self.provider.shutdown()


@pytest.fixture
def watcher(server):
    watcher = Watcher(server)
    yield watcher
    watcher.stop()


def running(turn, *kinds):
    spans = of_kind(turn, *kinds) if kinds else turn["spans"]
    return [span for span in spans if span["status"] == "running"]


class Desk(MessagesState):
    safe: bool


def desk(model, look):
    """guard, then refuse or support, whose tool asks the agent `billing`. Each kind of step calls `look`."""

    class Model(ChatOpenAI):
        def _generate(self, *args, **options):
            look()
            return super()._generate(*args, **options)

    llm = Model(model="gpt-4o", base_url=model.openai_url, api_key="unused")

    @tool
    def find_invoice(order_id: str, year: int) -> str:
        """Find an order's invoice."""
        look()
        return "Paid"

    billing = create_agent(llm, tools=[find_invoice], name="billing")

    @tool
    def ask_billing(question: str) -> str:
        """Ask the billing agent."""
        return billing.invoke({"messages": question})["messages"][-1].text

    def guard(state):
        check = ChatPromptTemplate([("user", "Is this safe? {text}")]) | llm | StrOutputParser()
        return {"safe": check.invoke({"text": state["messages"][-1].text}) == "SAFE"}

    def after_guard(state):
        look()
        return "support" if state["safe"] else "refuse"

    graph = StateGraph(Desk)
    graph.add_node(guard)
    graph.add_node("refuse", lambda _: {"messages": [("assistant", "I cannot help with that.")]})
    graph.add_node("support", lambda state: {"messages": llm.bind_tools([ask_billing]).invoke(state["messages"])})
    graph.add_node("tools", ToolNode([ask_billing]))
    graph.add_edge(START, "guard")
    graph.add_conditional_edges("guard", after_guard, ["support", "refuse"])
    graph.add_conditional_edges("support", tools_condition, ["tools", END])
    graph.add_edge("tools", "support")
    return graph.compile(name="desk")


def run_desk(model, watcher, style="sync"):
    """Returns the ended turn. `watcher.moments` has the running ones."""
    invoice = call("find_invoice", order_id="123", year=2024)
    model.script("SAFE", call("ask_billing", question="Was 123 paid?"), invoice, "Yes.", ANSWER)
    graph = desk(model, watcher.look)
    request = {"messages": [("user", QUESTION)]}, {"configurable": {"thread_id": "chat-1"}}
    result = asyncio.run(graph.ainvoke(*request)) if style == "async" else graph.invoke(*request)
    assert result["messages"][-1].text == ANSWER
    watcher.look()
    return watcher.moments.pop()


def while_the_tool_ran(watcher):
    (turn,) = (turn for turn in watcher.moments if running(turn)[-1]["name"] == "find_invoice")
    return turn


def test_running_steps_have_their_kind_and_input(model, watcher):
    watcher.start()
    run_desk(model, watcher)
    turn = while_the_tool_ran(watcher)
    assert pick(turn, "status", "user_message", "conversation_id") == ("running", QUESTION, "chat-1")
    outer, inner = running(turn, "tool")
    assert pick(inner, "name", "input") == ("find_invoice", {"order_id": "123", "year": 2024})
    # OpenInference leaves out the name of a lone argument that is text.
    assert outer["name"] == "ask_billing" and "Was 123 paid?" in json.dumps(outer["input"])
    assert "billing" in [span["name"] for span in running(turn, "agent")]
    (guards_call,) = running(watcher.moments[0], "llm")
    assert guards_call["model"] == "gpt-4o"
    assert f"Is this safe? {QUESTION}" in json.dumps(guards_call["input"])


def test_reading_the_runs_early_logs_nothing(model, watcher, caplog):
    """OpenInference logs an error of its own when the sub-agent ends, since its `messages` is a string."""
    watcher.start()
    logged = []
    model.script("SAFE", call("ask_billing", question="Was 123 paid?"), "Yes.", ANSWER)
    with caplog.at_level(logging.DEBUG, "agent_steps"):
        desk(model, lambda: logged.append(caplog.text)).invoke({"messages": [("user", QUESTION)]})
    *until_the_sub_agent_ends, _ = logged
    assert set(until_the_sub_agent_ends) == {""}


@pytest.mark.parametrize("style", ["sync", "async"])
def test_no_step_changes_its_shape_when_it_ends(model, watcher, style):
    watcher.start()
    ended = run_desk(model, watcher, style)
    assert pick(ended, "status", "final_text") == ("ok", ANSWER)
    shapes = {span["id"]: pick(span, *SHAPE) for span in ended["spans"]}
    seen = [span for turn in watcher.moments for span in running(turn)]
    assert {"desk", "guard", "after_guard", "support", "tools", "billing"} <= {span["name"] for span in seen}
    assert [pick(span, *SHAPE) for span in seen] == [shapes[span["id"]] for span in seen]


@pytest.mark.parametrize("way", ["variable", "config", "block"])
def test_hidden_inputs_stay_hidden(watcher, monkeypatch, way):
    if way == "variable":
        monkeypatch.setenv("OPENINFERENCE_HIDE_INPUTS", "true")
    watcher.start(TraceConfig(hide_inputs=True) if way == "config" else None)
    with using_trace_config(hide_inputs=True) if way == "block" else nullcontext():
        RunnableLambda(lambda _: watcher.look(), name="check").invoke("a private matter")
    (turn,) = watcher.moments
    assert running(turn)[0]["attributes"]["openinference.span.kind"] == "CHAIN"
    assert "private" not in json.dumps(turn)


def test_the_limit_on_a_values_length_holds(watcher):
    watcher.start(limits=SpanLimits(max_span_attribute_length=9))
    RunnableLambda(lambda _: watcher.look(), name="check").invoke("the start, and the rest")
    assert running(watcher.moments[0])[0]["input"] == "the start"


def test_the_real_span_is_left_alone(watcher):
    watcher.start()

    def check(_):
        return watcher.look(), dict(get_current_span().attributes)

    with using_metadata({"shop": "north"}):
        turn, attributes = RunnableLambda(check).invoke("Hello", {"metadata": {"desk": "front"}})
    assert attributes == {"metadata": '{"shop": "north"}'}
    sent = json.dumps(running(turn)[0]["attributes"])
    assert "north" in sent and "front" in sent


def test_parallel_runs_of_one_name_each_have_their_own_input(watcher):
    watcher.start()
    orders = [f"order {number}" for number in range(8)]
    all_started = threading.Barrier(len(orders), action=watcher.look, timeout=30)
    lookup = RunnableLambda(lambda order: (all_started.wait(), order)[1], name="lookup")
    RunnableLambda(lambda _: lookup.batch(orders, {"max_concurrency": len(orders)}), name="all").invoke("go")
    inputs = {span["id"]: span["input"] for span in running(watcher.moments[0]) if span["name"] == "lookup"}
    assert sorted(inputs.values()) == orders
    assert inputs == {span["id"]: span["output"] for span in watcher.look()["spans"] if span["name"] == "lookup"}


def test_with_other_internals_a_running_span_has_only_its_name(watcher, monkeypatch):
    watcher.start()
    monkeypatch.delattr("openinference.instrumentation.get_current_trace_config")
    RunnableLambda(lambda _: watcher.look() and "Done", name="check").invoke("Hello")
    assert [pick(span, "name", "input") for span in running(watcher.moments[0])] == [("check", None)]
    assert pick(watcher.look(), "status", "user_message") == ("ok", "Hello")
