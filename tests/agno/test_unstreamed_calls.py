"""Model calls that Agno reports only in a run's closing figures."""

import pytest

from support.traces import of_kind, pick

# Each model has its own rate, so a call at the wrong price shows.
RATES = {"main": 1, "lead": 10, "parser": 100, "output": 200, "memory": 300, "summary": 400, "followup": 500}
RATES |= {"broken": 600, "spare": 700}
PRICES = "".join(f"prices.{model} = {{ input = {rate}, output = {rate} }}\n" for model, rate in RATES.items())
EXTRAS = ["parser", "output", "memory", "summary", "followup", "same-model"]


def assert_counts(turn, models):
    assert pick(turn, "status", "input_tokens", "output_tokens") == ("ok", 100 * len(models), 10 * len(models))
    assert turn["cost_usd"] == pytest.approx(sum(110 * RATES[model] for model in models) / 1e6)
    assert not turn["cost_incomplete"]


@pytest.mark.parametrize("extra", EXTRAS)
@pytest.mark.parametrize(("owner", "calls"), [("agents/", 2), ("teams/", 4)])
def test_an_extra_model_counts_once_at_its_own_price(chat, ledger, owner, calls, extra):
    _, turn = chat(owner + extra, config=PRICES)
    assert_counts(turn, ledger("models"))
    assert turn["llm_calls"] == len(ledger("models")) == calls


@pytest.mark.parametrize("team", ["member-parser", "quiet-parser"])
def test_a_members_calls_count_under_the_member_whether_or_not_it_is_streamed(chat, ledger, team):
    server, turn = chat(f"teams/{team}", config=PRICES)
    assert_counts(turn, ledger("models"))
    assert {part["name"]: part["input_tokens"] for part in turn["stats"]["by_agent"]}["member"] == 200
    (member,) = (span for span in of_kind(turn, "agent") if span["name"] == "member")
    (delegation,) = of_kind(turn, "tool")
    assert pick(server.span(turn["id"], member["id"]), "parent_id", "task", "status") == (delegation["id"], "Hi", "ok")


@pytest.mark.parametrize("team", ["nested", "quiet-nested"])
def test_a_team_within_a_team_counts_once(chat, ledger, team):
    _, turn = chat(f"teams/{team}", config=PRICES)
    assert len(ledger("models")) == 5
    assert_counts(turn, ledger("models"))


def test_a_fallback_counts_once_at_its_own_price(chat):
    _, turn = chat("agents/fallback", config=PRICES)
    assert_counts(turn, ["spare"])
