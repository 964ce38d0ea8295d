"""A store of random turns whose figures are known without asking the server."""

import random
from dataclasses import dataclass
from typing import Any

from .server import Server
from .traces import Json, native, usage
from .waiting import wait_until

# USD a million tokens, in and out.
PRICES = {"gpt-4o": (2.5, 10.0), "gpt-4o-mini": (0.15, 0.6), "house-model": None}


@dataclass
class Made:
    id: str
    start: int
    seconds: int
    labels: dict[str, str]
    calls: list[Json]
    tools: list[Json]

    @property
    def cost(self) -> float:
        return sum(cost_of(call) or 0 for call in self.calls)

    def spans(self) -> list[Json]:
        names = {"conversation": "conversation_id", "user": "user_id"}
        labels: Any = {names.get(name, name): value for name, value in self.labels.items()}
        totals = usage(*(sum(call["usage"][side] for call in self.calls) for side in ("input_tokens", "output_tokens")))
        root = native(self.id, "root", "agent", self.start, self.start + self.seconds, usage=totals, **labels)
        return [{**root, "name": self.labels["agent"], "input": "A generated turn"}, *self.calls, *self.tools]


def cost_of(call: Json) -> float | None:
    price, used = PRICES[call["model"]], call["usage"]
    return price and (used["input_tokens"] * price[0] + used["output_tokens"] * price[1]) / 1e6


def make_turn(number: int, dice: random.Random) -> Made:
    # Few distinct starts and lengths, so that sorting meets ties.
    id, start = f"t{number}", dice.randrange(40) * 600
    labels = {
        "project": dice.choice(["shop", "shop-eu"]),
        "environment": dice.choice(["dev", "prod"]),
        "conversation": f"c{dice.randrange(10)}",
        "user": f"u{dice.randrange(4)}",
        "agent": dice.choice(["support", "support-2", "销售"]),
        "status": dice.choice(["ok", "ok", "ok", "error", "cancelled"]),
    }
    calls, tools = [], []
    for n in range(dice.randint(1, 3)):
        model, used = dice.choice(list(PRICES)), usage(dice.randint(1, 5000), dice.randint(1, 500))
        ttft = dice.randint(50, 900)
        calls.append(native(id, f"call{n}", "llm", start + n, start + n + 1, model=model, usage=used, ttft_ms=ttft))
    for n in range(dice.randint(0, 4)):
        failure = (
            {"status": "error", "error": f"Timed out after {dice.randint(1, 99)} s"} if dice.random() < 0.2 else {}
        )
        fields: Any = {"name": dice.choice(["lookup", "lookup_all"]), "input": {"page": dice.choice("aaab")}, **failure}
        tools.append(native(id, f"tool{n}", "tool", start + 3 + n, start + 4 + n, **fields))
    return Made(id, start, dice.randint(8, 30), labels, calls, tools)


def fill(server: Server, count: int = 120) -> list[Made]:
    dice = random.Random(7)
    turns = [make_turn(number, dice) for number in range(count)]
    spans = [span for turn in turns for span in turn.spans()]
    dice.shuffle(spans)
    assert server.post_spans(*spans)["rejected"] == 0
    wait_until(lambda: len(server.turns(q="generated", limit=1000)) == count, "the turns to be indexed")
    return turns


def prose(chance: random.Random, size: int) -> str:
    """About this many bytes, of which no long stretch comes twice."""
    return " ".join(f"w{chance.randrange(10**6):06}" for _ in range(size // 8))


def heavy_text(mebibytes: int) -> str:
    """Short, and so quick to send, but estimated to take this much memory, since it could be JSON."""
    return "{} " * (mebibytes * 4_500)
