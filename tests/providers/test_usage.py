"""However an API counts, the cache is a share of the input and thinking a share of the output."""

import pytest

from support.agents import only
from support.providers import ANSWER, Reply, Usage
from support.providers.ag_ui import Run, says
from support.providers.desk import COMPATIBLE, MODELS
from support.traces import pick

# Rates in USD a million tokens, far enough apart that a token in the wrong share shows in the cost.
RATES = "{ input = 10, cached_input = 1, cache_write = 20, output = 100 }"
READS = Usage(input=1000, cached=400, cache_write=0, output=2010, reasoning=2000)
WRITES = Usage(input=1000, cached=400, cache_write=500, output=50, reasoning=30)
CASES = {
    "chat": (MODELS["chat"], WRITES, 0.0164),
    "responses": (MODELS["responses"], WRITES, 0.0164),
    "anthropic": (MODELS["anthropic"], WRITES, 0.0164),
    "gemini": (MODELS["gemini"], READS, 0.2074),
    "gemini on chat": (COMPATIBLE["google"], READS, 0.2074),
}


@pytest.mark.parametrize(("name", "used", "cost"), CASES.values(), ids=CASES)
def test_each_share_is_counted_once_and_has_its_own_rate(desk, stand_in, name, used, cost):
    stand_in.script(Reply(ANSWER, usage=used))
    desk.use(name, f'[prices]\n"{name.partition(":")[2]}" = {RATES}', uses=[])
    turn = desk.send()

    assert pick(turn, "input_tokens", "output_tokens", "cost_usd") == (used.input, used.output, pytest.approx(cost))
    usage = only(desk.server, turn, "llm")["usage"]
    shares = [usage.get(f"{share}_tokens") or 0 for share in ("cached", "cache_write", "reasoning")]
    assert shares == [used.cached, used.cache_write, used.reasoning]


def price(desk, prices):
    desk.configure(f"{desk.server.config_path.read_text()}\n[prices]\n{prices}")


def test_an_ag_ui_agents_cache_writes_have_their_own_rate(desk, remote):
    price(desk, f"large = {RATES}")
    used = {"model": "large", "inputTokens": 1000, "outputTokens": 0, "cacheWriteInputTokens": 1000}
    remote.script(Run(says(), {"usage": [used]}))
    assert pick(desk.send(), "input_tokens", "cost_usd") == (1000, pytest.approx(0.02))


def test_each_model_of_an_ag_ui_run_has_its_own_price(desk, remote):
    price(desk, f"large = {RATES}\nsmall = {{ input = 1, output = 10 }}")
    used = [{"model": name, "inputTokens": 1000, "outputTokens": 10} for name in ("large", "small")]
    remote.script(Run(says(), {"usage": used}))
    assert pick(desk.send(), "input_tokens", "output_tokens", "cost_usd") == (2000, 20, pytest.approx(0.0121))
