"""Every filter, alone and mixed, against a plain reading of what it means."""

import random

import pytest

from finding.shop import TOOLS, WORDS, fill, matches
from finding.turns import found, page, total
from support.traces import at

LABELS = ["release", "tag", "flag", "user", "score", "score.tone", "meta.plan", "failed_tool"]
REPEATABLE = {
    "release": ["1.4", "1.40", "2", "3"],
    "tag": ["beta", "eu", "vip"],
    "prompt": ["p1", "p2"],
    "agent": ["support", "sales"],
    "model": ["small", "large"],
    "flag": ["error_in_result", "error_in_result:quote", "empty_retrieval", "loop"],
    "failed_tool": TOOLS,
    "cause": ["refund: Gave up after … tries"],
    "has": LABELS,
    "lacks": LABELS,
    "meta.plan": ["pro", "free", "=<1"],
    "meta.seats": ["3", ">3", ">=3", "<20"],
    "score.helpful": ["0", "1", "0.5", "<1", ">=0.5"],
    "score.tone": ["rude", ">0"],
    "input.amount": ["84.5", "90", ">85", "<=84.5", ">1000", "6"],
    "input.items.sku": ["A", "Z"],
    "input.items.1.sku": ["B"],
    "input.all": ["59"],
    "output.state": ["held"],
    "output.days": ["0", ">1"],
    "duration_ms": [">3000", ">=3000", "<2000", "4000"],
    "cost_usd": [">0.07", "<=0.07", "0.3", "<0.01"],
    "phrase": ["red lamp", "late parcel", "lamp"],
    "without": ["red", "blue chair", "unicorn"],
}
SINGLE = {
    "tool": TOOLS,
    "project": ["shop"],
    "user": ["u1"],
    "q": WORDS[:2],
    "from": [at(6000)],
    "to": [at(12_000)],
    "forks": ["false"],
    "tests": ["true"],
    "run": ["nightly"],
    "sort": ["cost", "duration"],
}


@pytest.fixture(scope="module")
def orders(store):
    return fill(store)


def expected(orders, filters):
    return {order.id for order in orders if matches(order, filters)}


def mixes(count):
    dice, values = random.Random(3), REPEATABLE | SINGLE
    for _ in range(count):
        names = dice.choices(list(REPEATABLE), k=dice.randint(1, 2)) + dice.sample(list(SINGLE), dice.randrange(3))
        yield [(name, dice.choice(values[name])) for name in names]


def test_each_filter_finds_and_counts_exactly_its_turns(store, orders):
    for pair in [(name, value) for name, values in (REPEATABLE | SINGLE).items() for value in values]:
        listed = page(store, [pair, ("limit", 1)])
        wanted = expected(orders, [pair])
        assert (found(store, pair), listed["total"]) == (wanted, len(wanted)), pair


def test_mixed_filters_all_hold_in_the_list_and_in_insights(store, orders):
    sizes = []
    for filters in mixes(60):
        wanted = expected(orders, filters)
        assert found(store, *filters) == wanted, filters
        assert total(store, filters) == len(wanted), filters
        with_forks = filters if "forks" in dict(filters) else [*filters, ("forks", "true")]
        assert page(store, with_forks, "/api/v1/insights")["total"]["turns"] == len(wanted), filters
        sizes.append(len(wanted))
    assert sum(size > 1 for size in sizes) > len(sizes) / 2


def test_with_a_tool_its_arguments_and_result_are_those_of_one_call(store, orders):
    pairs = [("input.amount", ">1000"), ("output.state", "held")]
    same_call = [("tool", "refund"), *pairs]
    assert found(store, *same_call) == expected(orders, same_call)
    assert found(store, *same_call) < found(store, *pairs) & found(store, ("tool", "refund"))


@pytest.mark.parametrize("sort", ["time", "cost"])
def test_pages_of_a_filter_hold_each_turn_once_and_all_give_the_same_total(store, orders, sort):
    for pair in [("tag", "eu"), ("input.amount", "8450"), ("phrase", "red lamp"), ("without", "blue chair")]:
        wanted, listed, cursor = expected(orders, [pair]), [], ""
        while cursor is not None:
            part = page(store, [pair, ("sort", sort), ("limit", len(wanted) // 3), ("cursor", cursor)])
            assert part["total"] == len(wanted), pair
            listed += [turn["id"] for turn in part["turns"]]
            cursor = part["next_cursor"]
        assert sorted(listed) == sorted(wanted), pair


def test_ids_name_any_of_their_turns(store, orders):
    assert found(store, ("id", "o1"), ("id", "o2"), ("id", "absent")) == {"o1", "o2"}


def test_an_unknown_parameter_is_named_in_a_list_and_refused_by_an_export(store, orders):
    for path in ["/api/v1/turns", "/api/v1/insights"]:
        warnings = page(store, [("relase", "2"), ("meta.", "x"), ("tag", "eu")], path)["warnings"]
        assert len(warnings) == 2 and "`relase`" in warnings[0] and "`meta.`" in warnings[1]
    assert page(store, [("relase", "2")])["total"] == len(expected(orders, []))
    refused = store.http.get("/api/v1/export?relase=2")
    assert refused.status_code == 400 and "relase" in refused.json()["error"]


def test_a_value_that_makes_no_sense_is_refused_by_name(store):
    bad = {"flag": "odd", "has": "odd", "duration_ms": "slow", "cost_usd": ">NaN", "meta.a": "<b", "input.a": ">"}
    for name, value in bad.items():
        response = store.http.get("/api/v1/turns", params={name: value})
        assert response.status_code == 400 and f"`{name}`" in response.json()["error"], name
    assert store.http.get("/api/v1/turns", params=[("tag", n) for n in range(51)]).status_code == 400


def test_extreme_values_find_nothing_and_break_nothing(store, orders):
    texts = [(name, value) for name in ["release", "meta.a", "input.a", "phrase"] for value in ["\0", "'\"?%$_"]]
    for pair in [*texts, ("meta.\0", "a"), ("duration_ms", ">1e300"), ("cost_usd", "<-1"), ("id", "\0")]:
        assert found(store, pair) == set(), pair
