"""Each token counts once, and money is never guessed."""

import pytest

from support.traces import native, otlp_span, pick, send_otlp, usage

# The table's price for gpt-4o, in USD a token.
INPUT, CACHED, OUTPUT = 2.5e-6, 1.25e-6, 10e-6


def turn_of(server, *calls, **root):
    spans = [native("t", f"call{n}", "llm", **{"model": "gpt-4o", **call}) for n, call in enumerate(calls)]
    server.post_spans(native("t", "root", "agent", **root), *spans)
    return server.turn("t")


def test_usage_repeated_by_a_parent_counts_once(server):
    turn = turn_of(server, {"usage": usage(100, 10)}, {"usage": usage(200, 20)}, usage=usage(300, 30), model="gpt-4o")
    assert pick(turn, "input_tokens", "output_tokens") == (300, 30)
    assert turn["cost_usd"] == pytest.approx(300 * INPUT + 30 * OUTPUT)


@pytest.mark.parametrize("order", [(1, 2, 3), (3, 2, 1), (2, 1, 3), (1, 3, 2)])
def test_model_calls_nested_under_the_same_operation_name_are_one_call(server, order):
    chat = {"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o", "gen_ai.usage.input_tokens": 100}
    for number in order:
        turn = send_otlp(server, otlp_span(number, chat, parent=number - 1))
    assert pick(turn, "input_tokens", "llm_calls") == (100, 1)
    assert turn["cost_usd"] == pytest.approx(100 * INPUT)


def test_usage_found_only_on_the_parent_counts(server):
    assert pick(turn_of(server, {}, {}, usage=usage(300, 30)), "input_tokens", "output_tokens") == (300, 30)


@pytest.mark.parametrize("name", ["house-model", "gpt-4o-ultra", "gpt-4o-mini-house", "gpt-4.7", "o3-max"])
def test_a_model_with_no_price_of_its_own_has_an_unknown_cost(server, name):
    turn = turn_of(server, {"model": name, "usage": usage(100, 10)})
    assert pick(turn, "cost_usd", "cost_incomplete") == (None, True)
    assert server.span("t", "call0")["cost_usd"] is None


@pytest.mark.parametrize("name", ["gpt-4o-2024-08-06", "openai/gpt-4o"])
def test_a_dated_or_prefixed_name_has_its_models_price(server, name):
    assert turn_of(server, {"model": name, "usage": usage(100, 0)})["cost_usd"] == pytest.approx(100 * INPUT)


def test_a_total_that_leaves_out_an_unpriced_call_says_so(server):
    turn = turn_of(server, {"usage": usage(100, 0)}, {"model": "house-model", "usage": usage(50, 5)})
    assert pick(turn, "cost_usd", "cost_incomplete", "input_tokens") == (pytest.approx(100 * INPUT), True, 150)
    assert turn["stats"]["cost_incomplete"]


def test_a_reported_cost_beats_the_price_table(server):
    assert turn_of(server, {"usage": usage(100, 10), "cost_usd": 0.5})["cost_usd"] == 0.5


def test_cached_tokens_are_a_share_of_the_input_at_their_own_rate(server):
    turn = turn_of(server, {"usage": usage(1000, 0, cached_tokens=900)})
    assert pick(turn, "input_tokens", "cost_usd") == (1000, pytest.approx(100 * INPUT + 900 * CACHED))


def test_a_cache_larger_than_the_input_was_left_out_of_it(server):
    turn = turn_of(server, {"usage": usage(100, 0, cached_tokens=900)})
    assert pick(turn, "input_tokens", "cost_usd") == (1000, pytest.approx(100 * INPUT + 900 * CACHED))


def test_reasoning_tokens_are_a_share_of_the_output(server):
    turn = turn_of(server, {"usage": usage(0, 500, reasoning_tokens=400)})
    assert pick(turn, "output_tokens", "cost_usd") == (500, pytest.approx(500 * OUTPUT))


def test_credits_are_not_dollars(server):
    assert pick(turn_of(server, credits=2.5), "credits", "cost_usd", "input_tokens") == (2.5, None, None)
