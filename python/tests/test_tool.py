from __future__ import annotations

import asyncio
import inspect
import json
import threading
from dataclasses import dataclass, field
from datetime import date

import pydantic
import pytest
from google.genai import _extra_utils as genai_calling
from google.genai.types import FunctionDeclaration
from langchain_core.tools import tool as langchain_tool
from opentelemetry.sdk.trace import TracerProvider

from agent_steps import RecordedError, Rejected, tool
from recorder import PATIENT_EXIT, wait_until


def lookup(order_id: str, days: int = 7) -> str:
    """Look up an order.

    Args:
        order_id: The order's number.
        days: How far back to look.
    """
    return f"{order_id}: {days}"


def forbidden():
    pytest.fail("the tool ran")


def cards(recorder, count=1):
    """The last state of each card, by name, once this many have ended."""
    wait_until(lambda: sum("ended_at" in span for span in recorder.native_spans()) >= count)
    merged = {}
    for span in recorder.native_spans():
        merged.setdefault(span["id"], {}).update(span)
    return {card["name"]: card for card in merged.values()}


def sent(recorder, route):
    return [json.loads(request.body) for request in recorder.accepted(f"/s3cret/tools/{route}")]


@pytest.fixture
def proxy(recorder, monkeypatch):
    monkeypatch.setenv("AGENT_STEPS_PROXY", f"{recorder.url}/s3cret")
    return recorder


@pytest.fixture(params=["sync", "async"])
def run(request):
    """Wraps a function as a sync or an async tool, and calls it."""

    def run(function, *args, returns=None):
        def plain(*args):
            return function(*args)

        async def awaited(*args):
            return function(*args)

        if returns:
            plain.__annotations__ = awaited.__annotations__ = {"return": returns}
        if request.param == "sync":
            return tool(name="work")(plain)(*args)
        return asyncio.run(tool(name="work")(awaited)(*args))

    return run


def test_the_card_runs_and_beats_then_gets_the_output(recorder, run):
    def work(number):
        wait_until(recorder.heartbeats)
        assert [span["status"] for span in recorder.native_spans()] == ["running"]
        return {"due": date(2030, 1, number)}

    assert run(work, 2) == {"due": date(2030, 1, 2)}
    wanted = {"kind": "tool", "status": "ok", "input": {"args": [2]}, "output": {"due": "2030-01-02"}}
    assert cards(recorder)["work"].items() >= wanted.items()


def test_the_card_gets_the_error(recorder, run):
    with pytest.raises(ZeroDivisionError):
        run(lambda: 1 / 0)
    wanted = {"status": "error", "error": "ZeroDivisionError: division by zero"}
    assert cards(recorder)["work"].items() >= wanted.items()


def test_the_input_is_what_a_model_would_write(recorder):
    class Shop:
        @tool(hide=["key"], conversation_id="c1")
        def find(self, text, key, limit=5, **filters):
            return limit

    assert Shop().find("hat", "secret", colour="red") == 5
    card = cards(recorder)["find"]
    assert (card["input"], card["conversation_id"]) == ({"text": "hat", "colour": "red"}, "c1")


def test_a_card_goes_under_the_innermost_span_or_tool(recorder):
    tracer = TracerProvider().get_tracer("test")

    @tool
    def outer():
        tool(name="direct")(lookup)("1")
        with tracer.start_as_current_span("step") as step:
            tool(name="in_step")(lookup)("1")
        return f"{step.context.span_id:016x}"

    with tracer.start_as_current_span("agent") as agent:
        step_id = outer()
    shown = cards(recorder, 3)
    assert {card["turn_id"] for card in shown.values()} == {f"{agent.context.trace_id:032x}"}
    parents = {name: card["parent_id"] for name, card in shown.items()}
    assert parents == {"outer": f"{agent.context.span_id:016x}", "direct": shown["outer"]["id"], "in_step": step_id}


def test_a_server_that_hangs_or_is_down_does_not_hold_the_function(recorder, run):
    recorder.hanging = True
    assert [run(lookup, "1") for _ in range(20)] == ["1: 7"] * 20
    recorder.stop()
    assert run(lookup, "2") == "2: 7"


def test_the_card_of_a_last_call_is_sent_at_exit(recorder, run_python):
    run_python(PATIENT_EXIT + "import agent_steps; agent_steps.tool(name='last')(lambda: 7)()")
    assert recorder.native_spans()[-1]["output"] == 7


def test_the_proxy_has_the_outcome_before_the_caller_does(proxy, run):
    proxy.starts.put({"id": "a"})
    assert run(lookup, "1") == "1: 7"
    assert sent(proxy, "end") == [{"id": "a", "output": "1: 7"}]
    proxy.starts.put({"id": "b"})
    with pytest.raises(ZeroDivisionError):
        run(lambda: 1 / 0)
    assert sent(proxy, "end")[1] == {"id": "b", "error": "ZeroDivisionError: division by zero"}
    assert sent(proxy, "start") == [{"name": "work", "input": {"args": ["1"]}}, {"name": "work", "input": {}}]
    assert proxy.native_spans() == []


@dataclass(frozen=True)
class Parcel:
    due: date
    label: str = field(init=False, default="")


class Order(pydantic.BaseModel):
    order_id: str = pydantic.Field(alias="orderId")


@pytest.mark.parametrize(
    ("returns", "output", "expected"),
    [
        (None, {"a": 1}, {"a": 1}),
        (None, None, None),
        ("Parcel", {"due": "2030-01-02", "label": ""}, Parcel(date(2030, 1, 2))),
        ("list[Order] | None", [{"orderId": "1"}], [Order(orderId="1")]),
        ("str", {"a": 1}, '{"a": 1}'),
        ("int", "42", 42),
        ("Order", "No such order", "No such order"),
        ("NotImported", {"a": 1}, {"a": 1}),
    ],
)
def test_a_recorded_output_comes_back_as_the_return_type(proxy, run, returns, output, expected):
    proxy.starts.put({"recorded": {"output": output}})
    assert run(forbidden, returns=returns) == expected
    assert sent(proxy, "end") == []


def test_a_recorded_error_is_raised(proxy, run):
    proxy.starts.put({"recorded": {"error": "KeyError: 7"}})
    with pytest.raises(RecordedError, match=r"^KeyError: 7$"):
        run(forbidden)


@pytest.mark.parametrize("answer", [{}, [], None, {"id": 1}, {"recorded": {}}])
def test_nothing_runs_on_an_unclear_answer(proxy, run, answer):
    proxy.starts.put(answer)
    with pytest.raises(Rejected, match="unclear answer"):
        run(forbidden)


def test_nothing_runs_if_the_proxy_refuses_or_is_gone(proxy, run):
    proxy.status = 409
    with pytest.raises(Rejected, match="answered 409"):
        run(forbidden)
    proxy.stop()
    with pytest.raises(Rejected, match="cannot reach") as caught:
        run(forbidden)
    assert "s3cret" not in str(caught.value)


def test_a_failed_end_is_ignored(proxy, run):
    proxy.statuses = [200, 500]
    proxy.starts.put({"id": "a"})
    assert run(lookup, "1") == "1: 7"


def test_the_loop_runs_while_the_proxy_is_asked_and_a_cancelled_call_is_ended(proxy):
    began = threading.Event()

    @tool
    async def wait():
        began.set()
        await asyncio.Event().wait()

    async def main():
        task = asyncio.create_task(wait())
        await asyncio.sleep(0)
        proxy.starts.put({"id": "a"})
        assert await asyncio.to_thread(began.wait, 15)
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    asyncio.run(main())
    assert sent(proxy, "end") == [{"id": "a", "error": "CancelledError"}]


def test_frameworks_derive_the_same_schema():
    def schemas(function):
        return (
            langchain_tool(function).tool_call_schema.model_json_schema(),
            FunctionDeclaration.from_callable_with_api_option(callable=function),
        )

    assert schemas(tool(lookup)) == schemas(lookup)


def test_the_openai_agents_sdk_derives_the_same_schema(run_python):
    # In a process of its own, since a folder of tests is also named `agents`.
    code = f"""
from agents import function_tool
from agent_steps import tool
{inspect.getsource(lookup)}
for made in (function_tool(lookup), function_tool(tool(lookup))):
    print(made.name, made.description, made.params_json_schema)
"""
    bare, wrapped = run_python(code).stdout.splitlines()
    assert wrapped == bare and "How far back" in wrapped


def test_frameworks_call_it(recorder):
    assert langchain_tool(tool(name="langchain")(lookup)).invoke({"order_id": "1", "days": 2}) == "1: 2"
    assert genai_calling.invoke_function_from_dict_args({"order_id": "2"}, tool(name="genai")(lookup)) == "2: 7"
    inputs = {name: card["input"] for name, card in cards(recorder, 2).items()}
    assert inputs == {"langchain": {"order_id": "1", "days": 2}, "genai": {"order_id": "2"}}


def test_misuse_fails_at_decoration():
    def generator():
        yield

    with pytest.raises(TypeError, match="generator"):
        tool(generator)
    with pytest.raises(TypeError, match="name="):
        tool("lookup")
    with pytest.raises(TypeError, match="no such parameter"):
        tool(hide=["typo"])(lookup)
