from __future__ import annotations

import asyncio
import enum
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from typing import Literal

import jsonschema
import pydantic
import pydantic_ai
import pytest
from agno.tools.function import Function
from opentelemetry.sdk.trace import TracerProvider
from pydantic_ai.models.test import TestModel as FakeModel

from agent_steps import Rejected, approval
from recorder import wait_until

APPROVE = {"decision": "approve"}


def refund(order_id: str, amount: float = 5.0) -> str:
    """Refund an order."""
    return f"{order_id}: {amount}"


def forbidden(order_id: str = "1") -> None:
    pytest.fail("the tool ran without approval")


def ending(recorder):
    return wait_until(lambda: [span for span in recorder.native_spans() if "ended_at" in span])[0]


def test_waits_for_approval_then_runs_and_reports(recorder):
    with ThreadPoolExecutor() as pool:
        result = pool.submit(approval(conversation_id="c1")(refund), "123")
        wait_until(lambda: len(recorder.accepted("/decision")) >= 2)
        assert not result.done()
        recorder.decisions.put(APPROVE)
        assert result.result() == "123: 5.0"
    paused = recorder.native_spans()[0]
    turn_id, span_id = paused.pop("turn_id"), paused.pop("id")
    assert recorder.accepted("/decision")[0].path == f"/api/v1/turns/{turn_id}/spans/{span_id}/decision"
    schema = paused.pop("attributes")["parameters"]
    assert paused.pop("pause") == {"schema": schema, "output": "allowed"}
    assert schema == {
        "type": "object",
        "properties": {"order_id": {"type": "string"}, "amount": {"type": "number"}},
        "required": ["order_id"],
        "additionalProperties": False,
    }
    assert paused == {
        "conversation_id": "c1",
        "kind": "tool",
        "name": "refund",
        "status": "paused",
        "input": {"order_id": "123", "amount": 5.0},
    }
    assert ending(recorder).items() >= {"id": span_id, "status": "ok", "output": "123: 5.0"}.items()


def test_rejection_carries_the_reason(recorder):
    recorder.decisions.put({"decision": "reject", "reason": "Too much"})
    with pytest.raises(Rejected) as caught:
        approval(forbidden)()
    assert caught.value.reason == "Too much"


class Speed(enum.Enum):
    SLOW = "slow"
    FAST = "fast"


class Street(pydantic.BaseModel):
    name: str


class Address(pydantic.BaseModel):
    street: Street


@dataclass
class Item:
    due: date


def test_an_answer_is_the_result_and_nothing_runs(recorder):
    @approval
    def next_item() -> Item:
        forbidden()

    @approval
    async def next_item_async() -> Item:
        forbidden()

    for _ in range(2):
        recorder.decisions.put({"decision": "answer", "output": {"due": "2030-01-02"}})
    assert next_item() == asyncio.run(next_item_async()) == Item(date(2030, 1, 2))
    assert ending(recorder).items() >= {"status": "ok", "output": {"due": "2030-01-02"}}.items()


def test_edits_arrive_as_the_hinted_types(recorder):
    @approval(hide=["key"])
    def ship(
        to: Address, /, items: list[Item], *tags: str, speed: Speed | None, box: Literal["S", "L"], key, raw, **more
    ):
        return to, items, tags, speed, box, key, raw, more

    raw = object()
    edited = {
        "to": {"street": {"name": "New"}},
        "items": [{"due": "2030-01-02"}],
        "tags": ["gift"],
        "speed": "fast",
        "box": "L",
        "raw": str(raw),
        "more": {"floor": 2},
    }
    recorder.decisions.put({**APPROVE, "input": edited})
    result = ship(Address(street=Street(name="Old")), [], speed=None, box="S", key="secret", raw=raw)
    to, items = Address(street=Street(name="New")), [Item(date(2030, 1, 2))]
    assert result == (to, items, ("gift",), Speed.FAST, "L", "secret", raw, {"floor": 2})
    paused = recorder.native_spans()[0]
    assert "secret" not in str(paused)
    schema = jsonschema.Draft202012Validator(paused["attributes"]["parameters"])
    assert schema.is_valid(paused["input"])
    assert schema.is_valid(edited)
    assert not schema.is_valid({**edited, "to": {"street": {"name": 1}}})


class Payment(pydantic.BaseModel, frozen=True):
    count: int
    key: pydantic.SecretStr
    dry_run: bool = pydantic.Field(default=False, exclude=True)


def test_an_edit_keeps_what_json_cannot_show(recorder):
    @approval
    def pay(payments: list[Payment], sums: dict):
        return payments, sums

    first, second = (Payment(count=count, key=f"key{count}", dry_run=True) for count in (1, 2))
    shown = [payment.model_dump(mode="json") for payment in (first, second)]
    edited = {"payments": [shown[0], {**shown[1], "count": 9}], "sums": {"1": "1.50", "note": "new"}}
    recorder.decisions.put({**APPROVE, "input": edited})
    payments, sums = pay([first, second], {1: Decimal("1.50"), "note": "old"})
    assert payments == [first, Payment(count=9, key="key2", dry_run=True)] and second.count == 2
    assert sums == {1: Decimal("1.50"), "note": "new"}

    recorder.decisions.put({**APPROVE, "input": {"payments": shown[1:], "sums": {}}})
    assert pay([first, second], {}) == ([second], {})


@pytest.mark.parametrize("counts", [[2, 9], [9]], ids=["swapped", "removed"])
def test_an_edit_that_could_give_one_item_anothers_secret_is_a_no(recorder, counts):
    @approval
    def pay(payments: list[Payment]):
        raise AssertionError

    edited = {"payments": [{"count": count, "key": "**********"} for count in counts]}
    recorder.decisions.put({**APPROVE, "input": edited})
    with pytest.raises(Rejected, match="do not fit"):
        pay([Payment(count=1, key="one"), Payment(count=2, key="two")])


@dataclass
class Price:
    dollars: int

    def __post_init__(self):
        self.cents = self.dollars * 100


class Patch(pydantic.BaseModel):
    name: str = ""
    note: str = ""
    size: int = 0
    _owner = pydantic.PrivateAttr()
    _id = pydantic.PrivateAttr(default_factory=object)


def test_an_edit_reaches_what_is_derived_from_it_and_nothing_else(recorder):
    @approval
    def update(price: Price, patch: Patch):
        return price.cents, patch.model_dump(exclude_unset=True), price.shop, patch._owner, patch._id

    edited = {"price": {"dollars": 5}, "patch": {"name": "a", "note": "b", "size": 0}}
    recorder.decisions.put({**APPROVE, "input": edited})
    price, patch = Price(500), Patch(name="a")
    price.shop, patch._owner = "shop", "owner"
    assert update(price, patch) == (500, {"name": "a", "note": "b"}, "shop", "owner", patch._id)


@pytest.mark.parametrize("edited", [{"order_id": 1}, {"other": "1"}])
def test_edits_that_do_not_fit_are_a_no(recorder, edited):
    recorder.decisions.put({**APPROVE, "input": edited})
    with pytest.raises(Rejected, match="do not fit"):
        approval(forbidden)()
    assert ending(recorder)["status"] == "error"


@pytest.mark.parametrize(
    "answer", [{}, [], "approve", {"decision": "maybe"}, {"decision": "answer"}, {**APPROVE, "input": []}]
)
def test_an_unclear_answer_is_a_no(recorder, answer):
    recorder.decisions.put(answer)
    with pytest.raises(Rejected, match="not a decision"):
        approval(forbidden)()


def test_an_unreachable_server_is_a_no(recorder):
    recorder.stop()
    with pytest.raises(Rejected, match="cannot reach"):
        approval(forbidden)()


@pytest.mark.parametrize("statuses", [[401], [200, 404]])
def test_a_refusal_is_a_no(recorder, statuses):
    recorder.statuses = statuses.copy()
    with pytest.raises(Rejected, match=f"answered {statuses[-1]}"):
        approval(forbidden)()


def test_a_timeout_is_a_no_and_ends_the_pause(recorder):
    with pytest.raises(Rejected, match="Nobody decided"):
        approval(timeout=0.1)(forbidden)()
    assert ending(recorder)["status"] == "cancelled"


def test_survives_503_and_a_restart(recorder):
    recorder.statuses = [503, 200, 503]
    with ThreadPoolExecutor() as pool:
        result = pool.submit(approval(refund), "1")
        wait_until(lambda: recorder.accepted("/decision"))
        recorder.stop()
        with pytest.raises(Exception) as still_waiting:
            result.result(timeout=0.6)
        assert still_waiting.typename == "TimeoutError"
        recorder.start()
        recorder.decisions.put(APPROVE)
        assert result.result() == "1: 5.0"


def test_a_server_that_stays_away_is_a_no(recorder):
    with ThreadPoolExecutor() as pool:
        result = pool.submit(approval(reconnect=0.3)(forbidden))
        wait_until(lambda: recorder.accepted("/decision"))
        recorder.stop()
        with pytest.raises(Rejected, match="Lost the server"):
            result.result()


def test_beats_while_running_and_reports_the_error(recorder):
    @approval
    def slow():
        wait_until(recorder.heartbeats)
        raise ValueError("no stock")

    recorder.decisions.put(APPROVE)
    with pytest.raises(ValueError, match="no stock"):
        slow()
    span = ending(recorder)
    assert (span["status"], span["error"]) == ("error", "ValueError: no stock")
    assert recorder.heartbeats()[0] == [span["turn_id"]]


def test_async_joins_the_active_trace_and_leaves_the_loop_free(recorder):
    @approval
    async def double(number: int):
        return number * 2

    async def main():
        task = asyncio.create_task(double(1))
        await asyncio.to_thread(wait_until, recorder.native_spans)
        recorder.decisions.put({**APPROVE, "input": {"number": 21}})
        return await task

    with TracerProvider().get_tracer("test").start_as_current_span("agent") as span:
        assert asyncio.run(main()) == 42
    paused = recorder.native_spans()[0]
    assert (paused["turn_id"], paused["parent_id"]) == (f"{span.context.trace_id:032x}", f"{span.context.span_id:016x}")


def test_cancelling_the_task_ends_the_pause(recorder):
    @approval
    async def tool():
        forbidden()

    async def main():
        task = asyncio.create_task(tool())
        await asyncio.to_thread(wait_until, recorder.native_spans)
        task.cancel()

    asyncio.run(main())
    assert ending(recorder)["status"] == "cancelled"


def test_uses_the_full_token(recorder, monkeypatch):
    monkeypatch.setenv("AGENT_STEPS_INGEST_TOKEN", "ingest")
    monkeypatch.setenv("AGENT_STEPS_TOKEN", "full")
    recorder.decisions.put(APPROVE)
    approval(refund)("1")
    assert {request.authorization for request in recorder.requests} == {"Bearer full"}


def test_frameworks_derive_the_same_schema():
    assert Function.from_callable(approval(refund)).to_dict() == Function.from_callable(refund).to_dict()
    assert pydantic_ai.Tool(approval(refund)).tool_def == pydantic_ai.Tool(refund).tool_def


def test_a_framework_context_is_passed_but_not_shown(recorder):
    agent = pydantic_ai.Agent(FakeModel(), deps_type=str)

    @agent.tool
    @approval
    def lookup(ctx: pydantic_ai.RunContext[str], order_id: str) -> str:
        return f"{ctx.deps} {order_id}"

    recorder.decisions.put({**APPROVE, "input": {"order_id": "7"}})
    assert "shop 7" in asyncio.run(agent.run("Look it up", deps="shop")).output
    assert list(recorder.native_spans()[0]["input"]) == ["order_id"]


def test_misuse_fails_at_decoration():
    def generator():
        yield

    with pytest.raises(TypeError, match="generator"):
        approval(generator)
    with pytest.raises(TypeError, match="no such parameter"):
        approval(hide=["typo"])(refund)
