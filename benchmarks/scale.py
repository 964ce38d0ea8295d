"""One store at a tenth of its size and at its full size: ingest, list, filter, search, open, Insights and memory."""

import json
import random
from functools import partial
from typing import Any

from harness import Server, arguments, percentiles, report, seconds, serve
from workload import IN_CENTS, REFUND, SPANS_PER_TURN, Workload, ingest

# A filter on a label or a flag may take this many times as long as the plain list, and one on an argument this long.
LABEL_GOAL = 2
ARGUMENT_GOAL_MS = 1000


def filters(workload: Workload, turns: int) -> dict[str, str]:
    """By name. All but those that end in `none` have matches at the full size."""
    refund = f"tool={REFUND}&input."
    return {
        "label_old_release": f"release={workload.release(0)}",
        "label_new_release": f"release={workload.release(turns - 1)}",
        "label_common": "meta.plan=free",
        "label_none": "release=0",
        "flag": "flag=error_in_result",
        "flag_none": "flag=cut_reply",
        "argument_rare": f"{refund}amount={IN_CENTS}",
        "argument_above": f"{refund}amount=%3E1000",
        "argument_common": f"{refund}currency=usd",
        "argument_none": f"{refund}currency=eur",
    }


def against_goals(figures: dict[str, Any]) -> dict[str, Any]:
    verdicts = {}
    for name, matches in figures["matches"].items():
        took = figures[name]["p50_ms"]
        goal = ARGUMENT_GOAL_MS if name.startswith("argument") else LABEL_GOAL * figures["list"]["p50_ms"]
        verdicts[name] = {"matches": matches, "p50_ms": took, "goal_ms": goal, "met": took <= goal}
    return verdicts


def count(server: Server, query: str) -> int:
    """Waits for the index, so that no measured request does."""
    while (page := json.loads(server.client.get(f"/api/v1/turns?{query}")))["warnings"]:
        if "index" not in page["warnings"][0]:
            raise SystemExit(page["warnings"][0])
    return int(page["total"])


def measure(server: Server, workload: Workload, newest: range, chance: random.Random) -> dict[str, Any]:
    """Ingests the `newest` turns, then reads from all over the store."""
    figures: dict[str, Any] = {"spans": newest.stop * SPANS_PER_TURN, **ingest(server, workload, newest)}
    numbers = chance.choices(range(newest.stop), k=50)
    requests = {
        "list": ["turns"] * len(numbers),
        "search_unique_word": [f"turns?q={workload.order(number)}" for number in numbers],
        "search_common_word": [f"turns?q={word}" for word in workload.words[: len(numbers)]],
        "open": [f"turns/{workload.turn_id(number)}" for number in numbers],
        "insights": ["insights"] * 5,
    }
    queries = filters(workload, newest.stop)
    for name, query in queries.items():
        requests[name] = [f"turns?{query}"] * (5 if name.startswith("argument") else len(numbers))
    figures["matches"] = {name: count(server, query) for name, query in queries.items()}
    # The kinds take turns, so that a machine whose speed drifts slows them all alike.
    times: dict[str, list[float]] = {name: [] for name in requests}
    for place in range(len(numbers)):
        for name, paths in requests.items():
            if place < len(paths):
                times[name].append(seconds(partial(server.client.get, f"/api/v1/{paths[place]}")))
    figures |= {name: percentiles(took) for name, took in times.items()}
    return {**figures, "peak_memory_mib": server.peak_memory_mib()}


def main() -> None:
    options = arguments(__doc__, spans=1_000_000)
    workload, chance, turns = Workload(options.seed), random.Random(options.seed), options.spans // SPANS_PER_TURN
    tenth = turns // 10
    with serve(options.binary) as server:
        small = measure(server, workload, range(tenth), chance)
        ingest(server, workload, range(tenth, turns - tenth))
        large = measure(server, workload, range(turns - tenth, turns), chance)
        disk = server.final_disk_bytes()

    timed = [name for name, it in small.items() if isinstance(it, dict) and "p50_ms" in it]
    ratios = {name: large[name]["p50_ms"] / small[name]["p50_ms"] for name in timed}
    ratios["ingest_rate"] = large["searchable_spans_per_second"] / small["searchable_spans_per_second"]
    sizes = {"small": small, "large": large, "large_to_small": ratios}
    report({**sizes, "filters": against_goals(large), "disk_bytes_per_span": disk / large["spans"]})


if __name__ == "__main__":
    main()
