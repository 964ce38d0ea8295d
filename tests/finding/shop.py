"""Seeded turns with every kind of label, and a plain reading of the filters to check the server against."""

import json
import operator
import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from finding.turns import llm, tool, turn, wait_for_index
from support import Server
from support.traces import Json, at

WORDS = ["red", "lamp", "blue", "chair", "late", "parcel"]
TOOLS = ["refund", "quote", "search_docs"]
COMPARISONS = {"<=": operator.le, ">=": operator.ge, "<": operator.lt, ">": operator.gt}


@dataclass
class Order:
    id: str
    start: int
    seconds: int
    cost: float | None
    text: str
    labels: dict[str, set[str]] = field(default_factory=dict)
    calls: list[Json] = field(default_factory=list)
    spans: list[Json] = field(default_factory=list)
    scores: Json = field(default_factory=dict)

    def label(self, name: str, *values: Any) -> None:
        self.labels.setdefault(name, set()).update(str(value) for value in values if value is not None)


def _call(dice: random.Random, place: int, order: Order) -> Json:
    name, fate = dice.choice(TOOLS), dice.choice(["fine"] * 5 + ["thrown", "hidden", "empty"])
    # A long list first, so that the server must read some calls to find the values after it.
    padding = {"all": list(range(60))} if dice.random() < 0.25 else {}
    items = [{"sku": sku} for sku in dice.sample("ABC", 2)]
    arguments = {**padding, "amount": dice.choice([5, 84.5, 8450, "90"]), "items": items, "place": place}
    outputs = {"hidden": {"error": "declined"}, "empty": {"documents": []}, "thrown": None}
    output = outputs.get(fate, {**padding, "state": dice.choice(["sent", "held"]), "days": dice.randrange(4)})
    order.label("tool", name)
    if fate == "hidden" or (fate, name) == ("empty", "search_docs"):
        flag = "error_in_result" if fate == "hidden" else "empty_retrieval"
        order.label("flag", flag, f"{flag}:{name}")
    call = tool(f"call{place}", output, name=name, input=arguments)
    if fate == "thrown":
        order.label("failed_tool", name)
        order.label("cause", f"{name}: Gave up after … tries")
        call.update(status="error", error=f"Gave up after {dice.randrange(9)} tries")
    return call


def _order(number: int, dice: random.Random) -> Order:
    cost, text = dice.choice([None, 0.001, 0.07, 0.3]), " ".join(dice.choices(WORDS, k=4))
    order = Order(f"o{number}", dice.randrange(30) * 600, dice.randint(1, 6), cost, text)
    order.calls = [_call(dice, place, order) for place in range(dice.randrange(4))]
    named = {"project": ["shop", "depot"], "release": ["1.4", "1.40", "2", None], "prompt": ["p1", "p2"]}
    fields: Json = {name: dice.choice(values) for name, values in named.items()}
    user, tags = dice.choice(["u1", "u2", "u3", None]), dice.sample(["beta", "eu", "vip"], dice.randrange(3))
    metadata = dice.choice([{}, {"plan": "pro", "seats": 3}, {"plan": "free", "seats": 20}, {"plan": "<1"}])
    order.scores = dice.choice([{}, {"helpful": 1}, {"helpful": 0, "tone": "rude"}, {"helpful": 0.5, "tone": "kind"}])
    model, agent = dice.choice(["small", "large"]), dice.choice(["support", "sales"])
    origin = dice.choice([{}] * 8 + [{"forked_from": "o0"}, {"test_run": "nightly"}])
    for name, value in {**fields, **origin, "user": user, "model": model, "agent": agent}.items():
        order.label(name, value)
    order.label("tag", *tags)
    for family, values in [("meta", metadata), ("score", order.scores)]:
        for key, value in values.items():
            order.label(f"{family}.{key}", value)
    order.label("score", *order.scores)
    steps = [*order.calls, llm("reply", model=model, cost_usd=cost)]
    fields.update(origin, name=agent, agent=agent, user_id=user, tags=tags, metadata=metadata, input=text)
    order.spans = turn(order.id, *steps, start=order.start, seconds=order.seconds, **fields)
    return order


def fill(server: Server, count: int = 150) -> list[Order]:
    dice = random.Random(17)
    orders = [_order(number, dice) for number in range(count)]
    for order in orders:
        order.spans[0]["scores"] = [{"name": name, "value": value} for name, value in order.scores.items()]
    # Only an export can say that a turn is a fork or a test.
    lines = [json.dumps({"agent_steps": 2, "turn": {"id": order.id}, "spans": order.spans}) for order in orders]
    assert server.post("/api/v1/import", "\n".join(lines).encode())["problems"] == []
    wait_for_index(server)
    return orders


def _passes(value: Any, wanted: str) -> bool:
    for sign, holds in COMPARISONS.items():
        if wanted.startswith(sign):
            try:
                return bool(holds(float(value), float(wanted.removeprefix(sign))))
            except (TypeError, ValueError):
                return False
    return str(value) == wanted.removeprefix("=")


def _at_path(value: Any, path: list[str]) -> Iterator[Any]:
    if isinstance(value, list):
        if path and path[0].isdigit():
            yield from _at_path(value[int(path[0])], path[1:])
        else:
            for item in value:
                yield from _at_path(item, path)
    elif not path:
        yield value
    elif isinstance(value, dict) and path[0] in value:
        yield from _at_path(value[path[0]], path[1:])


def _call_passes(call: Json, name: str, wanted: str) -> bool:
    return any(_passes(value, wanted) for value in _at_path(call, name.split(".")))


def _holds(order: Order, name: str, wanted: str) -> bool:
    special: dict[str, Callable[[], bool]] = {
        "has": lambda: bool(order.labels.get(wanted)),
        "lacks": lambda: not order.labels.get(wanted),
        "duration_ms": lambda: _passes(order.seconds * 1000, wanted),
        "cost_usd": lambda: _passes(order.cost, wanted),
        "q": lambda: wanted in order.text.split(),
        "phrase": lambda: f" {wanted} " in f" {order.text} ",
        "without": lambda: f" {wanted} " not in f" {order.text} ",
        "from": lambda: at(order.start) >= wanted,
        "to": lambda: at(order.start) < wanted,
        "run": lambda: wanted in order.labels.get("test_run", ()),
        "forks": lambda: wanted == "true" or "forked_from" not in order.labels,
        "tests": lambda: True,
        "sort": lambda: True,
    }
    if name in special:
        return special[name]()
    return any(_passes(value, wanted) for value in order.labels.get(name, ()))


def matches(order: Order, filters: list[tuple[str, str]]) -> bool:
    if "test_run" in order.labels and not {"run", "tests"} & {name for name, _ in filters}:
        return False
    on_calls = [pair for pair in filters if pair[0].startswith(("input", "output"))]
    if not all(_holds(order, *pair) for pair in filters if pair not in on_calls):
        return False
    if named := dict(filters).get("tool"):
        own = [call for call in order.calls if call["name"] == named]
        return any(all(_call_passes(call, *pair) for pair in on_calls) for call in own)
    return all(any(_call_passes(call, *pair) for call in order.calls) for pair in on_calls)
