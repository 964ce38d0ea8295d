"""Insights and execution stats, against sums made here."""

import math
from collections import Counter
from datetime import datetime

import pytest

from support.generated import cost_of, fill
from support.traces import START, at, native, pick, usage


def percentiles(values):
    return {f"p{p}": sorted(values)[math.ceil(len(values) * p / 100) - 1] if values else None for p in (50, 95)}


def spending(calls):
    costs = [cost for call in calls if (cost := cost_of(call)) is not None]
    return {
        "input_tokens": sum(call["usage"]["input_tokens"] for call in calls) or None,
        "output_tokens": sum(call["usage"]["output_tokens"] for call in calls) or None,
        "cost_usd": pytest.approx(sum(costs)) if costs else None,
        "unpriced_calls": len(calls) - len(costs),
    }


def assert_holds(figures, expected):
    assert {key: figures[key] for key in expected} == expected


def assert_period(period, turns):
    calls = [call for turn in turns for call in turn.calls]
    expected = {
        "turns": len(turns),
        "failed_turns": sum(turn.labels["status"] == "error" for turn in turns),
        "latency_ms": percentiles([turn.seconds * 1000 for turn in turns]),
        "ttft_ms": percentiles([call["ttft_ms"] for call in calls]),
    }
    assert_holds(period, {**expected, **spending(calls)})


def seconds(time):
    return (datetime.fromisoformat(time) - START).total_seconds()


def test_totals_and_charts_equal_independent_sums(database, server):
    made = fill(server)
    insights = server.get("/api/v1/insights")
    assert_period(insights["total"], made)
    assert sum(bucket["turns"] for bucket in insights["buckets"]) == len(made)
    for bucket in insights["buckets"]:
        assert_period(bucket, [turn for turn in made if seconds(bucket["from"]) <= turn.start < seconds(bucket["to"])])

    filtered = server.get("/api/v1/insights", project="shop", **{"from": at(1200), "to": at(12000)})
    assert_period(filtered["total"], [t for t in made if t.labels["project"] == "shop" and 1200 <= t.start < 12000])


def test_tables_equal_independent_sums_and_each_row_leads_to_its_turns(database, server):
    made = fill(server)
    insights = server.get("/api/v1/insights")
    calls, tools = [call for turn in made for call in turn.calls], [tool for turn in made for tool in turn.tools]
    assert [len(insights[table]) for table in ("models", "agents", "tools")] == [3, 3, 2]
    for row in insights["models"]:
        own = [call for call in calls if call["model"] == row["sum"]["name"]]
        assert_holds(row["sum"], {"api_calls": len(own), "runtime_ms": 1000 * len(own), **spending(own)})
    for row in insights["agents"]:
        own = [call for turn in made if turn.labels["agent"] == row["sum"]["name"] for call in turn.calls]
        assert_holds(row["sum"], spending(own))
    for row in insights["tools"]:
        own = [tool for tool in tools if tool["name"] == row["sum"]["name"]]
        assert_holds(row["sum"], {"api_calls": len(own), "errors": sum("error" in tool for tool in own)})
    for name in ("model", "agent", "tool"):
        for row in insights[f"{name}s"]:
            assert len(server.turns(limit=1000, **{name: row["sum"]["name"]})) == row["turns"]

    timeouts = {cause["name"]: cause["times"] for cause in insights["errors"] if "Timed out" in cause["name"]}
    assert timeouts == Counter(f"{tool['name']}: Timed out after … s" for tool in tools if "error" in tool)
    for cause in insights["errors"]:
        assert len(server.turns(limit=1000, cause=cause["name"])) == cause["turns"]

    repeats = {turn.id: Counter((tool["name"], tool["input"]["page"]) for tool in turn.tools) for turn in made}
    looping = {id for id, counts in repeats.items() if max(counts.values(), default=0) >= 3}
    assert looping and {turn["id"] for turn in server.turns(looping=True)} == looping
    assert sum(loop["turns"] for loop in insights["loops"]) == len(looping)


def test_a_conversations_stats_are_the_sum_of_its_turns(database, server):
    own = [turn for turn in fill(server) if turn.labels["conversation"] == "c3"]
    expected = spending([call for turn in own for call in turn.calls])
    expected["cost_incomplete"] = expected.pop("unpriced_calls") > 0
    assert_holds(server.get("/api/v1/conversations/c3/stats"), {"turns": len(own), "session_id": "c3", **expected})


def test_an_empty_store_has_no_figures_rather_than_zeros(database, server):
    total = server.get("/api/v1/insights")["total"]
    assert pick(total, "turns", "cost_usd", "latency_ms") == (0, None, {"p50": None, "p95": None})


def test_days_start_at_the_readers_midnight(server):
    insights = server.get("/api/v1/insights", utc_offset_minutes=540, **{"from": at(0), "to": at(45 * 86_400)})
    assert {bucket["from"][11:16] for bucket in insights["buckets"][1:]} == {"15:00"}


def test_stats_count_parallel_time_once_and_name_the_slowest_and_dearest_step(server):
    server.post_spans(
        native("t", "root", "agent", 0, 10, agent="support", environment="dev", attributes={"params": {"n": 1}}),
        native("t", "cheap", "llm", 0, 1, model="gpt-4o-mini", usage=usage(100, 10)),
        native("t", "first", "tool", 1, 5, name="lookup"),
        native("t", "second", "tool", 2, 8, name="lookup"),
        native("t", "dear", "llm", 8, 10, model="gpt-4o", usage=usage(100, 10)),
    )
    stats = server.turn("t")["stats"]
    assert pick(stats, "runtime_ms", "api_calls", "environment", "params") == (10_000, 4, "dev", {"n": 1})
    assert [pick(part, "name", "api_calls", "runtime_ms") for part in stats["by_tool"]] == [("lookup", 2, 7000)]
    assert [pick(part, "name", "runtime_ms") for part in stats["by_agent"]] == [("support", 10_000)]
    assert (stats["slowest"]["span_id"], stats["dearest"]["span_id"]) == ("second", "dear")
    assert seconds(stats["finished_at"]) == 10


def test_a_tools_cost_is_summed_over_turns_and_counts_once_in_the_total(database, server):
    server.post_spans(
        native("a", "root", "agent"),
        native("a", "first", "tool", name="search", cost_usd=0.25),
        native("a", "second", "tool", name="search", cost_usd=0.5),
        native("a", "scrape", "tool", credits=3),
        native("b", "root", "agent"),
        native("b", "search", "tool", cost_usd=1),
        native("b", "clock", "tool"),
        # This tool only repeats the cost of the model call inside it.
        native("b", "summarise", "tool", cost_usd=2),
        native("b", "call", "llm", parent_id="summarise", model="gpt-4o", cost_usd=2),
    )
    insights = server.get("/api/v1/insights")
    tools = {row["sum"]["name"]: (row["turns"], *pick(row["sum"], "cost_usd", "credits")) for row in insights["tools"]}
    assert tools == {
        "search": (2, 1.75, None),
        "scrape": (1, None, 3),
        "clock": (1, None, None),
        "summarise": (1, None, None),
    }
    assert [pick(row["sum"], "name", "cost_usd") for row in insights["models"]] == [("gpt-4o", 2)]
    assert pick(insights["total"], "cost_usd", "credits", "unpriced_calls") == (3.75, 3, 0)


def test_long_arguments_that_differ_only_at_their_end_are_no_loop(database, server):
    for turn, pages in {"paging": [1, 2, 3], "stuck": [1, 1, 1]}.items():
        calls = [{"query": "select " * 100, "page": page} for page in pages]
        server.post_spans(*(native(turn, f"s{at}", "tool", name="sql", input=it) for at, it in enumerate(calls)))
    assert [turn["id"] for turn in server.turns(looping=True)] == ["stuck"]


def test_a_turn_that_turns_out_to_be_plumbing_leaves_insights(database, server):
    server.post_spans(native("check", "root", "other"))
    assert server.get("/api/v1/insights")["total"]["turns"] == 1
    server.post_spans(native("check", "root", "other", folded=True))
    assert (server.turns(), server.get("/api/v1/insights")["total"]["turns"]) == ([], 0)
