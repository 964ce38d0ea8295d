"""Over very many turns, Insights adds up rollups, and says what it would have said from each turn."""

import random

import pytest

from finding.turns import page, plant, tool, turn
from support import wait_until
from support.operating import connect, stored_text
from support.traces import at, usage

TURNS = 21_500
SECONDS_APART = 20
SCOPES = [
    [],
    [("utc_offset_minutes", 345)],
    [("project", "shop")],
    [("from", at(777)), ("to", at(TURNS * SECONDS_APART - 555))],
]

pytestmark = pytest.mark.timeout(400)


def order(number, dice):
    fate = dice.choice(["fine"] * 40 + ["thrown", "hidden", "fork", "demo"])
    steps = {
        "thrown": [tool("refund", None, status="error", error="Declined")],
        "hidden": [tool("quote", {"error": "closed"})],
    }
    return turn(
        f"o{number}",
        *steps.get(fate, []),
        start=number * SECONDS_APART,
        seconds=dice.uniform(1, 9),
        project="depot" if number % 200 == 0 else "shop",
        release=f"1.{number // 4_000}",
        user_id="user-quillfeather" if number == 9_001 else f"u{dice.randrange(300)}",
        forked_from="o0" if fate == "fork" else None,
        simulated=fate == "demo",
        usage=usage(dice.randrange(100), 7),
        cost_usd=dice.uniform(0.01, 0.02),
        ttft_ms=dice.uniform(100, 900),
        scores=[{"name": "helpful", "value": dice.randrange(2)}] if number % 50 == 0 else None,
        **({"status": "error", "error": "Gave up"} if number == 9_001 else {}),
    )


@pytest.fixture(scope="module")
def busy(store):
    dice = random.Random(7)
    for first in range(0, TURNS, 2_150):
        plant(store, *(order(number, dice) for number in range(first, first + 2_150)))
    return store


def rolled_up(store, scope=()):
    def figures():
        found = page(store, scope, "/api/v1/insights")
        return found["rounded"] and found

    return wait_until(figures, "the rollups", timeout=200)


def is_up_to_date(store):
    with connect(store) as db:
        return not db.execute("SELECT 1 FROM changed_periods").fetchall()


def one_by_one(store, scope=()):
    """Grouping needs each turn."""
    exact = page(store, [*scope, ("group_by", "environment")], "/api/v1/insights")
    assert not exact["rounded"]
    return {**exact, "groups": [], "rounded": True}


def leaves(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    inner = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in inner for name, leaf in leaves(item, f"{path}.{key}").items()}


def assert_same(found, exact):
    def allowed(path, value):
        tolerance = 0.01 if path.endswith(("p50", "p95")) else 1e-9
        return pytest.approx(value, rel=tolerance) if isinstance(value, float) else value

    assert leaves(found) == {path: allowed(path, value) for path, value in leaves(exact).items()}


@pytest.mark.parametrize("scope", SCOPES, ids=["all", "zone", "project", "range"])
def test_they_give_the_figures_of_the_single_turns(busy, scope):
    found = rolled_up(busy, scope)
    assert found["problems"] and found["scores"] and found["total"]["ttft_ms"]["p95"]
    assert_same(found, one_by_one(busy, scope))


def test_a_few_turns_of_a_large_store_have_exact_percentiles(busy):
    rolled_up(busy)
    figures = page(busy, [("project", "depot")], "/api/v1/insights")
    assert not figures["rounded"] and 0 < figures["total"]["turns"] <= TURNS // 200 + 1


def test_a_late_turn_a_score_and_a_deletion_count_at_once(busy):
    before = rolled_up(busy)
    assert "quillfeather" in stored_text(busy)
    plant(busy, *(turn(f"late{number}", start=50_000, seconds=4, project="shop") for number in range(2)))
    busy.post("/api/v1/turns/o15001/scores", {"name": "tone", "value": "kind"})
    busy.http.delete("/api/v1/turns/o9001").raise_for_status()
    assert "quillfeather" not in stored_text(busy)

    after = rolled_up(busy)
    assert (after["total"]["turns"], after["total"]["failed_turns"]) == (before["total"]["turns"] + 1, 0)
    assert [row["name"] for row in after["scores"]] == ["helpful", "tone"]
    assert_same(after, one_by_one(busy))


def test_a_jump_within_the_last_rollup_is_found(busy):
    rolled_up(busy)
    end = TURNS * SECONDS_APART
    plant(busy, *(turn(f"slow{number}", start=end + number, seconds=60, project="shop") for number in range(15)))

    def jumps():
        problems = page(busy, [], "/api/v1/insights")["problems"]
        return [problem["turns"] for problem in problems if problem["kind"] == "jump"]

    assert jumps() == [15]
    wait_until(lambda: is_up_to_date(busy), "the rollups to take them in", timeout=200)
    assert jumps() == [15]
    for number in range(15):
        busy.http.delete(f"/api/v1/turns/slow{number}").raise_for_status()
