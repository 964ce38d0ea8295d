"""What a built-in agent's model calls cost."""

import pytest

from support import Reply, say
from support.agents import steps

MILLION = {"input_tokens": 1_000_000, "output_tokens": 1_000_000}


@pytest.mark.parametrize(
    ("name", "cost"),
    [
        ("openai:gpt-4o-2024-08-06", 12.5),
        ("anthropic:claude-sonnet-4-5-20250929", 28.5),  # At the rate for a long context.
        ("openai:gpt-4o-ultra", None),
    ],
)
def test_a_dated_name_has_its_models_price_and_a_longer_name_has_none(serve, model, name, cost):
    model.script(say("Hi", **MILLION))
    turn = serve(on=name).send("Go")
    assert (turn["cost_usd"], turn["cost_incomplete"]) == (cost, cost is None)


def test_cached_tokens_are_a_share_of_the_input_at_their_own_rate(serve, model, provider):
    model.script(say("Hi", input_tokens=1000, cached_tokens=900, output_tokens=50, reasoning_tokens=40))
    server = serve("[prices.mine]\ninput = 10\ncached_input = 1\noutput = 100", on=f"{provider}:mine")
    [span] = steps(server.send("Go"), "llm")
    assert [span["usage"][f"{part}_tokens"] for part in ("input", "cached", "output")] == [1000, 900, 50]
    assert (span["input_cost_usd"], span["output_cost_usd"]) == (0.0019, 0.005)
    assert span["cost_usd"] == pytest.approx(0.0069)


def test_a_configured_price_beats_the_table_and_may_be_zero(serve, model):
    model.script(say("Hi", **MILLION))
    turn = serve('[prices."gpt-4o"]\ninput = 0\noutput = 0').send("Go")
    assert (turn["cost_usd"], turn["cost_incomplete"]) == (0, False)


def test_a_reported_cost_beats_the_table(serve, model):
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "cost": 0.42}
    model.script(Reply(chunks=[{"choices": [{"delta": {"content": "Hi"}}], "usage": usage}, "[DONE]"]))
    assert serve().send("Go")["cost_usd"] == 0.42
