"""What Insights makes of planted trouble."""

import random

import pytest

from finding.turns import found, llm, page, plant, tool, turn
from support.traces import at, native, pick


def insights(store, project, *filters):
    return page(store, [("project", project), *filters], "/api/v1/insights")


def failing(name, error="Refused"):
    return tool(name, None, status="error", error=error)


def plant_a_jump(store, project, factor):
    dice = random.Random(5)

    def one(n):
        scale, release = (factor, "2") if n >= 40 else (1, "1")
        call = llm("call", cost_usd=round(dice.uniform(0.01, 0.015) * scale, 6))
        seconds = round(dice.uniform(1, 1.5) * scale, 3)
        labels = {"project": project, "release": release, "user_id": f"u{n % 3}"}
        return turn(f"{project}{n}", call, start=n * 60, seconds=seconds, **labels)

    plant(store, *map(one, range(60)))


def test_a_lasting_rise_in_cost_or_latency_is_a_problem_with_its_release_and_turns(store):
    for project, factor in [("rising", 5), ("steady", 1), ("falling", 0.2)]:
        plant_a_jump(store, project, factor)
    assert insights(store, "steady")["problems"] == insights(store, "falling")["problems"] == []
    cost, latency = insights(store, "rising")["problems"]
    assert cost["title"].startswith("Cost in rising rose") and latency["title"].startswith("Latency in rising rose")
    for jump in (cost, latency):
        assert pick(jump, "kind", "turns", "first_release", "users") == ("jump", 20, "2", 3)
        assert found(store, *map(tuple, jump["filters"])) == {f"rising{n}" for n in range(40, 60)}


def test_a_jumps_filters_can_be_added_to_those_of_the_request(store):
    plant_a_jump(store, "narrowed", 5)
    scope = [("project", "narrowed"), ("from", at(600))]
    jump = page(store, scope, "/api/v1/insights")["problems"][0]
    assert len(found(store, *scope, *map(tuple, jump["filters"]))) == jump["turns"] == 20


def test_a_failed_figure_leads_to_the_turns_in_which_that_very_step_failed(store):
    broken_model = llm("call", model="large", status="error", error="Overloaded")
    broken_agent = {"id": "billing", "kind": "agent", "agent": "billing", "status": "error", "error": "Gave up"}
    fine = [tool("refund"), llm("other", model="large"), {"id": "member", "kind": "agent", "agent": "billing"}]
    cases = {"tool": failing("refund"), "model": broken_model, "agent": broken_agent, "other": failing("track")}
    plant(store, *(turn(f"failed-{id}", *fine[1:], step, project="failed") for id, step in cases.items()))
    plant(store, turn("failed-elsewhere", fine[0], failing("track"), project="failed"))
    figures = insights(store, "failed")
    for key, name in [("tool", "refund"), ("model", "large"), ("agent", "billing")]:
        (row,) = (row for row in figures[f"{key}s"] if row["sum"]["name"] == name)
        assert row["failed_turns"] == 1 < row["turns"]
        assert found(store, ("project", "failed"), (f"failed_{key}", name)) == {f"failed-{key}"}


def test_a_loop_leads_to_the_turns_in_which_that_tool_looped(store):
    def looping(id, name, other):
        return turn(id, *(tool(f"s{n}", name=name, input={}) for n in range(3)), tool(other), project="loops")

    plant(store, looping("tracks", "track", "quote"), looping("quotes", "quote", "track"))
    problems = insights(store, "loops")["problems"]
    assert {it["title"]: (it["kind"], found(store, *map(tuple, it["filters"]))) for it in problems} == {
        "track: same call repeated": ("loop", {"tracks"}),
        "quote: same call repeated": ("loop", {"quotes"}),
    }


def test_a_rare_tool_that_always_fails_is_among_the_rows(store):
    common = [tool(f"tool{n}") for n in range(60)]
    plant(store, turn("common1", *common, project="wide"), turn("rare", *common, failing("rare"), project="wide"))
    rows = insights(store, "wide")["tools"]
    assert len(rows) == 61 and [row["sum"]["name"] for row in rows if row["failed_turns"]] == ["rare"]


def test_errors_that_differ_in_an_address_or_an_id_are_one_cause_and_status_codes_are_not(store):
    errors = [f"Cannot mail {name}@example.com about order {n}" for n, name in enumerate(["sales", "help", "it"])]
    errors += ["HTTP 401 from https://example.com/a", "HTTP 503 from https://example.com/b"]
    plant(store, *(turn(f"cause{n}", failing("mail", text), project="causes") for n, text in enumerate(errors)))
    assert [pick(it, "title", "turns") for it in insights(store, "causes")["problems"]] == [
        ("mail: Cannot mail … about order …", 3),
        ("mail: HTTP 401 from …", 1),
        ("mail: HTTP 503 from …", 1),
    ]


def test_a_score_value_leads_to_its_turns_however_it_was_written(store):
    values = [1, 1.0, 0.25, 1e-7, "007", "1.50", "good", "<3"]
    plant(store, *(turn(f"scored{n}", project="scored") for n in range(len(values))))
    for n, value in enumerate(values):
        store.post(f"/api/v1/turns/scored{n}/scores", {"name": "grade", "value": value})
    (row,) = insights(store, "scored")["scores"]
    assert row["values"]["1"] == 2
    assert row["values"] == {value: len(found(store, ("score.grade", f"={value}"))) for value in row["values"]}


def test_real_money_stands_alone_wherever_there_is_any(store):
    demo = store.send("Help me with order #123", "money")
    alone = page(store, [("turn", demo["id"])], "/api/v1/insights")
    assert alone["simulated"] and alone["total"]["cost_usd"] == pytest.approx(demo["cost_usd"])
    plant(store, turn("paid", llm("call", cost_usd=0.5), conversation_id="money"))
    mixed = page(store, [("conversation", "money")], "/api/v1/insights")
    assert not mixed["simulated"] and pick(mixed["total"], "turns", "cost_usd") == (2, 0.5)
    assert sum(row["sum"]["cost_usd"] or 0 for row in mixed["models"]) == 0.5 and "simulated" in mixed["warnings"][0]


def test_a_turn_and_a_conversation_count_their_real_cost_beside_the_demo_models(store):
    made_up = {"model": "demo", "cost_usd": 5, "simulated": True}
    both = turn("both", llm("play", **made_up), llm("call", model="paid", cost_usd=0.25), conversation_id="mixed")
    plant(store, both, turn("played", llm("play", **made_up), start=60, conversation_id="mixed"))
    detail = store.get("/api/v1/turns/both")
    assert detail["cost_usd"] == 0.25 and "simulated" not in detail
    summed = page(store, [("conversation", "mixed")], "/api/v1/insights")
    assert summed["total"]["cost_usd"] == 0.25
    for stats in detail["stats"], store.get("/api/v1/conversations/mixed/stats"):
        assert (stats["cost_usd"], stats["dearest"]["name"]) == (0.25, "paid")
        assert {part["name"]: part["cost_usd"] for part in stats["by_model"]} == {"demo": None, "paid": 0.25}


def test_the_chart_spans_the_turns_shown_and_not_the_whole_store(store):
    plant(store, turn("ancient", start=-700 * 86_400), turn("a", project="new"), turn("b", start=1800, project="new"))
    bars = insights(store, "new")["buckets"]
    assert (bars[0]["from"][:16], bars[-1]["to"][:16]) == (at(0)[:16], at(1800)[:16])


def test_a_silent_sender_is_a_problem_until_it_is_heard_again(server):
    running = {**native("quiet", "root", "agent"), "status": "running", "ended_at": None}
    server.post("/api/v1/spans", {"spans": [running], "heartbeats": ["quiet"]})
    server.wait_for_turn("quiet")
    [problem] = server.get("/api/v1/insights")["problems"]
    assert "went silent" in problem["title"] and problem["turns"] == 1
    assert found(server, *problem["filters"]) == found(server, ("status", "stale")) == {"quiet"}
    plant(server, turn("quiet"))
    assert server.get("/api/v1/insights")["problems"] == [] and found(server, ("status", "stale")) == set()
