"""The built-in prices, seen as the cost of a call that has only input tokens. The figures are those of genai-prices."""

import uuid

import pytest

from support.traces import native, usage

# Their prices change with the date, the hour or the host, so any price will do.
PRICED = [
    "gpt-5.6",
    "gpt-5.3-codex",
    "gpt-5.5-pro",
    "gemini-3.5-flash-lite",
    "gemini-3.6-flash",
    "gemini-3.7-flash",
    "deepseek-flash",
    "kimi-k3",
    "openai/gpt-oss-120b",
    "grok-4.6",
    "grok-4-0709",
    "mistral-small-2603",
    "mistral-large-latest",
    "text-embedding-3-small",
]


@pytest.fixture
def rate(desk):
    """USD a million input tokens, in a call of this size."""
    desk.configure("")

    def of(name, tokens=1000):
        turn_id = uuid.uuid4().hex
        desk.server.post_spans(native(turn_id, "root", "llm", model=name, usage=usage(tokens, 0)))
        cost = desk.server.turn(turn_id)["cost_usd"]
        return None if cost is None else cost / tokens * 1_000_000

    return of


def test_the_models_of_many_makers_have_a_price(rate):
    assert [name for name in PRICED if not rate(name)] == []


def test_a_clouds_name_for_a_model_has_that_models_price(rate):
    expected = {
        "vertex_ai/claude-opus-5@default": 5,
        "claude-haiku-4-5@20251001": 1,
        "azure/gpt-5.4": 2.5,
        "models/gemini-3.5-flash": 1.5,
    }
    assert {name: rate(name) for name in expected} == pytest.approx(expected)


def test_a_regional_endpoint_costs_a_tenth_more(rate):
    expected = {"us.anthropic.claude-sonnet-4-6": 3.3, "us.anthropic.claude-opus-4-6-v1": 5.5}
    assert {name: rate(name) for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("claude-haiku-5-5", {50_000: 0.1, 150_000: 0.5}), ("gpt-6.2-sol", {200_000: 2, 300_000: 4})],
)
def test_a_long_context_has_the_higher_rate_for_all_its_tokens(rate, name, expected):
    assert {tokens: rate(name, tokens) for tokens in expected} == pytest.approx(expected)


def test_a_name_that_only_resembles_a_model_has_no_price(rate):
    assert [rate("house-model"), rate("gpt-4o-ultra")] == [None, None]
