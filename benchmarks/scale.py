"""One store at a tenth of its size and at its full size: ingest, list, search, open, Insights and memory."""

import random
from functools import partial
from typing import Any

from harness import Server, arguments, percentiles, report, seconds, serve
from workload import SPANS_PER_TURN, Workload, ingest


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
    for name, paths in requests.items():
        figures[name] = percentiles([seconds(partial(server.client.get, f"/api/v1/{path}")) for path in paths])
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

    ratios = {name: large[name]["p50_ms"] / it["p50_ms"] for name, it in small.items() if isinstance(it, dict)}
    ratios["ingest_rate"] = large["searchable_spans_per_second"] / small["searchable_spans_per_second"]
    report({"small": small, "large": large, "large_to_small": ratios, "disk_bytes_per_span": disk / large["spans"]})


if __name__ == "__main__":
    main()
