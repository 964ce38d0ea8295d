"""Every count in Insights is the total of the list behind it."""

from collections import Counter

import pytest

from finding.shop import fill, matches
from finding.turns import page, total
from support.traces import pick

KEYS = ["release", "user", "tag", "flag", "prompt", "project", "tool", "cause", "meta.plan", "score.helpful"]
SCOPES = [[], [("release", "2")], [("project", "shop"), ("input.amount", ">80")]]


@pytest.fixture(scope="module")
def orders(store):
    return fill(store)


def insights(store, filters):
    return page(store, filters, "/api/v1/insights")


def counter(store, scope):
    return lambda *filters: total(store, [*scope, *map(tuple, filters), ("forks", "false")])


def assert_period(period, count, *filters):
    lists = {"turns": [], "flagged_turns": [("has", "flag")], "turns_with_failed_steps": [("failed", "true")]}
    assert {name: period[name] for name in lists} == {name: count(*filters, *it) for name, it in lists.items()}, filters


@pytest.mark.parametrize("scope", SCOPES, ids=["all", "release", "argument"])
def test_the_total_the_problems_the_rows_and_the_scores_lead_to_their_turns(store, orders, scope):
    figures, count = insights(store, scope), counter(store, scope)
    assert_period(figures["total"], count)
    assert figures["problems"] and figures["tools"] and figures["scores"]
    for problem in figures["problems"]:
        assert problem["turns"] == sum(problem["trend"]) == count(*problem["filters"]), problem["title"]
    for key in ["agent", "model", "tool"]:
        for row in figures[f"{key}s"]:
            name = row["sum"]["name"]
            # `tool` would also say whose arguments the scope is about.
            used = ("other_tool" if key == "tool" else key, name)
            assert pick(row, "turns", "failed_turns") == (count(used), count((f"failed_{key}", name)))
    for row in figures["scores"]:
        key = f"score.{row['name']}"
        assert row["turns"] == count(("has", key))
        assert row["values"] and row["values"] == {value: count((key, value)) for value in row["values"]}


def test_each_bar_leads_to_its_turns(store, orders):
    count = counter(store, [("tag", "eu")])
    bars = insights(store, [("tag", "eu")])["buckets"]
    assert [bar["turns"] for bar in bars] == [count(("from", bar["from"]), ("to", bar["to"])) for bar in bars]


def test_each_group_of_each_label_leads_to_its_turns(store, orders):
    count = counter(store, [])
    for key in KEYS:
        groups = insights(store, [("group_by", key)])["groups"]
        assert len(groups) > 1 and groups == sorted(groups, key=lambda group: -group["turns"])
        for group in groups:
            name = group["name"]
            pair = ("lacks", key) if name is None else (key, f"={name}" if "." in key else name)
            assert_period(group, count, pair)
    refused = store.http.get("/api/v1/insights?group_by=colour")
    assert refused.status_code == 400 and "meta.KEY" in refused.json()["error"]


def test_a_problem_and_a_group_know_their_users_cost_and_scores(store, orders):
    def those(*filters):
        return [order for order in orders if matches(order, [*map(tuple, filters), ("forks", "false")])]

    figures = insights(store, [("group_by", "prompt")])
    assert {problem["kind"] for problem in figures["problems"]} == {"failure", "flag"}
    for problem in figures["problems"]:
        own = those(*problem["filters"])
        users = Counter(user for order in own for user in order.labels["user"])
        assert problem["top_users"] == sorted(users, key=lambda user: (-users[user], user))
        assert problem["users"] == len(users)
        assert problem["cost_usd"] == pytest.approx(sum(order.cost or 0 for order in own))
        released = [order for order in own if order.labels["release"]]
        start = min(order.start for order in released)
        assert any(problem["first_release"] in it.labels["release"] for it in released if it.start == start)
    for group in figures["groups"]:
        values = [it.scores["helpful"] for it in those(("prompt", group["name"]), ("has", "score.helpful"))]
        mean = pytest.approx(sum(values) / len(values))
        assert group["scores"] == [{"name": "helpful", "count": len(values), "mean": mean}]


def test_forks_and_test_turns_are_left_out_unless_asked_for(store, orders):
    forks, tests = (sum(name in order.labels for order in orders) for name in ("forked_from", "test_run"))
    asked = [[], [("forks", "true")], [("forks", "true"), ("tests", "true")], [("run", "nightly")]]
    counts = [insights(store, filters)["total"]["turns"] for filters in asked]
    assert forks and tests and counts == [len(orders) - forks - tests, len(orders) - tests, len(orders), tests]
